"""A file's format, by its first bytes: its name often lies."""

import re

from galton.errors import DataError

START_BYTES = 1024
_READ = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1.{0,3}[^ -~\t\r\n]",
    "Arrow": rb"ARROW1\0",
    "Arrow stream": rb"\xff\xff\xff\xff",
    "Stata": rb"<stata_dta>|[\x66-\x73][\0-\x02]\x01",
    "SPSS": rb"\$FL[23]",
    "SPSS portable": rb"(?=.{0,200}(SPSS PORT FILE|\xe2\xd7\xe2\xe2\x40\xd7\xd6\xd9\xe3)).{400,500}SPSSPORT",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
    "JSON": rb"""(\xef\xbb\xbf)?\s*(\[\s*[{\[]|\[\s*\]\s*$|\{\s*"(\\.|[^"\\])*"\s*:)""",
}
_REFUSED = {
    "an R data file": rb"RD[ABX][23]\n|[ABX]\n\0\0\0[\x02\x03]",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a NumPy array": rb"\x93NUMPY",
    "an HDF5 file": rb"\x89HDF",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "an SQLite database": rb"SQLite format 3\0",
    "a DuckDB database": rb".{8}DUCK[\0-\x7f]\0",
    "an Access database": rb"\0\x01\0\0Standard (Jet|ACE)",
    "an ORC file": rb"ORC[\0-\x08\x0e-\x1f]|ORC\n[\0-\x08]",
    "an Avro file": rb"Obj\x01",
    "a Feather file of version 1": rb"FEA1\0",
    "a SAS catalog of formats": rb"\0{12}\xc2\xea\x81\x63",
    "a SAS CPORT file": rb"\*\*COMPRESSED\*\*",
    "an encrypted SPSS file": rb"\x1c\0{7}ENCRYPTED",
    "a PDF document": rb"%PDF-",
    "an RTF document": rb"\{\\rtf",
    "a web page or XML": rb"(?i:(\xef\xbb\xbf)?\s*<(\?xml|!doctype html|html[ >]|table[ >]))",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "a tar archive": rb".{257}ustar(\0| +\0)",
    "a 7z archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a",
    "a Zstandard archive": rb"\x28\xb5\x2f\xfd",
    "an LZ4 archive": rb"\x04\x22\x4d\x18",
    "an archive within an archive": rb"\x1f\x8b|BZh[1-9]1AY&SY|\xfd7zXZ\0",
}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_WIDE_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")


def format_of(start: bytes, name: str, encoding: str | None) -> str:
    """A key of _READ, or "text". Any other format is refused."""
    if not start:
        raise DataError(f"{name} is empty.")
    if format := _matching(_READ, start):
        return format
    if other := _matching(_REFUSED, start):
        advice = "Unpack it first." if other.endswith("archive") else "Save the table as CSV or Parquet."
        raise DataError(f"{name} is {other}, which galton doesn't read. {advice}")
    if encoding or start.startswith(_WIDE_MARKS) or len(_CONTROL.findall(start)) <= 2 + len(start) // 50:
        return "text"
    for wide in ("utf-16-le", "utf-16-be"):
        text = start.decode(wide, "ignore")
        if "\n" in text and all(c.isprintable() or c.isspace() for c in text) and re.search(r"[\t,; \d]", text):
            raise DataError(f'{name} looks like UTF-16 text with no mark. Pass encoding="{wide}" (--encoding {wide}).')
    raise DataError(f"{name} is a binary file of an unknown format. Save the table as CSV or Parquet.")


def _matching(signatures: dict[str, bytes], start: bytes) -> str | None:
    return next((name for name, signature in signatures.items() if re.match(signature, start, re.DOTALL)), None)
