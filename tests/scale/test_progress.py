import io
import sys

import pytest

import galton
from galton.present import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "quiet", "shown"), [(Terminal, 0, True), (Terminal, 1e6, False), (io.StringIO, 0, False)]
)
def test_only_slow_work_on_a_terminal_shows(stream, quiet, shown, folder, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet)
    galton.fit("level ~ x", folder / "*.parquet", memory="100kB")
    text = sys.stderr.getvalue()
    assert ("Reading" in text and "4,800 rows" in text and "Encoding" in text) if shown else not text
