"""Users' text can't move a terminal's cursor or change its colours."""

import unicodedata


def printable(text: str) -> str:
    """With control characters shown as escapes."""
    if text.isprintable():
        return text
    return "".join(
        repr(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char for char in text
    )


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
