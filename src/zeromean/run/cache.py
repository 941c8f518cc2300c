"""One pipeline's decoded pieces, kept between builds.

Each piece has an entry, named by a hash of its content and of the recipe that decoded it. A task writes the entry
after the chunks, so an interrupted build leaves only finished work behind. Nothing is used before its hash is checked.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from zeromean.core.batch import Array
from zeromean.core.hashing import digest, digest_of, split_digests
from zeromean.core.source import Findings
from zeromean.run.chunks import Chunk
from zeromean.run.workspace import sole_use
from zeromean.system import storage

_RECIPE, _ENTRY = "recipe.json", ".entry"


class CachedPiece(msgspec.Struct):
    key: str
    findings: Findings
    chunks: list[Chunk]


@dataclass(frozen=True)
class Cache:
    folder: str
    #: The hash of the recipe.
    recipe: str
    #: Whether it had any piece when the run began.
    is_warm: bool = False

    def name(self, key: str) -> str:
        return f"{self.recipe[:8]}-{digest_of(self.recipe, key)}{_ENTRY}"

    def put(self, entry: CachedPiece) -> None:
        data = msgspec.msgpack.encode(entry)
        storage.write(f"{self.folder}/{self.name(entry.key)}", digest(data).encode() + data)

    def get(self, key: str) -> CachedPiece | None:
        """The entry with this key, if there is one and neither it nor its chunks are damaged."""
        with suppress(FileNotFoundError):
            entry = _decoded(storage.read(f"{self.folder}/{self.name(key)}"))
            if entry is None or entry.key != key:
                return None
            store = storage.at(self.folder)
            if all(digest(store.mapped(f"{self.folder}/{chunk.name}")) == chunk.digest for chunk in entry.chunks):
                return entry
        return None

    def _files(self) -> Iterable[str]:
        return storage.at(self.folder).walk(self.folder) if storage.at(self.folder).kind(self.folder) else []

    def entries(self) -> list[str]:
        """The names of the entries that this recipe made."""
        return [name for name in self._files() if name.startswith(self.recipe[:8]) and name.endswith(_ENTRY)]

    def outdated(self, current: Sequence[str]) -> "FileIndex":
        """An index of the cached pieces whose keys are not `current`. Some of their files may still be wanted."""
        return FileIndex(self._pieces(sorted(set(self.entries()) - set(map(self.name, current)))))

    def files_of(self, keys: Sequence[str]) -> dict[str, str]:
        """Maps the hash of each file in these pieces to the key of a piece that has it."""
        pieces = self._pieces(list(map(self.name, keys)))
        return {file: piece.key for piece in pieces for file in split_digests(piece.findings.digests)}

    def _pieces(self, names: Sequence[str]) -> Iterator[CachedPiece]:
        """The undamaged entries with these names. Their chunks are not checked."""
        contents = storage.at(self.folder).read_each([f"{self.folder}/{name}" for name in names])
        return filter(None, (_decoded(data) for data in contents if isinstance(data, bytes)))

    def keep_only(self, entries: Iterable[CachedPiece]) -> None:
        """Removes the files of all other entries."""
        kept = {name for entry in entries for name in (self.name(entry.key), *(chunk.name for chunk in entry.chunks))}
        self.remove(name for name in self._files() if name not in kept and name != _RECIPE)

    def remove(self, names: Iterable[str]) -> None:
        """If another build is using the cache, that is left to a later build."""
        with sole_use(self.folder) as is_sole_user:
            if is_sole_user:
                storage.at(self.folder).remove(f"{self.folder}/{name}" for name in names)


class FileIndex:
    """Finds the cached pieces that hold given files. It keeps half of each hash, and so takes 12 bytes a file."""

    def __init__(self, pieces: Iterable[CachedPiece]) -> None:
        #: The names of each piece's chunks, by its key.
        self.chunks: dict[str, list[str]] = {}
        halves = {}
        for piece in pieces:
            halves[piece.key] = _halves(piece.findings.digests)
            self.chunks[piece.key] = [chunk.name for chunk in piece.chunks]
        self._keys = list(halves)
        self._files, first = np.unique(np.concatenate([_halves(b""), *halves.values()]), return_index=True)
        numbers = np.arange(len(halves), dtype=np.int32)
        self._owners = np.repeat(numbers, [len(files) for files in halves.values()])[first] if halves else numbers

    def pieces_with(self, digests: bytes) -> list[str]:
        """The keys of pieces that together hold all of these files that are in the index."""
        wanted = _halves(digests)
        indices = np.searchsorted(self._files, wanted)
        inside = indices < len(self._files)
        found = indices[inside][self._files[indices[inside]] == wanted[inside]]
        return [self._keys[number] for number in sorted(set(self._owners[found].tolist()))]


def _halves(digests: bytes) -> Array:
    return np.frombuffer(digests, np.uint64)[::2].copy()


def _decoded(data: bytes) -> CachedPiece | None:
    """An entry is the 32-digit hash of its content, and then that content. None if it is damaged."""
    with suppress(msgspec.MsgspecError):
        if digest(data[32:]).encode() == data[:32]:
            return msgspec.msgpack.decode(data[32:], type=CachedPiece)
    return None


def open_cache(folder: str, recipe: Mapping[str, Any]) -> tuple[Cache, str]:
    """The cache, and the reason that the summary gives for decoding. `recipe` is all that decoding depends on."""
    plain, location = msgspec.json.decode(msgspec.json.encode(recipe)), f"{folder}/{_RECIPE}"
    try:
        old = msgspec.json.decode(storage.read(location), type=dict[str, Any])
        changed = [key for key in {**plain, **old} if plain.get(key) != old.get(key)]
        reason = f"changed: {', '.join(changed[:6])}" if changed else "new, changed or damaged"
    except (FileNotFoundError, msgspec.MsgspecError, UnicodeError):
        old, reason = None, "nothing was cached"
    cache = Cache(folder, digest_of(plain))
    if old != plain:
        if old is not None:
            cache.keep_only([])  # no build of this pipeline can use it, and the disk may be needed
        storage.write(location, msgspec.json.format(msgspec.json.encode(plain)))
    return replace(cache, is_warm=bool(cache.entries())), reason
