import math

import pytest

from galton.tables import Numbers, ReadOptions, open_table


def _values(column):
    if isinstance(column, Numbers):
        return [None if math.isnan(value) else value for value in column.values.tolist()]
    return [None if code < 0 else column.levels[code] for code in column.codes.tolist()]


@pytest.fixture
def cells():
    """Chunks as one dict of lists, with None for missing."""

    def cells(*chunks):
        return {name: [v for chunk in chunks for v in _values(chunk.columns[name])] for name in chunks[0].columns}

    return cells


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save, cells):
    """The cells of a file's content, or of a frame; every column under one role, unless roles are given."""

    def read(data, roles="auto", known=(), **options):
        table = open_table(save(data) if isinstance(data, str | bytes) else data, ReadOptions(**options), known)
        return cells(table.read(dict.fromkeys(table.names, roles) if isinstance(roles, str) else roles))

    return read
