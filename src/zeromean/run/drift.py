"""How new data compares with train: its rates of missing, unseen and out-of-range values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Array, Batch
from zeromean.core.source import Conform, Engine
from zeromean.record import files
from zeromean.record.params import ParamsFile
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.summaries import vocabulary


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


class _Counts(NamedTuple):
    total: int
    missing: int
    #: Unseen, or out of range.
    uncovered: int


def _against_range(batch: Batch, name: str, low: Array, high: Array) -> _Counts:
    cells = batch.columns[name]
    is_whole = isinstance(cells, np.ndarray) and name not in batch.valid and cells.size
    if is_whole and cells.min() >= low.max() and cells.max() <= high.min():
        return _Counts(cells.size, 0, 0)  # most pixels need no closer look
    values = batch.floats([name])
    return _Counts(values.size, int(np.isnan(values).sum()), int(((values < low) | (values > high)).sum()))


def _against_categories(batch: Batch, name: str, known: list[str]) -> _Counts:
    import pyarrow.compute as pc

    from zeromean.core import arrow

    texts = arrow.text(batch.columns[name])
    seen = int(arrow.flags(pc.is_in(texts, arrow.strings(known))).sum())
    return _Counts(len(texts), texts.null_count, len(texts) - texts.null_count - seen)


def _count(task: _Task) -> Array:
    """One row of counts for each column, those with ranges first."""
    counts = np.zeros((len(task.ranges) + len(task.categories), 3), np.int64)
    for batch in chunks.read(task.pieces, task.conform, [*task.ranges, *task.categories]):
        counts += [
            *(_against_range(batch, name, *bounds) for name, bounds in task.ranges.items()),
            *(_against_categories(batch, name, known) for name, known in task.categories.items()),
        ]
    return counts


def compare(params: ParamsFile, pieces: Sequence[Rows], conform: Conform, engine: Engine) -> dict[str, Rates]:
    try:
        ranges, categories, gaps = _of_train(params)
    except (LookupError, TypeError, ValueError, ZeroDivisionError) as error:
        raise files.damaged(files.PARAMS, f"its figures of train: {error}") from None
    if not ranges and not categories:
        return {}
    tasks = [_Task(span, conform, ranges, categories) for span in chunks.spans(pieces, 32 << 20)]
    counts, rates = np.sum(list(engine.map("compare", _count, tasks)), 0), {}
    for name, (total, missing, uncovered) in zip([*ranges, *categories], counts.tolist(), strict=True):
        kind = "out_of_range" if name in ranges else "unseen"
        rates[name] = Rates(missing / total, gaps[name], **{kind: uncovered / total})
    return rates


def _of_train(
    params: ParamsFile,
) -> tuple[dict[str, tuple[Array, Array]], dict[str, list[str]], dict[str, float | None]]:
    """The range or else the categories of each column that the stages read, and its share of missing values."""
    profile, categories, gaps = params.stages[0].fitted, {}, dict[str, float | None]()
    for name, own in profile.items():
        gaps[name] = float(np.sum(own["missing"]) / (np.sum(own["missing"]) + np.sum(own["count"])))
    for stage in params.stages:
        for name, own in stage.fitted.items():
            if stage.stage == "impute":
                gaps.setdefault(name, None)  # `encode` then counts the filled cells too
            elif stage.stage == "encode" and name in params.loaded:
                categories[name] = list(vocabulary.codes(own["categories"], stage.options.get("same-as")))
                gaps.setdefault(name, 1 - sum(own["counts"]) / params.train_rows)
    ranges = {
        name: (np.array(own["min"], float), np.array(own["max"], float))
        for name, own in profile.items()
        if name not in categories
    }
    return ranges, categories, gaps
