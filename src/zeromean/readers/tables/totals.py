"""Finds rows of totals, which would otherwise enter the fit as huge samples."""

import re

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch, Cells, Flags, Floats
from zeromean.readers.tables import digits

_WORD = "(?:(?:grand|sub)[ -]?)?(?:totals?|totale|totaal|sum|summe|somme|gesamt|合计|总计|合計|итого)"
_LABEL, _MENTION = re.compile(rf"{_WORD}\s*:?", re.I), rf"(?i)^{_WORD}(?:$|[ :])"
#: The first bytes of those words, which spare most cells the pattern.
_INITIALS = b"gGsStT\xd0\xe5\xe6"
_MOST_COLUMNS = 50


def _numeric(batch: Batch) -> list[str]:
    return [name for name, cells in batch.columns.items() if arrow.dtype_of(cells.type) is not None][:_MOST_COLUMNS]


def _texts(batch: Batch) -> list[Cells]:
    return [cells for cells in batch.columns.values() if cells.type == pa.string()][:_MOST_COLUMNS]


def at_ends(batch: Batch, starts: Array, stops: Array, whole: Flags) -> list[int]:
    """Among the last rows of files, which lie from `starts` to `stops`, and are there `whole` or not."""
    starts, stops, whole = (each[stops - starts > 2] for each in (starts, stops, whole))
    if not (numeric := _numeric(batch)) or not len(stops):
        return []
    labelled, blank = np.zeros(len(stops), bool), np.zeros(len(stops), bool)
    for cells in _texts(batch):
        for at, text in enumerate(cells.take(arrow.from_numpy(stops - 1)).to_pylist()):
            blank[at] |= text is None
            if text and _LABEL.fullmatch(text):  # a category named Total occurs more than once
                labelled[at] |= cells[starts[at] : stops[at]].to_pylist().count(text) == 1
    values = batch.floats(numeric)
    last, bounds = values[stops - 1], np.column_stack([starts, stops - 1]).ravel()
    with np.errstate(invalid="ignore", over="ignore"):
        sums = np.add.reduceat(np.nan_to_num(values), bounds)[::2]
        largest = np.fmax.reduceat(abs(values), bounds)[::2]
        # Of a large file only the end is here, so its total can only be larger.
        adds_up = np.where(whole[:, None], _close(last, sums), abs(last) >= abs(sums))
        # Small numbers add up by chance: 0, 1, 2, 3.
        telling = (adds_up & (abs(last) > np.where(whole, 1.5, 100)[:, None] * largest)).sum(1)
    blank |= np.isnan(last).any(1)
    convincing = np.where(blank, (telling > 0) & (stops - starts > 3), (telling > 1) & (stops - starts > 5))
    summed = convincing & (adds_up | np.isnan(last)).all(1)
    return list((stops - 1)[labelled | summed].tolist())


def within(batch: Batch, starts: Array) -> list[int]:
    """Rows anywhere whose first text speaks of a total, and whose numbers are the sums of other rows.

    Those are the rows since the total before, or all rows of the file that are no totals.
    """
    numeric, texts = _numeric(batch), _texts(batch)
    if not numeric or not texts or not len(named := _mentions(texts[0])):
        return []
    values = batch.floats(numeric)
    own, values[named] = values[named], 0
    with np.errstate(invalid="ignore", over="ignore"):
        running = np.vstack([np.zeros(len(numeric)), np.nan_to_num(values).cumsum(0)])
        file = np.searchsorted(starts, named, "right") - 1
        start, stop = starts[file], np.append(starts[1:], len(batch))[file]
        since = np.maximum(start, np.append(0, named[:-1] + 1))
        of_section = _is_sum(own, running[named] - running[since]) & (named - since > 1)
        of_file = _is_sum(own, running[stop] - running[start]) & (stop - start > 2)
    return list(named[of_section | of_file].tolist())


def _mentions(cells: Cells) -> Array:
    hopeful = digits.starting_with(cells, _INITIALS)
    return hopeful[digits.matching(cells.take(arrow.from_numpy(hopeful)), _MENTION)]


def _close(values: Floats, sums: Floats) -> Flags:
    return abs(values - sums) <= 1e-4 * abs(sums)


def _is_sum(rows: Floats, sums: Floats) -> Flags:
    """At least half of a row's numbers, since some columns hold a rate or a mean."""
    hits = (_close(rows, sums) & (rows != 0)).sum(1)
    return (hits > 0) & (hits * 2 >= (np.nan_to_num(rows) != 0).sum(1))  # type: ignore[no-any-return]
