"""The option `mask-values`: which class each stored value or colour of a mask stands for."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

_NUMBERS, _COLOUR = re.compile(r"(-?\d+)(?:\s*-\s*(-?\d+))?"), re.compile(r"#[0-9a-fA-F]{6}")


class MaskValues(NamedTuple):
    """The option, parsed.

    >>> MaskValues.parse({"128-255": 1, "other": 0})
    MaskValues(ranges=[(128, 255, 1)], other=0, by_colour=False)
    """

    #: The lowest and highest value and their class, in rising order. A colour is its number 0xRRGGBB.
    ranges: list[tuple[int, int, int]]
    #: The class of all other values. Without one, another value is an error.
    other: int | None
    by_colour: bool

    @classmethod
    def parse(cls, option: Mapping[str, int]) -> "MaskValues":
        keys = [key for key in option if key != "other"]
        ranges = sorted((*_bounds(key), option[key]) for key in keys)
        kinds = {key.startswith("#") for key in keys}
        if len(kinds) != 1:
            raise ValueError(
                '`mask-values` takes either stored values, as in `7: 0`, or colours, as in `"#804080": 0`.'
            )
        for (_, high, _), (low, _, _) in pairwise(ranges):
            if low <= high:
                raise ValueError(f"`mask-values` gives {low} two classes. Keep one.")
        return cls(ranges, option.get("other"), kinds.pop())


def _bounds(key: str) -> tuple[int, int]:
    if _COLOUR.fullmatch(key):
        return int(key[1:], 16), int(key[1:], 16)
    if found := _NUMBERS.fullmatch(key):
        low, high = int(found[1]), int(found[2] or found[1])
        if low <= high:
            return low, high
    raise ValueError(f'`mask-values` cannot take {key!r}. Give a value, a range such as 128-255, "#804080" or other.')
