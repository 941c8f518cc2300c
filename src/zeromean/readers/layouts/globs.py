"""From a list of files back to the glob or pattern that names them, for the options of a reading."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import count

from zeromean.readers.images.pairing import parts_of
from zeromean.readers.layouts.words import SPLITS, split_in
from zeromean.readers.patterns import FieldMatcher


def glob_of(paths: Sequence[str]) -> str:
    """Level by level, what the paths begin and end with.

    >>> glob_of(["in/train-1.tar", "in/train-2.tar"])
    'in/train-*.tar'
    """
    levels = []
    for parts in zip(*(path.split("/") for path in paths), strict=False):
        start = shared_start(parts)
        rests = [part[len(start) :] for part in parts]
        end = _shared_end(rests)
        middle = "*" if any(rests) else ""
        if not split_in(start + end):  # it must not match the files of another split
            words = (spelled for word in SPLITS for spelled in (word, word.title(), word.upper()))
            middle = next((f"*{word}*" for word in words if all(word in rest for rest in rests)), middle)
        levels.append(start + middle + end)
    return "/".join(levels)


def exact_glob(chosen: Sequence[str], others: Iterable[str], *preferred: str) -> str | None:
    """The plainest folder or glob that takes the chosen files and none of the others.

    >>> exact_glob(["in/1.png", "in/2.png"], ["in/1_old.png"])
    'in/*{0..9}.png'
    """
    others = set(others).difference(chosen)
    common = shared_start(chosen).rpartition("/")[0]
    levels = zip(*(path.split("/")[:-1] for path in chosen), strict=False)
    folders = "/".join(parts[0] if len(set(parts)) == 1 else "*" for parts in levels)
    ending = re.sub(r"^[^-_.]*", "", _shared_end([path.rpartition("/")[2] for path in chosen]))
    globs = [common, folders, f"{folders}/*{ending}", f"{common}/**/*{ending}", f"{folders}/*{{0..9}}{ending}"]
    for glob in (*preferred, *globs, glob_of(chosen), f"{common}/**/*{{0..9}}.*"):
        matcher = FieldMatcher(glob)
        if not any(map(matcher.matches, others)) and all(map(matcher.matches, chosen)):
            return glob
    return None


def pattern_of(paths: Sequence[str]) -> tuple[str, list[tuple[str, ...] | None]]:
    """A pattern with a field for each part that varies, and each path's values for those.

    >>> pattern_of(["in/cat/a_1.png", "in/dog/a_2.png"])
    ('in/{label}/a_{name}.png', [('cat', '1'), ('dog', '2')])
    """
    prefixes, cores, endings = (set(parts) for parts in zip(*map(parts_of, paths), strict=True))
    prefix, ending = (min(parts) if len(parts) == 1 else "" for parts in (prefixes, endings))
    is_name_fixed = len(prefixes) == len(cores) == 1 < len(paths)  # as with case-1/scan.png and case-2/scan.png
    fields = (f"{{folder{number}}}" if number or is_name_fixed else "{label}" for number in count())
    levels = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    folders = [parts[0] if len(set(parts)) == 1 else next(fields) for parts in levels]
    pattern = "/".join([*folders, prefix + (min(cores) if is_name_fixed else "{name}") + ending])
    return pattern, list(map(FieldMatcher(pattern).fields_of, paths))


def shared_start(texts: Sequence[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 (of letters, not of folders)


def _shared_end(texts: Sequence[str]) -> str:
    return shared_start([text[::-1] for text in texts])[::-1]
