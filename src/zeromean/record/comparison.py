"""drift.json: how each column of new data compares with train."""

from msgspec import Struct


class Figures(Struct, rename="kebab", kw_only=True):
    """How one column compares with train. A figure is None if it does not apply, or if train's is not known."""

    #: Shares of the column's values. Train has, by definition, none that are unseen or out of range.
    missing: float
    missing_in_train: float | None = None
    unseen: float | None = None
    out_of_range: float | None = None
    #: The change of the mean in train's stds, or the largest change of a category's share.
    shift: float | None = None
    #: The std over train's. It is 0 for a column that is stuck at one value. Categories have it only then.
    spread: float | None = None
    #: For each figure, an upper bound on its p-value, if the data had train's distribution.
    chance: dict[str, float] = {}


class Comparison(Struct):
    rows: int
    columns: dict[str, Figures]
