"""A tar's headers. `tarfile` takes longer for one header than a codec does for a small picture."""

import re
import zlib
from collections.abc import Callable, Iterator

from zeromean.readers.archives.members import Member

_BLOCK, _LONGEST_NOTE = 512, 1 << 20
_END = bytes(_BLOCK)
# The kinds of header: POSIX's ustar and pax, and GNU's.
_FILES, _HARD_LINK, _SYMLINK, _FOLDER, _SPARSE, _PAX = b"0\x007", ord("1"), ord("2"), ord("5"), ord("S"), ord("x")
_LONG_TEXTS = {ord("L"): b"path", ord("K"): b"linkpath"}
_PAX_KEYS = re.compile(rb" (?:path|linkpath|size)=| GNU\.sparse")


def members(
    read: Callable[[int], bytes], skip: Callable[[bytes, int], object], location: str
) -> Iterator[tuple[str, Member]]:
    """`skip` passes over so many bytes of the named member. Raises ValueError for damage.

    A hard link shares the content of an earlier member. A symbolic link reads as an empty file.
    """
    seen: dict[bytes, Member] = {}
    #: What the headers before have said of the next member.
    notes: dict[bytes, bytes] = {}
    offset = 0
    while (header := read(_BLOCK)) != _END:
        _check(header)
        offset, kind, size = offset + _BLOCK, header[156], _number(header[124:136])
        if kind == _PAX or kind in _LONG_TEXTS:
            if size > _LONGEST_NOTE:
                raise ValueError(f"a header claims {size:,} bytes")
            text = read(size + -size % _BLOCK)
            offset += len(text)
            notes |= _pax(text[:size]) if kind == _PAX else {_LONG_TEXTS[kind]: text.partition(b"\0")[0]}
            continue
        name = notes.get(b"path") or _name(header)
        if kind == _SPARSE or (notes and any(key.startswith(b"GNU.sparse") for key in notes)):
            raise ValueError(f"{name.decode(errors='replace')!r} is a sparse file")
        if b"size" in notes:
            size = _number(notes[b"size"], 10)
        if kind in (_HARD_LINK, _SYMLINK, _FOLDER):
            size = 0
        member = Member(location, offset, size, size)
        if kind == _HARD_LINK:
            member = seen.get(notes.get(b"linkpath") or header[157:257].partition(b"\0")[0], member)
        if (kind in _FILES or kind in (_HARD_LINK, _SYMLINK)) and not name.endswith(b"/"):
            seen[name] = member
            yield name.decode(errors="surrogateescape"), member
        padded = size + -size % _BLOCK
        skip(name, padded)
        offset, notes = offset + padded, {}


def check_end(read: Callable[[int], bytes]) -> None:
    """Only zeros follow the end marker. A header that was wiped looks like one."""
    while rest := read(1 << 20):
        if rest.strip(b"\0"):
            raise ValueError("it goes on past its end marker, as do two tars joined with cat")


def _check(header: bytes) -> None:
    if len(header) < _BLOCK:
        raise ValueError("its end marker is missing")
    # The checksum adds up all bytes, its own as spaces. Adler-32's low half is one more than such a sum, modulo 65521.
    total = (zlib.adler32(header[:148] + b"        " + header[156:]) & 0xFFFF) - 1
    if (_number(header[148:156]) - total) % 65521:
        raise ValueError("a header is broken")


def _number(field: bytes, base: int = 8) -> int:
    if field.startswith(b"\x80"):  # GNU's form for 8 GB and more
        return int.from_bytes(field[1:])
    try:
        if (number := int(field.strip(b" \0") or b"0", base)) >= 0:
            return number
    except ValueError:
        pass
    raise ValueError("a header is broken")


def _name(header: bytes) -> bytes:
    name = header[:100].partition(b"\0")[0]
    has_prefix = header[345] and header.startswith(b"ustar\0", 257)
    return header[345:500].partition(b"\0")[0] + b"/" + name if has_prefix else name


def _pax(text: bytes) -> dict[bytes, bytes]:
    """Records of the form `LENGTH KEY=VALUE\\n`. Most headers hold only times, which are of no use here."""
    records: dict[bytes, bytes] = {}
    at = 0 if _PAX_KEYS.search(text) else len(text)
    while at < len(text):
        length = _number(text[at : at + 20].partition(b" ")[0], 10)
        key, equals, value = text[at : at + length].partition(b" ")[2].partition(b"=")
        if not equals:
            raise ValueError("a header is broken")
        records[key], at = value[:-1], at + length
    return records
