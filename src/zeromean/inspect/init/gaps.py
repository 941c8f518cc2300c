"""Finds the signs and numbers that stand for a gap in a table's columns of numbers."""

import re

from zeromean.inspect.init.profile import Profile
from zeromean.readers.tables.numbers import MARKERS

_SIGNS = re.compile(r"(?i)[\W_]+|#[A-Z/0]+[!?]|[-+]?inf(inity)?|none|nil|missing|unknown|n[./]?[ad]\.?")
_NINES = re.compile(r"-?9{2,}(\.9+)?|-9(\.9+)?|-0\.99+|-32768|-32767")
_ROUND = re.compile(r"-[1-9]00+")


def strays(profile: Profile) -> list[str]:
    """The cells that keep a column from being read as numbers."""
    return sorted(text for text in profile.strays if text.lower() not in MARKERS)


def is_sign_of_gap(text: str) -> bool:
    """`***` and `#DIV/0!` say nothing. `12 kg` and `low` say something, which must not be lost."""
    return bool(_SIGNS.fullmatch(text))


def marking_numbers(columns: dict[str, Profile]) -> dict[str, list[str]]:
    """For each column, a lowest or highest number such as -9999 that lies far from all its other values."""
    found = {name: _markers(profile) for name, profile in columns.items()}
    # A marker that some columns show plainly counts where it is the lowest value of another.
    usual = {marker for markers in found.values() for marker in markers if float(marker) <= -9}
    for name, profile in columns.items():
        if not found[name] and profile.extremes and _spelled(min(profile.extremes)) in usual:
            found[name] = [_spelled(min(profile.extremes))] * _is_far_below(sorted(profile.extremes))
    return {name: markers for name, markers in found.items() if markers}


def doubtful_numbers(profile: Profile) -> list[str]:
    """Those that often mark a gap, but may as well be values: -1 right below 0, or 999 as an upper limit."""
    numbers = sorted(profile.extremes)
    if len(numbers) < 4:
        return []
    low = ["-1"] if numbers[0] == -1 and numbers[1] >= 0 else []
    is_limit = _NINES.fullmatch(_spelled(numbers[-1])) and numbers[-1] > 2 * numbers[-2]
    return low + [_spelled(numbers[-1])] * bool(is_limit)


def _markers(profile: Profile) -> list[str]:
    numbers = sorted(profile.extremes)
    if len(numbers) < 3:
        return []
    markers = []
    if _lowest_looks_like_marker(numbers, recurs=profile.extremes[numbers[0]] > 1) and _is_far_below(numbers):
        markers.append(_spelled(numbers.pop(0)))
    *rest, highest = numbers
    if highest >= 999 and _NINES.fullmatch(_spelled(highest)) and highest > 10 * max(map(abs, rest)):
        markers.append(_spelled(highest))
    return markers


def _lowest_looks_like_marker(numbers: list[float], recurs: bool) -> bool:
    lowest, second = numbers[:2]
    if lowest >= 0:  # a price index may well start at 99.9
        return False
    if _NINES.fullmatch(_spelled(lowest)):
        return recurs or lowest <= -999
    if lowest == -1:
        return recurs and second >= 1 and len(numbers) > 3
    return recurs and second >= 0 and bool(_ROUND.fullmatch(_spelled(lowest)))


def _is_far_below(numbers: list[float]) -> bool:
    """Whether the lowest number is the only negative one, or lies further from the rest than they spread."""
    return len(numbers) < 2 or numbers[1] >= 0 or numbers[1] - numbers[0] > numbers[-1] - numbers[1]


def _spelled(number: float) -> str:
    return repr(number).removesuffix(".0")
