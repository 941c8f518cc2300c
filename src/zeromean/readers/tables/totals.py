"""Finds rows of totals, which would otherwise enter the fit as huge samples.

By the rule in dialect.py, a row is in doubt only if its numbers are sums of other rows. A firm named Total is a row.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch, Flags, Floats
from zeromean.readers.tables import digits

_WORD = "(?:(?:grand|sub)[ -]?)?(?:totals?|totale|totaal|sum|summe|somme|gesamt|insgesamt|合计|总计|合計|итого)"
_LABEL = rf"(?i)^{_WORD}(?:$|[ :])"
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
    lasts = stops[stops > starts] - 1 if has_end else stops[:0]
    labelled, blank = np.zeros(len(batch), bool), np.zeros(len(batch), bool)
    for index, cells in enumerate(texts):
        # Within a file, only the first text labels a row.
        hopeful = lasts if index else digits.starting_with(cells, _INITIALS)
        labelled[hopeful] |= digits.matching(cells.take(arrow.from_numpy(hopeful)), _LABEL)
        blank[lasts] |= arrow.flags(cells.take(arrow.from_numpy(lasts)).is_null())
    is_candidate = labelled.copy()
    is_candidate[lasts] = True
    rows = np.flatnonzero(is_candidate)
    if not numeric or not len(rows):
        return
    values = batch.floats(numeric)
    claimed, terms = values[rows], np.where(labelled[:, None] | ~np.isfinite(values), 0, values)
    file = np.searchsorted(starts, rows, "right") - 1
    is_last, has_label = np.isin(rows, lasts), labelled[rows]
    after_previous = np.maximum(starts[file], np.append(0, rows[:-1] + 1))
    with np.errstate(invalid="ignore", over="ignore"):
        running = np.vstack([np.zeros(len(numeric)), terms.cumsum(0)])
        counts = np.vstack([np.zeros(len(numeric)), (terms != 0).cumsum(0)])
        numbers = (np.nan_to_num(claimed) != 0).sum(1)
        doubtful, plain = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        for start, stop in ((starts[file], stops[file] - (is_last & ~has_label)), (after_previous, rows)):
            sums, count = running[stop] - running[start], counts[stop] - counts[start]
            # Without a label, two numbers add up to a third by chance.
            enough = (count >= np.where(has_label, 2, 3)[:, None]) & (claimed != 0)
            exact = enough & (abs(claimed - sums) <= 1e-4 * abs(sums))
            rounded = enough & (abs(claimed - sums) <= (count + 1) * _last_digits(values) / 2)
            if not has_start:  # the rows that are not here can only add to it
                exact |= enough & is_last[:, None] & (abs(claimed) >= abs(terms[:-1]).sum(0))
            hits = exact.sum(1)
            throughout = (hits > 0) & (hits == numbers)
            # Beside a label, other columns may hold rates and means.
            doubtful |= has_label & (((hits > 0) & (2 * hits >= numbers)) | (is_last & (exact | rounded).any(1)))
            doubtful |= throughout & (blank[rows] | np.isnan(claimed).any(1) | _is_telling(exact, count))
            plain |= throughout & has_label & has_start
    yield from zip(rows[doubtful].tolist(), plain[doubtful].tolist(), strict=True)


def _is_telling(exact: Flags, count: Array) -> Flags:
    """With no label and no gap, it takes two long sums: 1, 2, 3, 6 may well be rows."""
    return (exact & (count > 4)).sum(1) > 1  # type: ignore[no-any-return]


def _last_digits(values: Floats) -> Floats:
    """The unit to which each column is rounded."""
    sample, unit = np.nan_to_num(values[-100:]), np.zeros(values.shape[1])
    for decimals in range(6, -1, -1):
        unit[(sample.round(decimals) == sample).all(0)] = 10.0**-decimals
    return unit
