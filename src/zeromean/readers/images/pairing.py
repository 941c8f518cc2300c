"""Finds each image's partner by name: its mask, or its row in a table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

#: The words and the suffix at the end of a name. A word may have a digit, as in `manual2` and `2nd`.
ENDING = r"(?:[-_. ]\d?[A-Za-z]+\d?[A-Za-z]*)*\.\w+"
_PARTS = re.compile(rf"([A-Za-z]+[-_.]?(?=\d)|(?:mask|label|gt|seg)[-_]|)(.+?)({ENDING}|)", re.S)
_MASK_ENDING = re.compile(r"[-_.](masks?|labels?|seg|gt)$", re.I)
_WINDOWS_SLASH = re.compile(r"\\(?!x[89a-f][0-9a-f])")  # in `caf\xe9` it spells a byte that is not UTF-8


def plain(name: str) -> str:
    """The same text on every system: macOS stores accents decomposed, and a name need not be UTF-8 at all."""
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())


def parts_of(name: str) -> tuple[str, str, str]:
    """A file name's prefix, core and ending.

    >>> parts_of("in/img_007_mask.png")
    ('img_', '007', '_mask.png')
    """
    match = _PARTS.fullmatch(name.rpartition("/")[2])
    assert match
    return match[1], match[2], match[3]


def partners(ids: Sequence[str], others: Iterable[str], are_parts: bool = False) -> list[int | None]:
    """For each id, the place of its partner among the others.

    Whole paths are tried first and then ever shorter forms, each only where it is unique on both sides.
    If the others `are_parts` of the images, as masks are, the last form lacks what all names of a side have in common.
    """
    names = [plain(_WINDOWS_SLASH.sub("/", name)).removeprefix("./") for name in others]
    places: list[int | None] = [None] * len(ids)
    taken: set[int] = set()
    for ours, theirs in _forms(list(map(plain, ids)), names, are_parts):
        our_counts, their_counts = Counter(ours), Counter(theirs)
        free = {key: place for place, key in enumerate(theirs) if their_counts[key] == 1 and place not in taken}
        for row, key in enumerate(ours):
            if key in free and our_counts[key] == 1 and places[row] is None:
                places[row] = free[key]
                taken.add(free[key])
        if len(taken) == min(len(ids), len(names)):
            break
    return places


def _forms(ids: Sequence[str], names: Sequence[str], are_parts: bool) -> Iterator[tuple[list[str], list[str]]]:
    depth = max((name.count("/") for name in ids), default=0) + 1
    tails = [partial(_last, parts) for parts in range(depth, 1, -1)]
    shortenings: list[Callable[[str], str]] = [str, *tails, _ends, partial(_last, 1)]
    for shorten in shortenings:
        ours, theirs = list(map(shorten, ids)), list(map(shorten, names))
        yield ours, theirs
        our_stems, their_stems = list(map(_stem, ours)), list(map(_stem, theirs))
        yield from ((our_stems, theirs), (ours, their_stems), (our_stems, their_stems))
        yield our_stems, [_MASK_ENDING.sub("", stem) for stem in their_stems]
    if are_parts:
        yield from _forms(_without_shared_words(ids), _without_shared_words(names), False)


def _without_shared_words(names: Sequence[str]) -> list[str]:
    """
    >>> _without_shared_words(["cat/gt/1_ids.png", "dog/gt/1_ids.png"])
    ['cat/1.', 'dog/1.']
    """
    words = []
    for name in names:
        prefix, core, ending = parts_of(name)
        words.append([*(_MASK_ENDING.sub("", folder) for folder in name.split("/")[:-1]), prefix, core, _stem(ending)])
    shared = {word for word in words[0] if not re.search(r"^\d", word)}.intersection(*words) if words else set()
    if len(words) == 1:  # a lone name keeps its core
        shared.discard(words[0][-2])
    return ["/".join(word for word in name if word and word not in shared) + "." for name in words]


def _last(parts: int, name: str) -> str:
    return "/".join(name.split("/")[-parts:])


def _ends(name: str) -> str:
    """What train/images/1.png and train/masks/1.png share."""
    return f"{name.partition('/')[0]}/{name.rpartition('/')[2]}" if "/" in name else name


def _stem(name: str) -> str:
    head, dot, suffix = name.rpartition(".")
    return head if dot and "/" not in suffix else name
