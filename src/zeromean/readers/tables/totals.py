"""Finds rows of totals, which would otherwise enter the fit as huge samples.

By the rule in dialect.py, a row is in doubt only if its numbers are sums of other rows. A firm named Total is a row.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch
from zeromean.readers.tables import digits

_LABEL = (
    "(?i)^(?:(?:grand|sub)[ -]?)?(?:total[se]?|totaal|sum|summe|somme|(?:ins)?gesamt|合计|总计|合計|итого)(?:$|[ :])"
)
#: The first bytes of those words, which spare most cells the pattern.
_INITIALS = b"gGiIsStT\xd0\xe5\xe6"
_MOST_COLUMNS = 50


def find(batch: Batch, starts: Array, has_start: bool, has_end: bool) -> Iterator[tuple[int, bool]]:
    """Each row that adds up, and whether it is plainly a total: it has that label, and is the exact sum throughout.

    The batch holds files from the rows `starts` on. Of a large file it holds a part, which may lack its start or end.
    """
    numeric = [name for name, cells in batch.columns.items() if arrow.dtype_of(cells.type) is not None][:_MOST_COLUMNS]
    texts = [cells for cells in batch.columns.values() if cells.type == pa.string()][:_MOST_COLUMNS]
    stops = np.append(starts[1:], len(batch))
    last_rows = stops[stops > starts] - 1 if has_end else stops[:0]
    labelled, blank = np.zeros((2, len(batch)), bool)
    for index, cells in enumerate(texts):
        candidates = last_rows if index else digits.starting_with(cells, _INITIALS)  # above the last, only the first
        labelled[candidates] |= digits.matching(cells.take(arrow.from_numpy(candidates)), _LABEL)
        blank[last_rows] |= arrow.flags(cells.take(arrow.from_numpy(last_rows)).is_null())
    rows = np.array(sorted({*np.flatnonzero(labelled), *last_rows}), np.intp)
    if not numeric or not len(rows):
        return
    values = batch.floats(numeric)
    claimed, terms = values[rows], np.where(labelled[:, None] | ~np.isfinite(values), 0, values)
    file, is_last, has_label = np.searchsorted(starts, rows, "right") - 1, np.isin(rows, last_rows), labelled[rows]
    whole_file = starts[file], stops[file] - ~has_label
    since_last_total = np.maximum(starts[file], np.append(0, rows[:-1] + 1)), rows
    start, stop = np.stack([whole_file, since_last_total], axis=1)
    with np.errstate(invalid="ignore", over="ignore"):
        running = np.pad([terms.cumsum(0), (terms != 0).cumsum(0)], [(0, 0), (1, 0), (0, 0)])
        sums, term_counts = running[:, stop] - running[:, start]
        # Without a label, two numbers add up to a third by chance.
        is_sum = (term_counts >= np.where(has_label, 2, 3)[:, None]) & (claimed != 0)
        exact = is_sum & np.isclose(claimed, sums, rtol=1e-4, atol=0)
        if not has_start:  # the rows that are not here can only add to it
            exact |= is_sum & is_last[:, None] & (abs(claimed) >= abs(terms[:-1]).sum(0))
        rounded = is_sum & np.isclose(claimed, sums, rtol=0.05, atol=0)
    matches, filled = exact.sum(2).max(0), (np.nan_to_num(claimed) != 0).sum(1)
    throughout = (matches > 0) & (matches == filled)
    # Beside a label, other columns may hold rates and means. With no label, it takes a gap or a second sum.
    doubtful = has_label & ((2 * matches >= filled.clip(1)) | (is_last & (exact | rounded).any((0, 2))))
    doubtful |= throughout & (blank[rows] | np.isnan(claimed).any(1) | (matches > 1))
    yield from zip(rows[doubtful].tolist(), (throughout & has_label & has_start)[doubtful].tolist(), strict=True)
