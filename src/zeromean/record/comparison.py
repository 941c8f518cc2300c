"""drift.json: how each column of new data compares with train."""

from msgspec import Struct


class Figures(Struct, rename="kebab", kw_only=True):
    """Of one column. None where a figure does not apply, or train's is not known."""

    #: Shares of its values. By their meaning, train has none that are unseen or out of range.
    missing: float
    missing_in_train: float | None = None
    unseen: float | None = None
    out_of_range: float | None = None
    #: The change of the mean in train's stds, or the largest change of a category's share.
    shift: float | None = None
    #: The std over train's. It is 0 for a column that is stuck at one value, and only then given for categories.
    spread: float | None = None
    #: For each figure, how likely it is at most in a fresh sample of train's distribution.
    chance: dict[str, float] = {}


class Comparison(Struct):
    rows: int
    columns: dict[str, Figures]
