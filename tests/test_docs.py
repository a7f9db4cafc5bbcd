"""The manual's python blocks, and the galton commands in its sh blocks, run in order and print what it shows."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

import galton

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
TRANSLATIONS = [page for page in PAGES if page.name.endswith(".zh.md")]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def without_blocks(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`.*?`", "", without_blocks(page)))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", without_blocks(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def trimmed(text):
    return "".join(line.rstrip() + "\n" for line in text.splitlines())


def assert_comments_hold(code, printed):
    """Each decimal in a comment beside a `print` is a printed number, rounded."""
    numbers = [float(number) for number in re.findall(r"\d+\.\d+", printed)]
    for comment in re.findall(r"^\s*print\(.*  # (.*)", code, re.MULTILINE):
        for whole, decimals in re.findall(r"(\d+)\.(\d+)", comment):
            assert f"{whole}.{decimals}" in {f"{number:.{len(decimals)}f}" for number in numbers}, comment + printed


@pytest.mark.filterwarnings("ignore::galton.GaltonNote")
@each([page for page in PAGES if blocks(page) and page not in TRANSLATIONS])
def test_examples_run_and_print_what_is_shown(page, examples, cli, capfd, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace, printed = {}, ""
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            printed = capfd.readouterr().out
            assert_comments_hold(code, printed)
        elif language == "sh":
            printed = ""
            for line in re.findall(r"^galton (.*)", code.replace("\\\n", " "), re.MULTILINE):
                outcome = cli(*shlex.split(line, comments=True))
                assert outcome.status == 0, f"{line}\n{outcome.err}"
                printed += outcome.out
        elif language == "text" and code.count("\n") > 1:  # one line is a formula or a command
            assert trimmed(code) in trimmed(printed), printed


@each(PAGES)
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not leads_somewhere(link)] == []


@each(TRANSLATIONS)
def test_a_translation_has_the_same_code_and_output(page):
    assert blocks(page) == blocks(page.with_name(page.name.replace(".zh", "")))


def test_the_readme_and_the_site_list_every_page():
    pages = {page.name for page in (ROOT / "docs").glob("*.md")}
    assert pages <= set(re.findall(r"[\w.-]+\.md", (ROOT / "mkdocs.yml").read_text(encoding="utf-8")))
    for readme in ("README.md", "README.zh.md"):
        listed = {Path(link.partition("#")[0]).name.replace(".zh", "") for link in links(ROOT / readme)}
        assert {page.replace(".zh", "") for page in pages} <= listed


def test_the_version_is_stated_alike():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    [latest, *_] = re.findall(r"^## (\d.*)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert galton.__version__ == project["version"] == latest
