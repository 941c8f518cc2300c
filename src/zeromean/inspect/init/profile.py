"""What `init` needs to know of a table's columns, gathered in one pass and in bounded memory."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch, Cells
from zeromean.core.errors import BadValues
from zeromean.dates import DateEvidence
from zeromean.dates.reading import is_typed

#: Counting stops a little past this many distinct values.
MOST_VALUES = 1000
FIRST_ROWS = 3
_FIRST_TIMES, _MOST_STRAYS, _MOST_INTEGERS = 1000, 100, 100
_NUMBER = "^[-+\u2212]?[0-9.,' \u00a0\u202f]*[0-9][.,]?([eE][-+]?[0-9]+)?$"
#: With any unit, as in `Time (s)`.
_TIME_NAME = re.compile(r"(year|date|time|timestamp|datetime)( ?[(\[].*[)\]]|_[mun]?s)?", re.IGNORECASE)
#: The names of the columns that tell a time together, from the year down.
TIME_PARTS = (("year", "yr", "yyyy"), ("month", "mo", "mm"), ("day", "dy", "dd"), ("hour", "hr", "hh"), ("minute",))
_ID = re.compile(r"(?i:(^|[^a-z])(id|uuid|key)$)|[a-z](Id|ID)$")
_SUBJECTS = "patient|subject|subj|participant|respondent|lesion|speaker|user"
#: Without an ending such as `_id`, these as often name a kind or a count.
_MAYBE_SUBJECTS = "person|individual|customer|client|student|employee|donor|animal|household"
_SUBJECT = re.compile(rf"{_SUBJECTS}|.*({_SUBJECTS}|{_MAYBE_SUBJECTS})(id|uid|uuid|no|nr|nbr|number|name)")


@dataclass
class Profile:
    """One column's cells."""

    rows: int = 0
    filled: int = 0
    repeats: bool = False
    #: The distinct texts or integers of each batch, added up.
    distinct: int = 0
    #: How often its value changed as the next column's count began anew. None if that column is no such count.
    restarts: int | None = 0
    #: Of text, integers and the ids of subjects.
    counts: Counter[Any] = field(default_factory=Counter)
    #: The text that is not a finite number.
    strays: set[str] = field(default_factory=set)
    #: The two lowest and the two highest numbers, with their counts.
    extremes: Counter[float] = field(default_factory=Counter)
    #: None unless every cell is a date.
    dates: DateEvidence | None = None
    first: list[str | None] = field(default_factory=list)
    #: The first values of a column that may tell the time.
    times: Cells | None = None

    def add(self, later: "Profile") -> None:
        if not self.filled:
            self.dates, self.times = later.dates, later.times
        elif later.filled:
            self.dates = self.dates.merge(later.dates) if self.dates and later.dates else None
        self.rows, self.filled = self.rows + later.rows, self.filled + later.filled
        self.distinct += later.distinct
        self.restarts = None if self.restarts is None or later.restarts is None else self.restarts + later.restarts
        self.first = (self.first + later.first)[:FIRST_ROWS]
        self.repeats |= later.repeats or not self.counts.keys().isdisjoint(later.counts)
        if len(self.counts) <= MOST_VALUES:
            self.counts.update(later.counts)
        if len(self.strays) <= _MOST_STRAYS:
            self.strays |= later.strays
        extremes = self.extremes + later.extremes
        numbers = sorted(extremes)
        self.extremes = Counter({number: extremes[number] for number in numbers[:2] + numbers[-2:]})


def of_batches(batches: Iterator[Batch]) -> dict[str, Profile]:
    return merged(map(_of_batch, batches))


def _of_batch(batch: Batch) -> dict[str, Profile]:
    profiles = {name: _of_cells(name, cells) for name, cells in batch.columns.items()}
    for (name, cells), (_, following) in pairwise(batch.columns.items()):
        profiles[name].restarts = _restarts(cells, following)
    return profiles


def _restarts(units: Cells, steps: Cells) -> int | None:
    """Counts the changes of unit, if `steps` counts the rows of each, as with an engine and its cycles."""
    if isinstance(units, np.ndarray) or isinstance(steps, np.ndarray) or units.null_count or steps.null_count:
        return None
    if not (pa.types.is_integer(steps.type) and (pa.types.is_integer(units.type) or pa.types.is_string(units.type))):
        return None
    counts = arrow.numbers(steps)[0]
    is_new = arrow.flags(pc.not_equal(units[1:], units[:-1]))
    is_counted = np.where(is_new, counts[1:] <= np.minimum(counts[:-1], 1), counts[1:] == counts[:-1] + 1)
    return int(is_new.sum()) if is_counted.all() else None


def merged(parts: Iterable[dict[str, Profile]]) -> dict[str, Profile]:
    columns = defaultdict[str, Profile](Profile)
    for part in parts:
        for name, profile in part.items():
            columns[name].add(profile)
    return columns


def names_time(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(name.strip()))


def names_id(name: str) -> bool:
    return bool(_ID.search(name))


def names_subject(name: str) -> bool:
    """Whether a column is named like the id of a person or other subject, as `PatientID` and `lesion_id` are."""
    return bool(_SUBJECT.fullmatch(re.sub(r"[\W_]", "", name).casefold()))


def _of_cells(name: str, cells: Cells) -> Profile:
    if isinstance(cells, np.ndarray):
        shape = " x ".join(map(str, cells.shape[1:]))
        return Profile(len(cells), len(cells), first=[f"{shape} numbers"] * min(len(cells), FIRST_ROWS))
    values = cells.drop_null()
    profile = Profile(len(cells), len(values), first=_as_shown(cells[:FIRST_ROWS]))
    is_text, is_float = pa.types.is_string(cells.type), pa.types.is_floating(cells.type)
    is_number = is_float or pa.types.is_integer(cells.type)
    if is_float:
        profile.repeats = True  # a measurement names no row
        profile.strays = set(map(str, values.filter(pc.is_inf(values.cast(pa.float64()))).unique().to_pylist()))
    if is_text or pa.types.is_integer(cells.type) or (is_float and names_subject(name)):
        distinct, counts = pc.value_counts(values).flatten()
        profile.distinct, profile.repeats = len(distinct), len(distinct) < len(values)
        first = (column[: MOST_VALUES + 1 if is_text else _MOST_INTEGERS].to_pylist() for column in (distinct, counts))
        profile.counts = Counter(dict(zip(*first, strict=True)))
        if is_text:
            strays = distinct.filter(pc.invert(pc.match_substring_regex(distinct, _NUMBER)))
            profile.strays = set(strays[: _MOST_STRAYS + 1].to_pylist())
    if is_number:
        profile.extremes = _extremes(arrow.numbers(values)[0])
    elif is_text or is_typed(cells):
        with suppress(BadValues):
            DateEvidence.of(values[:1])  # spares other text the look at all its shapes
            profile.dates = DateEvidence.of(values)
    if profile.dates or (is_number and (names_time(name) or name.strip().casefold() in chain(*TIME_PARTS))):
        profile.times = values.take(arrow.from_numpy(np.arange(min(len(values), _FIRST_TIMES))))
    return profile


def _as_shown(cells: Cells) -> list[str | None]:
    with suppress(pa.ArrowException):
        return list(cells.cast(pa.string()).to_pylist())
    return [str(cells.type)] * len(cells)  # lists, objects and bytes


def _extremes(numbers: Array) -> Counter[float]:
    numbers, extremes = numbers[np.isfinite(numbers)], dict[float, int]()
    for pick in (np.min, np.max) if len(numbers) else ():
        rest = numbers[numbers != (outermost := pick(numbers))]
        # Through text, a float32 of -99.9 becomes the number that was meant.
        extremes[float(str(outermost))] = len(numbers) - len(rest)
        if len(rest):
            extremes.setdefault(float(str(pick(rest))), 1)
    return Counter(extremes)
