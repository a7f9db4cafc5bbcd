import re

import pytest

COMMANDS = ["fit", "predict", "show", "evaluate", "rating-table", "compare", "path", "open"]


def flags(text):
    return set(re.findall(r"(?<![\w-])--(?!no-|exponentiate|help|output)[\w-]+", text))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_page_and_names_every_flag(cli, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    short, whole = cli(command, "--help").out, cli(command, "--help", "all").out
    assert len(short.splitlines()) <= 60 and flags(short) == flags(whole)


@pytest.mark.parametrize("topic", ["penalties", "l1-ratio"])
def test_a_topic_is_a_group_or_one_of_its_flags(cli, topic):
    shown = cli("fit", "--help", topic).out
    assert "elastic net" in " ".join(shown.split()) and "--family" not in shown
