"""`encode` with `as: target`: each category becomes the mean target of its rows (Micci-Barreca, 2001).

A train row must not learn its own target from its code, so it gets the means of the other folds.
"""

from functools import reduce

import numpy as np

from zeromean.core.batch import ROW_KEY, Array, Batch, Cells, Floats
from zeromean.core.schema import Column, Schema
from zeromean.core.stage import Params, TableStage
from zeromean.summaries import By, Folds, Groups


class TargetEncoding(TableStage, frozen=True):
    """The smoothed mean of the target."""

    target: str
    smooth: float
    folds: int

    @classmethod
    def of(cls, schema: Schema, smooth: float, folds: int) -> "TargetEncoding":
        targets = [name for name, column in schema.items() if column.role == "target" and not column.shape]
        if len(targets) != 1 or schema[targets[0]].kind != "number":
            raise ValueError("`as: target` needs one target that holds numbers. Set `target` in load.")
        return cls(targets[0], smooth, folds)

    def accepts(self, column: Column) -> bool:
        return not column.shape and not column.scaled and column.role != "target"

    def reads(self, schema: Schema) -> tuple[str, ...]:
        return (ROW_KEY,)

    def needs(self, column: Column) -> Folds:
        return Folds(self.folds, By(of=self.target))

    def fit(self, summary: tuple[Groups, ...]) -> Params:
        categories = reduce(Groups.merge, summary).keys.drop_null().sort()
        others = [summary[:fold] + summary[fold + 1 :] for fold in range(self.folds)]
        means = [self._means(reduce(Groups.merge, folds), categories) for folds in (summary, *others)]
        return {"categories": categories.to_pylist(), "means": means[0], "fold_means": np.array(means[1:])}

    def _means(self, groups: Groups, categories: Cells) -> Floats:
        """One for each category, and last the overall mean, which an unseen category gets."""
        counts = groups.moments.count[:, 0]
        sums = np.nan_to_num(groups.moments.mean[:, 0]) * counts
        overall = sums.sum() / max(counts.sum(), 1)
        weights = counts + self.smooth
        means = np.divide(sums + self.smooth * overall, weights, out=np.full(len(sums), overall), where=weights > 0)
        return np.append(np.append(means, overall)[_places(categories, groups.keys)], overall)

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        return dict.fromkeys(columns, Column(kind="number", scaled=True))

    def apply(self, batch: Batch, categories: list[str], means: list[float], fold_means: list[list[float]]) -> Batch:
        from zeromean.core import arrow

        name = next(iter(batch.columns))
        places = _places(arrow.text(batch.columns[name], batch.valid.get(name)), arrow.strings(categories))
        if ROW_KEY not in batch.columns:
            return Batch({name: np.array(means)[places]})
        return Batch({name: np.array(fold_means)[Folds(self.folds, By()).of_rows(batch), places]})


def _places(texts: Cells, known: Cells) -> Array:
    """Where each text is among the known ones, or -1."""
    import pyarrow.compute as pc

    from zeromean.core import arrow

    places, found = arrow.numbers(pc.index_in(texts, known))
    return places if found is None else np.where(found, places, -1)
