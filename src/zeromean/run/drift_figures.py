"""The figures of `drift` for one column, from the summaries of train and of the new data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.stage import Coverage
from zeromean.plan.profile import Profile
from zeromean.record.comparison import Figures
from zeromean.run import p_values
from zeromean.summaries import Moments


def of_numbers(profile: Mapping[str, Any], train_rows: int, new: Moments, outside: int, rows: int) -> Figures:
    """`outside` counts the values past train's extremes. With several channels, the one that moved most is given."""
    train = {key: np.atleast_1d(np.array(value, float)) for key, value in profile.items()}
    train_values, values = train["count"] + train["missing"], new.count + new.missing
    train_rows = min(train_rows, int(train_values.max()))
    missing, missing_in_train = new.missing.sum() / values.sum(), train["missing"].sum() / train_values.sum()
    out_of_range = outside / values.sum()
    # Even with no drift, a new value is a new minimum or maximum with a chance of about 2 / n.
    expected = min(2 / max(train_rows * (1 - missing_in_train), 1), 1)
    chances = {
        "missing": p_values.of_shares(missing_in_train, train_rows, missing, rows),
        "out-of-range": _of_excess(expected, train_rows, out_of_range, rows),
    }
    before, after = _channels(train, train_rows), _channels(Profile().fit(new), rows)
    pairs = [(old, now) for old, now in zip(before, after, strict=True) if old.std > 0 and now.std >= 0]
    shift = spread = None
    if pairs:
        shifts = [(p_values.of_shift(old, now), (now.mean - old.mean) / old.std) for old, now in pairs]
        spreads = [(p_values.of_spread(old, now), now.std / old.std) for old, now in pairs]
        chances["shift"], shift = _least_likely(shifts)
        chances["spread"], spread = _least_likely(spreads)
    return _rounded(
        chances,
        missing=missing,
        missing_in_train=missing_in_train,
        out_of_range=out_of_range,
        shift=shift,
        spread=spread,
    )


def _channels(profile: Mapping[str, Array], rows: int) -> list[p_values.Sample]:
    draws = rows * profile["count"] / (profile["count"] + profile["missing"])
    figures = draws, profile["mean"], profile["std"], profile["min"], profile["max"]
    return [p_values.Sample(*channel) for channel in zip(*(values.tolist() for values in figures), strict=True)]


def of_categories(train: Coverage, missing_in_train: float | None, counts: Array, missing: int, rows: int) -> Figures:
    """`counts` has the rows of each of train's categories, and last those with an unseen value."""
    filled, unseen = int(counts.sum()), int(counts[-1])
    chances = {}
    if missing_in_train is not None:
        train_rows = train.filled / max(1 - missing_in_train, 1e-9)
        chances["missing"] = p_values.of_shares(missing_in_train, train_rows, missing / rows, rows)
    shift = spread = None
    if filled and train.filled:
        # The Good-Turing estimate: unseen values are as frequent as the values that occur only once in train.
        pooled = train.filled - sum(train.counts) if train.counts else 0
        rare = pooled + train.counts.count(1) if train.counts else len(train.known)
        expected = min((rare + 1) / train.filled, 1)
        chances["unseen"] = _of_excess(expected, train.filled, unseen / filled, filled)
    if filled and train.filled and train.counts:
        shares = list(zip((np.array(train.counts) / train.filled).tolist(), counts[:-1] / filled, strict=True))
        changes = [(p_values.of_shares(old, train.filled, now, filled), now - old) for old, now in shares]
        chances["shift"], shift = _least_likely(changes)
        commonest = int(counts[:-1].argmax())
        if counts[commonest] == filled and train.counts[commonest] < train.filled:
            chances["spread"], spread = changes[commonest][0], 0.0
    return _rounded(
        chances,
        missing=missing / rows,
        missing_in_train=missing_in_train,
        unseen=unseen / rows,
        shift=shift,
        spread=spread,
    )


def _of_excess(expected: float, train_rows: float, share: float, rows: float) -> float:
    return p_values.of_shares(expected, train_rows, share, rows) if share > expected else 1.0


def _least_likely(figures: list[tuple[float, float]]) -> tuple[float, float]:
    """The (p-value, figure) pair with the least p-value, with the Bonferroni correction."""
    least, figure = min(figures, key=lambda pair: (pair[0], -abs(pair[1])))
    return min(least * len(figures), 1.0), figure


def _rounded(chances: dict[str, float], **figures: float | None) -> Figures:
    """Rounds to the digits that every machine agrees on, since the figures are saved."""
    shown: dict[str, Any] = {name: None if value is None else float(f"{value:.6g}") for name, value in figures.items()}
    return Figures(**shown, chance={name: float(f"{value:.2g}") for name, value in chances.items()})
