"""Fitting and serving a table in memory, beside scikit-learn. Exits with 1 if a target is missed.

    .venv/bin/python benchmarks/tables.py [--cpu]

Both sides impute, clip at two quantiles, standardize and one-hot encode a pandas frame into a float64 matrix, and their
results are compared. Times are by the clock, or with --cpu the processor's, the best of several turns.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # threads that spin would count against the peer

import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import zeromean

QUANTILES = [0.01, 0.99]
STAGES = ["impute", {"clip": {"quantiles": QUANTILES}}, "fit-stats", "normalize", "encode"]
CLOCK = time.process_time if "--cpu" in sys.argv else time.perf_counter


class Clipper(TransformerMixin, BaseEstimator):
    """scikit-learn has none. This one checks nothing, so it costs the peer as little as it can."""

    def fit(self, X, y=None):
        self.bounds_ = np.quantile(X, QUANTILES, axis=0)
        return self

    def transform(self, X):
        return np.clip(X, *self.bounds_)


def mixed_table(rows, numbers, texts):
    random = np.random.default_rng(0)
    values = random.lognormal(size=(numbers, rows))
    values[random.random(values.shape) < 0.02] = np.nan
    words = np.array(["north", "south", "east", "west", "centre", "abroad"], object)
    columns = {f"x{number}": column for number, column in enumerate(values)}
    return pd.DataFrame(columns | {f"kind{number}": random.choice(words, rows) for number in range(texts)})


def peer_for(table):
    numbers = [name for name in table if name.startswith("x")]
    texts = [name for name in table if name not in numbers]
    scaler = make_pipeline(SimpleImputer(), Clipper(), StandardScaler())
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer([("numbers", scaler, numbers), ("texts", encoder, texts)])


def best(turns, *works):
    """The sides take turns, so that both meet the same state of the machine."""
    times = np.empty((turns, len(works)))
    for turn, side in np.ndindex(times.shape):
        start = CLOCK()
        works[side]()
        times[turn, side] = CLOCK() - start
    return times.min(0)


def whole_table(rows, turns, target):
    table = mixed_table(rows, numbers=16, texts=4)
    ours, peer = zeromean.Preprocessor(STAGES), peer_for(table)
    yield f"fit, {rows:,} rows", *best(turns, lambda: ours.fit(table), lambda: peer.fit(table)), target
    # Past 100,000 rows zeromean's quantiles are within 0.01% in rank.
    np.testing.assert_allclose(ours.transform(table[:1000]), peer.transform(table[:1000]), atol=0.02)
    works = (lambda: ours.fit(table).transform(table), lambda: peer.fit(table).transform(table))
    yield f"fit, then transform, {rows:,} rows", *best(turns, *works), target
    for method in ("transform", "fit_transform"):
        works = (partial(getattr(side, method), table) for side in (ours, peer))
        yield f"{method}, {rows:,} rows", *best(turns, *works), target
    works = (lambda: ours.transform_.apply_table(table), lambda: peer.transform(table))
    yield f"apply_table, {rows:,} rows", *best(turns, *works), target


def one_row(count=100):
    """Each side gets the form that it takes: a dict, or a frame of one row, which is made beforehand."""
    table = mixed_table(1000, numbers=60, texts=20)
    transform, peer = zeromean.fit(STAGES, table), peer_for(table).fit(table)
    rows, frames = table[:count].to_dict("records"), [table[number : number + 1] for number in range(count)]
    np.testing.assert_allclose(list(transform.apply(rows[0]).values()), peer.transform(frames[0])[0], atol=1e-5)
    times = best(3, lambda: list(map(transform.apply, rows)), lambda: list(map(peer.transform, frames)))
    yield "apply, one row of 80 columns", *times / count, 10


def main():
    missed = False
    for cases in (whole_table(1000, turns=30, target=1), one_row(), whole_table(1_000_000, turns=2, target=2)):
        for work, ours, theirs, target in cases:
            times = f"{ours * 1e3:9.3f} ms  ColumnTransformer {theirs * 1e3:9.3f} ms"
            print(f"{work:37}{times} {theirs / ours:6.1f}x, target {target}x", flush=True)
            missed |= theirs / ours < target
    return missed


if __name__ == "__main__":
    sys.exit(main())
