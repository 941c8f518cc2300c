"""Probes a few names for marks that give some pictures a role, such as the folder `label` or the ending `_mask.png`.

A mark is suspect if it tells a file from its namesakes, or speaks of masks. A probe is one scan of the names' bytes, so
a million plain files cost little.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

from zeromean.readers.images.pairing import ENDING, parts_of
from zeromean.readers.layouts.appearance import LOOKS, LOSSLESS
from zeromean.readers.layouts.words import besides_split, speaks_of_masks, split_of_path
from zeromean.readers.names import Names, spread

#: A mark that fewer than one in this many namesakes have is a class among many that number their files alike.
_MOST_ROLES = 6


def marks_of(name: str) -> tuple[str, ...]:
    """
    >>> marks_of("train/gt2/img_007_mask.png")
    ('gt/', '2/', 'img_*', '*_mask.png')
    """
    prefix, core, ending = parts_of(name)
    word = [core] if core.isalpha() else ["(mask)"] if speaks_of_masks(core) else []
    return *_folder_marks(name.rpartition("/")[0]), *word, f"{prefix}*", f"*{ending}"


@lru_cache(1024)
def _folder_marks(folder: str) -> list[str]:
    words = [*sorted(besides_split(folder)), *re.findall(r"\d+|[^\0-\x7f]+", folder)]
    return [f"{word}/" for word in dict.fromkeys(words)]


def probe(names: Names) -> dict[str, list[str]]:
    """A few files for each suspect mark. Those with no such mark come first, under the empty one."""
    some = list(dict.fromkeys([*spread(names, 32), *spread(names[1:], 32)]))
    by_mark = _by_mark(some)
    named = [name for mark in filter(speaks_of_masks, by_mark) for name in by_mark[mark]]
    families = dict.fromkeys(_namesakes(name, names) for name in [*spread(names, LOOKS + 1), *spread(named, 3)])
    samples = defaultdict[str, list[str]](list)
    for family in families:
        for mark, members in _by_mark(family).items():
            if _MOST_ROLES * len(members) >= len(family) or speaks_of_masks(mark):
                samples[mark] += members
    # Where there is room for more, what only one probe shows is a chance meeting of names.
    roles = {mark: files for mark, files in samples.items() if len(files) > 1 or len(names) <= 16}
    # Masks need not have their images' names: each sample may have a folder, or they may be one half of the files.
    has_namesakes = bool(roles)
    for mark, files in by_mark.items():
        is_half = abs(2 * len(files) - len(some)) <= 4 < len(files) and files[0].endswith(LOSSLESS)
        if speaks_of_masks(mark) or (mark.isalpha() and len(files) > 1) or (is_half and not has_namesakes):
            roles.setdefault(mark, samples[mark] or files)
    seen = [name for family in families if len(family) > 1 for name in family] if has_namesakes else some
    unmarked = [name for name in seen if roles.keys().isdisjoint(marks_of(name))] if roles else []
    return {mark: files[:LOOKS] for mark, files in ({"": unmarked} | roles).items() if files}


def _by_mark(names: Sequence[str]) -> dict[str, list[str]]:
    """Of the marks that only some of them have."""
    by_mark = defaultdict[str, list[str]](list)
    for name in names:
        for mark in marks_of(name):
            by_mark[mark].append(name)
    return {mark: members for mark, members in by_mark.items() if len(members) < len(names)}


def _namesakes(name: str, names: Names) -> tuple[str, ...]:
    """The files of its split that have its core, itself among them."""
    core, split = parts_of(name)[1], split_of_path(name.rpartition("/")[0])
    literal = re.escape(core.encode(errors="surrogatepass"))
    found = islice(names.search(rb"%b(?<!\d%b)%b\0" % (literal, literal, ENDING.encode())), 4096)
    namesakes = (other for other in found if parts_of(other)[1] == core)
    return tuple(other for other in namesakes if not split or split_of_path(other.rpartition("/")[0]) in (split, None))
