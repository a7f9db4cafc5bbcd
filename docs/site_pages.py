"""MkDocs hooks, so that the same Markdown reads well in the repository and on the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parent.parent
OUTSIDE_DOCS = {name: name for name in ("README.md", "README.zh.md", "CHANGELOG.md")} | {
    "examples.md": "examples/README.md"
}


def on_files(files, config):
    for name, source in OUTSIDE_DOCS.items():
        files.append(File.generated(config, name, content=(ROOT / source).read_text(encoding="utf-8")))
    return files


def on_page_markdown(markdown, **_):
    return re.sub(r"\]\((docs|\.\.)/", "](", markdown).replace("](examples/README.md", "](examples.md")


def on_page_content(html, **_):
    """In a table's code, GitHub needs a backslash before a bar, and Python-Markdown would show it."""
    return re.sub(r"<td.*?</td>", lambda cell: cell[0].replace("\\|", "|"), html)
