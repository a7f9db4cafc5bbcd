"""A command's help: one screen that names every flag, and the details by topic."""

import argparse
import textwrap
from typing import Any

MOST_IN_FULL = 16  # flags that are explained at first, in whole groups


class Help(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, _: Any, topic: Any, flag: str | None = None) -> None:
        print(help_text(parser, topic), end="")
        parser.exit()


def help_text(parser: argparse.ArgumentParser, topic: str | None) -> str:
    """`topic` is a word of a group's heading, or one of its flags."""
    groups = {str(group.title): group._group_actions for group in parser._action_groups if group._group_actions}
    if topic == "all":
        return parser.format_help()
    page = parser.formatter_class(prog=parser.prog)
    chosen = [title for title, actions in groups.items() if topic and _is_about(topic.lower(), title, actions)]
    if not chosen:
        page.add_usage(parser.usage, parser._actions, [])
        page.add_text(parser.description)
    n_flags, folded = 0, []
    for position, title in enumerate(chosen or groups):
        n_flags += len(groups[title])
        if chosen or position < 2 or n_flags <= MOST_IN_FULL:
            page.start_section(title)
            page.add_arguments(groups[title])
            page.end_section()
        else:
            names = " ".join(action.option_strings[0] for action in groups[title])
            folded.append(textwrap.fill(f"{title}: {names}", 100, subsequent_indent="  ", break_on_hyphens=False))
    if folded:
        page.add_text("\n".join(folded))
        page.add_text(f"For their details, name a group or a flag: {parser.prog} --help {folded[-1].split()[0]}")
    page.add_text(None if chosen else parser.epilog)
    return page.format_help()


def _is_about(topic: str, title: str, actions: list[argparse.Action]) -> bool:
    return topic in title.lower() or any(f"--{topic}" in action.option_strings for action in actions)
