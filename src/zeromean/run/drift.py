"""How new data compares with train: its rates of missing, unseen and out-of-range values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.source import Conform, Engine
from zeromean.record.params import Params
from zeromean.run import chunks
from zeromean.run.chunks import Rows


class Rates(NamedTuple):
    """Shares of one column's values. By their meaning, train has none that are unseen or out of range."""

    missing: float
    missing_in_train: float | None
    unseen: float | None = None
    out_of_range: float | None = None


class _Task(NamedTuple):
    pieces: list[Rows]
    conform: Conform
    ranges: dict[str, tuple[Array, Array]]
    categories: dict[str, list[str]]


def _count(task: _Task) -> Array:
    """For each column: its values, those that are missing, and those that train did not cover."""
    counts = np.zeros((len(task.ranges) + len(task.categories), 3), np.int64)
    for batch in chunks.read(task.pieces, task.conform, [*task.ranges, *task.categories]):
        for own, (name, (low, high)) in zip(counts, task.ranges.items(), strict=False):
            cells = batch.columns[name]
            if (
                isinstance(cells, np.ndarray)
                and name not in batch.valid
                and cells.min() >= low.max()
                and cells.max() <= high.min()
            ):
                own[0] += cells.size  # most pixels need no closer look
                continue
            values = batch.floats([name])
            own += np.array([values.size, np.isnan(values).sum(), ((values < low) | (values > high)).sum()])
        for own, (name, known) in zip(counts[len(task.ranges) :], task.categories.items(), strict=True):
            import pyarrow.compute as pc

            from zeromean.core import arrow

            texts = arrow.text(batch.columns[name])
            seen = np.count_nonzero(arrow.flags(pc.is_in(texts, arrow.strings(known))))
            own += len(texts), texts.null_count, len(texts) - texts.null_count - seen
    return counts


def compare(params: Params, pieces: Sequence[Rows], conform: Conform, engine: Engine) -> dict[str, Rates]:
    profile = params.stages[0].fitted
    encoded = {
        name: ([*own["categories"], *(stage.options.get("same-as") or ())], sum(own["counts"]))
        for stage in params.stages
        for name, own in stage.fitted.items()
        if stage.stage == "encode" and name in params.loaded
    }
    ranges = {
        name: (np.array(own["min"], float), np.array(own["max"], float))
        for name, own in profile.items()
        if name not in encoded
    }
    categories = {name: known for name, (known, _) in encoded.items()}
    tasks = [_Task(span, conform, ranges, categories) for span in chunks.spans(pieces, 32 << 20)]
    counts, rates = sum(engine.map("compare", _count, tasks)), {}
    for name, (total, missing, uncovered) in zip([*ranges, *categories], np.asarray(counts).tolist(), strict=True):
        if name in ranges:
            gaps, count = np.sum(profile[name]["missing"]), np.sum(profile[name]["count"])
            rates[name] = Rates(missing / total, float(gaps / (gaps + count)), out_of_range=uncovered / total)
        else:
            rates[name] = Rates(missing / total, 1 - encoded[name][1] / params.train_rows, unseen=uncovered / total)
    return rates
