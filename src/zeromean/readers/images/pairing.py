"""Finds each image's partner by name: its mask, or its row in a table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

_MASK_ENDING = re.compile(r"[-_.](masks?|labels?|seg|gt)$", re.I)
_WINDOWS_SLASH = re.compile(r"\\(?!x[89a-f][0-9a-f])")  # in `caf\xe9` it spells a byte that is no UTF-8


def plain(name: str) -> str:
    """The same text on every system: macOS stores accents decomposed, and a name need not be UTF-8 at all."""
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())


def partners(ids: Sequence[str], others: Iterable[str]) -> list[int | None]:
    """For each id, the place of its partner among the others.

    Whole paths are tried first and then ever shorter forms, each only where it is unique on both sides.
    """
    names = [plain(_WINDOWS_SLASH.sub("/", name)).removeprefix("./") for name in others]
    places: list[int | None] = [None] * len(ids)
    taken: set[int] = set()
    for ours, theirs in _forms(ids, names):
        our_counts, their_counts = Counter(ours), Counter(theirs)
        free = {key: at for at, key in enumerate(theirs) if their_counts[key] == 1 and at not in taken}
        for row, key in enumerate(ours):
            if key in free and our_counts[key] == 1 and places[row] is None:
                places[row] = free[key]
                taken.add(free[key])
        if len(taken) == min(len(ids), len(names)):
            break
    return places


def _forms(ids: Sequence[str], names: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
    depth = max((name.count("/") for name in ids), default=0) + 1
    tails = [partial(_last, parts) for parts in range(depth, 1, -1)]
    shortenings: list[Callable[[str], str]] = [str, *tails, _ends, partial(_last, 1)]
    for shorten in shortenings:
        ours, theirs = list(map(shorten, ids)), list(map(shorten, names))
        yield ours, theirs
        our_stems, their_stems = list(map(_stem, ours)), list(map(_stem, theirs))
        yield from ((our_stems, theirs), (ours, their_stems), (our_stems, their_stems))
        yield our_stems, [_MASK_ENDING.sub("", stem) for stem in their_stems]


def _last(parts: int, name: str) -> str:
    return "/".join(name.split("/")[-parts:])


def _ends(name: str) -> str:
    """What train/images/1.png and train/masks/1.png share."""
    return f"{name.partition('/')[0]}/{name.rpartition('/')[2]}" if "/" in name else name


def _stem(name: str) -> str:
    head, dot, suffix = name.rpartition(".")
    return head if dot and "/" not in suffix else name
