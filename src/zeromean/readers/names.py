"""Millions of file names in a third of the memory of a list."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from operator import countOf
from typing import Any, overload

import numpy as np

from zeromean.core.batch import Array

_SLAB = 4096


def slabs(names: Iterable[str]) -> Iterator[list[str]]:
    """A few thousand names at a time."""
    remaining = iter(names)
    return iter(lambda: list(islice(remaining, _SLAB)), [])


def spread(names: Sequence[str], count: int) -> list[str]:
    """A few names from the first to the last."""
    places = np.linspace(0, len(names) - 1, min(count, len(names))).round().astype(int)
    return [names[place] for place in places.tolist()]


class Names(Sequence[str]):
    """Each name ends in a zero byte, which no name holds. A slice shares the buffer, and is pickled without the rest.

    >>> list(Names.of(["a.png", "b.png", "c.png"])[1:])
    ['b.png', 'c.png']
    """

    def __init__(self, data: bytes, edges: Array | None = None) -> None:
        if edges is None:
            ends = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)
            edges = np.zeros(len(ends) + 1, np.min_scalar_type(len(data)))
            np.add(ends, 1, out=edges[1:], casting="unsafe")
        self._data, self._edges = data, edges

    @classmethod
    def of(cls, names: Iterable[str]) -> "Names":
        return cls(b"".join("\0".join([*slab, ""]).encode(errors="surrogatepass") for slab in slabs(names)))

    @classmethod
    def joined(cls, parts: Iterable["Names"]) -> "Names":
        return cls(b"".join(map(bytes, parts)))

    def search(self, expression: bytes) -> Iterator[str]:
        """The names in which a regular expression is found, by one scan of their bytes."""
        data = bytes(self)
        for match in re.finditer(expression, data):
            start, stop = data.rfind(b"\0", 0, match.start()) + 1, data.find(b"\0", match.start())
            yield data[start:stop].decode(errors="surrogatepass")

    def runs(self, key: Callable[[str], str]) -> Iterator[tuple[str, "Names"]]:
        """The runs of neighbours with one key."""
        stop = 0
        for shared, run in groupby(map(key, self)):
            start, stop = stop, stop + countOf(run, shared)
            yield shared, self[start:stop]

    def __bytes__(self) -> bytes:
        return self._data[self._edges[0] : self._edges[-1]]

    def __reduce__(self) -> tuple[Any, ...]:
        return Names, (bytes(self),)

    def __len__(self) -> int:
        return len(self._edges) - 1

    def __iter__(self) -> Iterator[str]:
        parts = (bytes(self[start : start + _SLAB]) for start in range(0, len(self), _SLAB))
        return chain.from_iterable(part[:-1].decode(errors="surrogatepass").split("\0") for part in parts)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> "Names": ...
    def __getitem__(self, index: int | slice) -> "str | Names":
        if isinstance(rows := range(len(self))[index], int):
            return next(iter(self[rows : rows + 1]))
        assert rows.step == 1
        return Names(self._data, self._edges[rows.start : rows.start + len(rows) + 1])
