"""Outputs never replace an input, and survive the streams, signals and drives that real systems have."""

import io
import itertools
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

import galton
from galton.cli import main
from galton.sources import budget

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
ROWS = "x,y\n1,2\n2,3.5\n4,1\n5,7\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "sub").mkdir()
    (tmp_path / "d.csv").write_text(ROWS)
    galton.fit("y ~ x", "d.csv").save("m.json")
    return tmp_path


def refuses(cli, home, *arguments):
    outcome = cli(*arguments)
    return outcome.status == 1 and "would be overwritten" in outcome.err and (home / "d.csv").read_text() == ROWS


@pytest.mark.parametrize("read", ["d.csv", "~/d.csv", "~/*.csv", "**/d.csv", "sub/../d.csv"])
@pytest.mark.parametrize("written", ["d.csv", "~/d.csv", "~/sub/../d.csv"])
def test_no_spelling_replaces_an_input(cli, home, read, written):
    assert refuses(cli, home, "fit", read, "--residuals", written)


@posix
def test_nor_does_a_link_or_standard_input(cli, home):
    os.symlink("d.csv", "soft.csv")
    os.link("d.csv", "hard.csv")
    assert refuses(cli, home, "predict", "m.json", "d.csv", "-o", "soft.csv")
    assert refuses(cli, home, "predict", "m.json", "d.csv", "-o", "hard.csv")
    with open("d.csv") as rows:
        command = [sys.executable, "-m", "galton", "fit", "-", "--residuals", "d.csv"]
        assert b"overwritten" in subprocess.run(command, stdin=rows, capture_output=True).stderr


def test_outputs_at_home(cli, home):
    assert refuses(cli, home, "fit", "d.csv", "--save", "~/new", "--residuals", "new")
    assert refuses(cli, home, "predict", "~/m.json", "d.csv", "-o", "m.json")
    assert cli("fit", "d.csv", "--save", "~/n.json", "--residuals", "~/r.parquet").status == 0
    assert sorted(os.listdir()) == ["d.csv", "m.json", "n.json", "r.parquet", "sub"]


@pytest.mark.parametrize("numbers", [itertools.count(1), itertools.repeat(0)])
def test_a_drive_whose_file_numbers_mean_nothing(cli, home, monkeypatch, numbers):
    def renumbered(path, real=os.stat, **options):
        status = real(path, **options)
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**fields | {"st_ino": next(numbers)}) if str(path).lower().endswith("csv") else status

    for twin in ("old.csv", "sub/D.CSV"):  # the second stands for a drive that is blind to case
        (home / twin).write_text(ROWS)
        os.utime(twin, ns=(0, os.stat("d.csv").st_mtime_ns))
    monkeypatch.setattr(os, "stat", renumbered)
    assert cli("fit", "d.csv", "--residuals", "old.csv").status == 0
    assert refuses(cli, home, "fit", "d.csv", "--residuals", "./d.csv")
    assert refuses(cli, home, "fit", "d.csv", "--residuals", "sub/D.CSV")


class Output(io.BytesIO):
    is_terminal = False

    def isatty(self):
        return self.is_terminal


def printed(monkeypatch, *arguments, is_terminal=False, **text):
    output = Output()
    output.is_terminal = is_terminal
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream := io.TextIOWrapper(output, **{"encoding": "utf-8", **text}))
        patch.setattr(sys, "stderr", stream)
        main(arguments)
    return output.getvalue().decode()


def test_redirected_output_is_the_same_on_every_system(monkeypatch):
    fit = galton.fit("y ~ g", {"y": [1.0, 2, 4, 9], "g": ["≥65", "≥65", "北\n京", "北\n京"]})
    fit.save("m.json")
    windows = {"encoding": "cp1252", "newline": "\r\n"}
    assert printed(monkeypatch, "show", "m.json", "--sql", "sqlite", **windows) == fit.to_sql("sqlite") + "\n"
    assert "北京.json" in printed(monkeypatch, "show", "北京.json", **windows)


@pytest.mark.parametrize(
    "command",
    [
        "predict m.json odd.csv",
        "show m.json --sql",
        "show m.json m.json --format latex",
        "evaluate m.json odd.csv",
        "fit odd.csv --anova --vif --ratios --margins",
        "fit odd.csv --json",
        "fit odd.csv y~absent",
        "path odd.csv --full",
    ],
)
def test_cells_on_a_terminal_stay_text(monkeypatch, home, command):
    levels = ["\x1b[2Jhi", "\x9b31m\x07", "b\x08\u202e"]
    rows = (f"{levels[row % 3]},{row % 7}.{0:0200},{levels[row % 4 == 0]}\n" for row in range(48))
    text = "g\x1b[1m,x,y\x1b[0m\n" + "".join(rows)  # padded, or so many controls would be taken for a binary file
    (home / "odd.csv").write_text(text, encoding="utf-8")
    galton.fit(None, "odd.csv").save("m.json")
    text = printed(monkeypatch, *command.split(), is_terminal=True)
    assert ("1b[" in text or "1b{[}" in text or "evaluate" in command) and "".join(text.splitlines()).isprintable()
    assert levels[0] in printed(monkeypatch, "predict", "m.json", "odd.csv")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["predict m.json d.csv", "show m.json --json", "--help"])
def test_a_full_disk(command, monkeypatch, capsys):
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:  # closing it would fail if anything were left
        patch.setattr(sys, "stdout", full)
        assert main(command.split()) == 1
    assert capsys.readouterr().err == "error: Can't write the output: No space left on device.\n"


def test_closed_standard_output_is_an_error_only_if_something_is_lost(monkeypatch, capsys, home):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        assert main(["predict", "m.json", "d.csv", "-o", "out.csv"]) == 0
        assert main(["predict", "m.json", "d.csv"]) == main(["fit", "d.csv", "--residuals", "r.csv"]) == 1
    assert capsys.readouterr().err.count("standard output is closed") == 2
    assert (home / "out.csv").exists() and (home / "r.csv").exists()


def test_notes_for_a_closed_standard_error_stay_out_of_the_results(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", None)
        assert main(["fit", "absent.csv"]) == 1
    assert capsys.readouterr().out == ""


TERMINATED = """
import signal, sys, polars
from galton.tables import write_table

def frames():
    yield polars.DataFrame({"x": [1]})
    signal.raise_signal(int(sys.argv[2]))

write_table(frames(), sys.argv[1])
"""


@posix
@pytest.mark.parametrize(("name", "ending"), [("d.csv", "SIGTERM"), ("out.parquet", "SIGHUP")])
def test_termination_leaves_no_partial_file(home, name, ending):
    number, before = int(getattr(signal, ending)), sorted(os.listdir())
    script = f"import signal; signal.signal({number}, signal.SIG_DFL)\n{TERMINATED}"
    done = subprocess.run([sys.executable, "-c", script, name, str(number)], capture_output=True, timeout=90)
    assert (done.returncode, done.stderr, sorted(os.listdir())) == (-number, b"", before)
    assert (home / "d.csv").read_text() == ROWS


def test_writing_leaves_the_handlers_as_they_were():
    for handler in (print, signal.SIG_DFL):
        signal.signal(signal.SIGTERM, handler)
        galton.load("m.json").save("m.json")
        assert signal.getsignal(signal.SIGTERM) == handler


def test_the_default_budget_is_half_the_memory(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=6000))
    monkeypatch.setattr(budget, "usable_memory", budget.usable_memory.__wrapped__)
    assert budget.budget(None) == 3000


def test_a_threshold_needs_classes(cli, examples, tmp_path):
    cli("fit", examples / "teeth.csv", "len ~ dose", "--save", tmp_path / "m.json")
    outcome = cli("predict", tmp_path / "m.json", examples / "teeth.csv", "--threshold", "0.3")
    assert outcome.status == 1 and "--threshold chooses a class" in outcome.err
