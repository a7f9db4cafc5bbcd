"""Files and frames, as typed columns. Importing this package imports no table library."""

from galton.tables.columns import Chunk, Column, Kind, Labels, Level, Numbers, Role
from galton.tables.opening import open_table
from galton.tables.options import NoHeader, ReadOptions
from galton.tables.origins import Origin
from galton.tables.table import Table
from galton.tables.writing import write_table, write_whole

__all__ = [
    "Chunk",
    "Column",
    "Kind",
    "Labels",
    "Level",
    "NoHeader",
    "Numbers",
    "Origin",
    "ReadOptions",
    "Role",
    "Table",
    "open_table",
    "write_table",
    "write_whole",
]
