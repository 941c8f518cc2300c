"""Finds a row of totals at the end of a file, which would otherwise enter the fit as a huge sample."""

import re

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch

_WORD = re.compile(r"((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt|合计|总计|合計|итого)\s*:?", re.I)
_FAULT = "is a row of totals.", "Set `skip-last: 1`, or `skip-last: 0` if it is data."


def totals(batch: Batch, starts: Array, stops: Array, whole: Array) -> dict[int, tuple[str, str]]:
    """Each file's last rows lie from `starts` to `stops`, and are the `whole` file or not."""
    starts, stops, whole = (each[stops - starts > 2] for each in (starts, stops, whole))
    numeric = [name for name, cells in batch.columns.items() if arrow.dtype_of(cells.type) is not None][:50]
    if not numeric or not len(stops):
        return {}
    labelled, blank = np.zeros(len(stops), bool), np.zeros(len(stops), bool)
    for cells in [cells for cells in batch.columns.values() if cells.type == pa.string()][:50]:
        for at, text in enumerate(cells.take(arrow.from_numpy(stops - 1)).to_pylist()):
            blank[at] |= text is None
            if text and _WORD.fullmatch(text):  # a category named Total occurs more than once
                labelled[at] |= cells[starts[at] : stops[at]].to_pylist().count(text) == 1
    values = batch.floats(numeric)
    last, bounds = values[stops - 1], np.column_stack([starts, stops - 1]).ravel()
    with np.errstate(invalid="ignore", over="ignore"):
        sums = np.add.reduceat(np.nan_to_num(values), bounds)[::2]
        largest = np.fmax.reduceat(abs(values), bounds)[::2]
        # Of a large file only the end is here, so its total can only be larger.
        adds_up = np.where(whole[:, None], abs(last - sums) <= 1e-4 * abs(sums), abs(last) >= abs(sums))
        telling = (adds_up & (abs(last) > np.where(whole, 1, 100)[:, None] * largest)).sum(1)
    blank |= np.isnan(last).any(1)
    no_other = (adds_up | np.isnan(last)).all(1)
    # With no blank or label, small tables such as 1, 2, 3 add up by chance.
    summed = no_other & np.where(blank, telling > 0, (telling > 1) & (stops - starts > 5))
    return dict.fromkeys((stops - 1)[labelled | summed].tolist(), _FAULT)
