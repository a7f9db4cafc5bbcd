"""What a table of results must say to stand alone: of which response, averaged how, and with which errors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from galton.model.model import Model
from galton.present.entries import Wording

Note = str | Callable[[Wording], str]  # one that names columns waits for the reader's labels
LOG_ERRORS = "Standard errors are those of the log ratios."


class Captioned(dict[str, Any]):
    """A table's columns, with the notes that explain them."""

    def __init__(self, columns: Mapping[str, Any], notes: Sequence[Note]) -> None:
        super().__init__(columns)
        self.notes = notes


def notes_of(columns: Mapping[str, Any]) -> Sequence[Note]:
    return columns.notes if isinstance(columns, Captioned) else ()


def caption(model: Model, template: str, variables: Sequence[str] = ()) -> Note:
    """The template may hold {response} and {variables}."""
    return lambda wording: template.format(
        response=wording.response(model), variables=" × ".join(wording.column(model, name) for name in variables)
    )


def covariance_notes(model: Model) -> list[str]:
    about = model.provenance
    said = f"Standard errors{' are' if model.covariance else ' are left out:'} {about.cov_details}."
    return [said] * (about.cov != "classical")
