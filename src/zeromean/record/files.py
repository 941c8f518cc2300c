"""Reading and writing the two JSON files."""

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
        raise ZeromeanError("is a pipeline.", "Name the folder that it builds.", place=storage.shown(location))
    try:
        data = storage.read(location).removeprefix(b"\xef\xbb\xbf")
    except (FileNotFoundError, NotADirectoryError):
        raise ZeromeanError("there is no such file.", "Name a build's folder.", place=storage.shown(location)) from None
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).format) > FORMAT:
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
    items = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    nested = any(isinstance(item, dict) and item for item in items)
    long = isinstance(value, dict) and len(items) > 6 and all(isinstance(item, str) for item in items)
    if not (nested or long):
        yield msgspec.json.format(msgspec.json.encode(value), indent=0)
        return
    keys = [msgspec.json.encode(key) + b": " for key in value] if isinstance(value, dict) else [b""] * len(items)
    inner = indent + b"  "
    yield b"{" if isinstance(value, dict) else b"["
    for number, (key, item) in enumerate(zip(keys, items, strict=True)):
        yield (b",\n" if number else b"\n") + inner + key
        yield from _lines(item, inner)
    yield b"\n" + indent + (b"}" if isinstance(value, dict) else b"]")


def tsv(*cells: object) -> str:
    """One line. A backslash escapes the tabs and line breaks in a name."""
    return "\t".join(str(cell).translate(_ESCAPES) for cell in cells) + "\n"


_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
