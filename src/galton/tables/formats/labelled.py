"""Stata, SPSS and SAS files, through pyreadstat."""

from __future__ import annotations

import codecs
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from galton.errors import DataError
from galton.tables.cells.markers import emptied
from galton.tables.columns import Chunk, Column, Numbers, Role
from galton.tables.files import File
from galton.tables.formats.clocks import clock_of
from galton.tables.formats.value_labels import as_levels, holds_categories
from galton.tables.frames.arrays import to_column
from galton.tables.input import Input, Piece
from galton.tables.options import Notes, ReadOptions
from galton.tables.origins import Origin

if TYPE_CHECKING:
    import polars as pl

READERS = {
    "Stata": "read_dta",
    "SPSS": "read_sav",
    "SPSS portable": "read_por",
    "SAS": "read_sas7bdat",
    "SAS transport": "read_xport",
}


def _answers(labels: Mapping[Any, str], missing: Sequence[Mapping[str, Any]]) -> dict[Any, str]:
    """The label of a missing code, such as Refused, is no level."""
    return {code: text for code, text in labels.items() if not any(own["lo"] <= code <= own["hi"] for own in missing)}


class Labelled(Input):
    """The wanted columns are read whole. pyreadstat gives user-defined missing values as missing."""

    def __init__(self, file: File, format: str, options: ReadOptions, notes: Notes) -> None:
        self.file, self.name, self.format, self.options, self.notes = file, file.name, format, options, notes
        # A transport file has no count of its rows, so only a broken 80-byte record shows that it was cut.
        if format == "SAS transport" and (file.size if file.plain_path else len(file.read())) % 80:
            raise DataError(f"{file.name} is a truncated SAS transport file.")
        about = self._read(metadataonly=True, **({"user_missing": True} if format == "SPSS" else {}))[1]
        self.names, self.n_rows = tuple(about.column_names), about.number_rows or 0
        self.variable_labels = {name: text for name, text in about.column_names_to_labels.items() if text}
        self.formats = about.original_variable_types
        labels = about.variable_value_labels or self._catalogued(about.variable_to_label)
        self.value_labels = {name: _answers(own, about.missing_ranges.get(name, ())) for name, own in labels.items()}

    def estimated_rows(self) -> int:
        return max(self.n_rows, 0)

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        arrays = self._arrays(self.names if written else list(roles) or self.names[:1])
        n_rows = len(next(iter(arrays.values())))
        columns = {name: self._column(name, self._unmarked(name, arrays[name]), role) for name, role in roles.items()}
        yield Piece(Chunk(columns, n_rows, 0, Origin(self.name)), self._written(arrays, n_rows) if written else None)

    def _written(self, arrays: dict[str, np.ndarray], n_rows: int) -> pl.DataFrame:
        """With a label for each code that has one."""
        from galton.tables.frames.series import to_frame

        return to_frame(Chunk({name: self._column(name, arrays[name], "text") for name in arrays}, n_rows), False)

    def _unmarked(self, name: str, values: np.ndarray) -> np.ndarray:
        """The user's marker of a missing value may be a code or its label."""
        labels, markers = self.value_labels.get(name), self.options.markers(name)
        if not (labels and markers) or values.dtype.kind in "mM":
            return values
        if values.dtype.kind == "O":
            return np.array([None if value in markers else value for value in values], object)
        markers |= {str(code) for code, label in labels.items() if label in markers}
        return cast(Numbers, emptied(Numbers(values), markers)).values

    def _column(self, name: str, values: np.ndarray, role: Role) -> Column:
        if self._is_factor(name, values, role):
            return as_levels(name, values, self.value_labels[name], self.notes)
        return to_column(name, values, role)

    def _is_factor(self, name: str, values: np.ndarray, role: Role) -> bool:
        if not (labels := self.value_labels.get(name)) or values.dtype.kind in "mM":
            return False
        if values.dtype.kind == "O":
            return True
        if role == "auto":
            return holds_categories(name, values, labels, self.notes)
        used = [code for code in labels if not isinstance(code, str) and (values == code).any()]
        if used and role == "number":
            example = f"{used[-1]:g} for {labels[used[-1]]!r}"
            self.notes.add(f"Read {name!r} as its codes, such as {example}, since the model uses it as a number.")
        return bool(used) and role in ("label", "text")

    def _arrays(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        read = self._read(usecols=list(names))[0]
        return {name: self._array(name, read.pop(name)) for name in names}

    def _array(self, name: str, values: list[Any]) -> np.ndarray:
        if isinstance(next((value for value in values if value is not None), None), str):
            return np.array([value or None for value in values], object)  # all three write missing text as empty
        numbers = np.array(values, float)
        clock = clock_of(self.format.split()[0], self.formats.get(name))
        return clock.read(numbers) if clock else numbers

    def _read(self, **options: Any) -> tuple[dict[str, list[Any]], Any]:
        content = self.file.plain_path or io.BytesIO(self.file.read())
        reader = READERS[self.format]
        result = self._call(reader, content, self.name, disable_datetime_conversion=True, **options)
        self.file.check_unchanged()
        return result

    def _catalogued(self, formats: Mapping[str, str]) -> dict[str, dict[Any, str]]:
        """SAS keeps value labels in a file of their own."""
        if self.format != "SAS" or not (path := self.file.plain_path):
            return {}
        for stem in (os.path.splitext(path)[0], os.path.join(os.path.dirname(path), "formats")):
            if os.path.isfile(catalog := f"{stem}.sas7bcat"):
                known = self._call("read_sas7bcat", catalog, os.path.basename(catalog))[1].value_labels
                self.notes.add(f"Took value labels from {os.path.basename(catalog)}.")
                plain = {name: format.rstrip("0123456789.") for name, format in formats.items()}
                return {name: known[format] for name, format in plain.items() if format in known}
        return {}

    def _call(self, reader: str, content: object, name: str, **options: Any) -> tuple[dict[str, list[Any]], Any]:
        import pyreadstat

        if self.options.encoding and reader != "read_por":
            options["encoding"] = (
                codecs.lookup(self.options.encoding).name.replace("iso8859", "iso-8859").replace("_", "-")
            )
        try:
            return getattr(pyreadstat, reader)(content, output_format="dict", **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
            self.file.check_unchanged()
            raise DataError(
                f"{name} can't be read as a {self.format} file: {str(error).rstrip('.')}. "
                "It is damaged or truncated, or needs encoding= (--encoding)."
            ) from None
