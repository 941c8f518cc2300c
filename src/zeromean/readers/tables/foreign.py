"""Identifies a file that is not a table of UTF-8 text: another format, or text in another encoding."""

import re

from zeromean.readers.tables.sample import BadLine, choices

ENCODING = "Set `encoding` in load to the file's own, such as cp1252, gbk or utf-16."
_EXPORT = "Export the table as Parquet or CSV."
_FORMATS = (
    (rb"SQLite format 3\x00", "an SQLite database", _EXPORT),
    (rb".{8}DUCK.\x00", "a DuckDB database", _EXPORT),
    (rb"\x00\x01\x00\x00Standard (Jet|ACE) DB", "an Access database", _EXPORT),
    (rb"ARROW1\x00\x00|FEA1\x00", "a Feather or Arrow file", "Give it the suffix .feather, or save it as Parquet."),
    (rb"\x89HDF\r\n", "an HDF5 or NetCDF-4 file", "Give it the suffix .h5 and name an array, or export the table."),
    (rb"CDF[\x01\x02\x05]", "a NetCDF file", _EXPORT),
    (rb"\x80[\x02-\x05]", "a Python pickle", f"A pickle can run code, so it is never opened. {_EXPORT}"),
    (rb"\x93NUMPY", "a NumPy array", "Give it the suffix .npy."),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _EXPORT),
    (rb"RD[XA][23]\n|X\n\x00\x00\x00[\x02\x03]", "an R data file", _EXPORT),
    (rb"\$FL[23]@", "an SPSS file", _EXPORT),
    (rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\x00", "a Stata file", _EXPORT),
    (rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", "a SAS file", _EXPORT),
    (rb"Obj\x01", "an Avro file", _EXPORT),
    (rb"ORC[\x00-\x08\x11]", "an ORC file", _EXPORT),
    (rb"(?i:(\s*%[^\n]*\n)*+\s*@relation\s)", "an ARFF file", _EXPORT),
    (rb"%PDF-", "a PDF document", _EXPORT),
    (rb"PK\x03\x04", "a zip archive or a spreadsheet", "Give it its own suffix, such as .zip or .xlsx."),
    (rb"\xd0\xcf\x11\xe0", "an old Office document", "If it is a spreadsheet, give it the suffix .xls."),
    (rb"\x1f\x8b\x08", "compressed with gzip", "Add the suffix .gz."),
    (rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", "Add the suffix .zst."),
    (rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a", "compressed with bzip2, xz, 7-Zip or RAR", "Unpack it."),
    (rb"(?i:\s*<(!doctype html|html[ >]))", "a web page", "Download the raw file, not the page that shows it."),
    (rb"<\?xml ", "an XML document", _EXPORT),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file itself, with `git lfs pull`."),
    (rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', "JSON", "If it has one object a line, give it the suffix .jsonl."),
)


def refuse_other_formats(head: bytes, is_skipping: bool) -> None:
    """With `skip-rows`, the user has said that text at the top is not part of the table."""
    for signature, name, remedy in _FORMATS:
        match = re.match(signature, head, re.DOTALL)
        if match and not (is_skipping and head[:4096].isascii() and b"\x00" not in head[:4096]):
            raise BadLine(None, f"is {name}, not a table of text.", remedy)
    if head[:4096].count(0) * 10 > len(head[:4096]):
        raise BadLine(None, "is not UTF-8 text: it has zero bytes, as UTF-16 and binary files do.", ENCODING)


def not_utf8(error: UnicodeDecodeError) -> tuple[str, str]:
    """The fact and the remedy. Any bytes make some text in cp1252, so only the user can tell whether it is right."""
    nearby = error.object[max(error.start - 20, 0) : error.start + 20].decode("cp1252", "replace")
    word = next(word for word in re.split(r'[ \t\r\n,;|"]', nearby) if not word.isascii())
    remedy = choices({"encoding: cp1252": f"it has {word!r}"})
    return "is not UTF-8.", f"{remedy}\n  If that is garbled, set the file's own encoding, such as gbk or cp1251."
