"""The names of a build's record files, and how they are read and written."""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from zeromean.core.errors import ZeromeanError
from zeromean.system import storage

FORMAT = 2
PARAMS, MANIFEST, INPUTS, SKIPPED = "params.json", "manifest.json", "inputs.tsv", "skipped.tsv"
DRIFT = "drift.json"

Record = TypeVar("Record")


class _Versioned(msgspec.Struct):
    format: int


def read(location: str, type: type[Record]) -> Record:
    if location.endswith((".yaml", ".yml")):
        raise ZeromeanError(
            "is a pipeline, not a build.", "Name the folder that it builds.", place=storage.shown(location)
        )
    try:
        data = storage.read(location).removeprefix(b"\xef\xbb\xbf")
    except (FileNotFoundError, NotADirectoryError):
        raise ZeromeanError("there is no such file.", "Name a build's folder.", place=storage.shown(location)) from None
    try:
        version = decoded(data, _Versioned).format
        if version > FORMAT:
            fact = f"has format {version}, which is newer than this zeromean's {FORMAT}."
            raise ZeromeanError(fact, "Upgrade zeromean.", place=storage.shown(location))
        if version < 1:
            raise msgspec.ValidationError(f"there is no format {version}")
        return decoded(data, type)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise damaged(location, error) from None


def decoded(data: bytes, type: type[Record]) -> Record:
    return msgspec.json.decode(data, type=type)


def damaged(location: str, reason: object) -> ZeromeanError:
    return ZeromeanError(f"is damaged ({reason}).", "Restore it, or build again.", place=storage.shown(location))


def encoded(record: Any) -> bytes:
    """JSON with one line for each column, part or file, so that it reads and diffs well."""
    return b"".join([*_lines(msgspec.to_builtins(record), b""), b"\n"])


def _lines(value: Any, indent: bytes) -> Iterator[bytes]:
    if _fits_one_line(value):
        yield msgspec.json.format(msgspec.json.encode(value), indent=0)
        return
    if isinstance(value, dict):
        opening, closing = b"{", b"}"
        entries = [(msgspec.json.encode(key) + b": ", item) for key, item in value.items()]
    else:
        opening, closing = b"[", b"]"
        entries = [(b"", item) for item in value]
    inner = indent + b"  "
    yield opening
    for number, (key, item) in enumerate(entries):
        yield (b",\n" if number else b"\n") + inner + key
        yield from _lines(item, inner)
    yield b"\n" + indent + closing


def _fits_one_line(value: Any) -> bool:
    """False for a collection of objects, and for a long mapping of text such as the hashes of files."""
    if isinstance(value, dict):
        if len(value) > 6 and all(isinstance(item, str) for item in value.values()):
            return False
        value = list(value.values())
    return not (isinstance(value, list) and any(isinstance(item, dict) and item for item in value))


def tsv(*cells: object) -> str:
    """One line of a TSV file. A backslash escapes the tabs and line breaks in a name."""
    return "\t".join(str(cell).translate(_ESCAPES) for cell in cells) + "\n"


_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
