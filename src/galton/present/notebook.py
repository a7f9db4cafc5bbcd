"""Text that a notebook shows formatted."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Text(str):
    """A `str` to code. A notebook shows its HTML, or else the text itself, without quotes."""

    _html: Callable[[], str] | None = None

    @staticmethod
    def of(text: str, html: Callable[[], str] | None = None) -> Text:
        made = Text(text)
        made._html = html
        return made

    def _repr_html_(self) -> str | None:
        return self._html() if self._html else None

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)
