from typing import Annotated

import numpy as np
from msgspec import Meta

from zeromean.core.batch import Batch, Cells, Floats
from zeromean.core.errors import BadValues
from zeromean.core.graph import Graph, side_by_side
from zeromean.core.schema import Column, Schema
from zeromean.core.stage import Names, Params, TableStage, about
from zeromean.summaries.covariance import Covariance

#: The covariance of this many columns takes 32 MB, and a fit holds several.
MAX_COLUMNS = 2048
#: Up to this many columns, a dot product for each row costs more to call than to compute.
_FEW_COLUMNS = 12
_SLAB = 1 << 13  # rows at a time, so that the temporaries stay in the processor's cache


class Pca(TableStage, frozen=True):
    """Replace columns by their principal components `pc1`, `pc2` and so on. A vector column gives a shorter vector."""

    together = True

    columns: Annotated[Names, about("Names or globs. By default every vector and numeric feature.")] = None
    components: Annotated[
        Annotated[float, Meta(gt=0, le=MAX_COLUMNS)] | None,
        about("How many to keep. A number below 1 is the share of the variance to keep. By default all."),
    ] = None
    whiten: Annotated[bool, about("Scale each component to variance 1.")] = False

    def __post_init__(self) -> None:
        if self._count is not None and self._count != self.components:
            raise ValueError("`components` is a whole number, or a share below 1.")

    @property
    def _count(self) -> int | None:
        return int(self.components) if self.components and self.components >= 1 else None

    def accepts(self, column: Column) -> bool:
        return column.kind == "number" and column.axes in ((), ("channel",))

    def needs(self, column: Column) -> type[Covariance]:
        return Covariance

    def fit(self, summary: Covariance) -> Params:
        if summary.missing.any():
            raise BadValues(int(summary.missing.argmax()), "has gaps in train.", "Put `impute` before `pca`.")
        spreads = summary.products.diagonal()
        if not np.isfinite(spreads).all():
            raise BadValues(int(np.isfinite(spreads).argmin()), "is too large to square.", "Scale it before `pca`.")
        if not spreads.any():
            raise BadValues(
                0, "is constant in train, and so are the other columns of `pca`.", "Choose other `columns`."
            )
        variances, axes = summary.principal_axes()
        shares = variances / variances.sum()
        count = self._kept(shares, min(summary.count, len(shares)))
        # Below this, a variance is rounding error, which whitening would blow up to the size of a real component.
        real = int((variances > variances[0] * len(variances) * np.finfo(np.float64).eps).sum())
        if self.whiten and count > real:
            remedy = f"Set `components: {real}`. If their units differ widely, `normalize` them first."
            raise BadValues(0, f"and the others vary in only {real} directions, too few to whiten {count}.", remedy)
        scale = np.sqrt(variances[:count]) if self.whiten else np.ones(count)
        return {"mean": summary.mean, "axes": axes[:count], "scale": scale, "variance-share": shares[:count]}

    def _kept(self, shares: Floats, most: int) -> int:
        if self.components is None:
            return most
        if self._count is None:
            return min(int(np.searchsorted(shares.cumsum(), self.components, "right")) + 1, most)
        if self._count > most:
            raise BadValues(0, f"has only {most} rows in train.", f"Set `components` to {most} at most.")
        return self._count

    def outputs_are_known(self) -> bool:
        return self._count is not None

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        vectors = [name for name, column in columns.items() if column.shape]
        if vectors and len(columns) > 1:
            raise ValueError(f"takes one vector, or plain columns. Set `columns: {vectors[0]}`, or others.")
        width = columns[vectors[0]].shape[0] if vectors else len(columns)
        if width and width > MAX_COLUMNS:
            raise ValueError(f"takes at most {MAX_COLUMNS:,} columns, and there are {width:,}. Choose `columns`.")
        if width and (self._count or 0) > width:
            raise ValueError(f"has {width} columns, too few for {self._count} components. Lower `components`.")
        is_target = any(column.role == "target" for column in columns.values())
        if is_target and any(column.role != "target" for column in columns.values()):
            raise ValueError("would mix the target into the features. Leave it out of `columns`.")
        gaps = any(column.gaps for column in columns.values())
        component = Column(kind="number", role="target" if is_target else "feature", scaled=True, gaps=gaps)
        count = len(fitted["scale"]) if fitted else self._count
        if count is None:
            return {}
        if vectors:
            return {vectors[0]: component.but(shape=(count,), axes=("channel",), names=tuple(_names(count)))}
        return dict.fromkeys(_names(count), component)

    def apply(self, batch: Batch, mean: Floats, axes: Floats, scale: Floats) -> Batch:
        names = list(batch.columns)
        centred = batch.floats(names)
        centred -= mean
        scores = _product(centred, np.asarray(axes))
        scores /= scale
        if getattr(batch.columns[names[0]], "ndim", 1) > 1:
            return Batch({names[0]: scores})
        return Batch(dict(zip(_names(len(scale)), np.ascontiguousarray(scores.T), strict=True)))

    def invert(self, batch: Batch, columns: Schema, mean: Floats, axes: Floats, scale: Floats) -> dict[str, Cells]:
        """The nearest point that the components can express."""
        vectors = [name for name, column in columns.items() if column.shape]
        names = vectors or _names(len(scale))
        if len(batch.columns) < len(names):
            raise BadValues(0, "cannot be recovered from some of the components.", "Give all of them.")
        values = _product(batch.floats(names) * scale, np.transpose(axes)) + mean
        return {vectors[0]: values} if vectors else dict(zip(columns, values.T, strict=True))

    def onnx(
        self, graph: Graph, values: dict[str, str], columns: Schema, mean: Floats, axes: Floats, scale: Floats
    ) -> list[str]:
        vectors = [values[name] for name, column in columns.items() if column.shape]
        matrix = vectors[0] if vectors else side_by_side(graph, list(values.values()))
        scores = graph.op("Div", graph.op("MatMul", graph.op("Sub", matrix, mean), np.transpose(axes)), scale)
        return [scores] if vectors else [graph.op("Gather", scores, index, axis=1) for index in range(len(scale))]

    def formula(self) -> str:
        if self._count is not None:
            axes = f"train's first {self._count} principal axes"
        elif self.components is not None:
            axes = f"the principal axes that hold {self.components * 100:g}% of train's variance"
        else:
            axes = "train's principal axes"
        return f"x - mean, projected on {axes}" + (", over each one's std" if self.whiten else "")


def _names(count: int) -> list[str]:
    return [f"pc{index + 1}" for index in range(count)]


def _product(rows: Floats, axes: Floats) -> Floats:
    """`rows @ axes.T`. With BLAS's product of matrices, a row's last bits would depend on its batch."""
    if rows.shape[1] > _FEW_COLUMNS:
        by_row: Floats = np.vecdot(np.ascontiguousarray(rows)[:, None], np.ascontiguousarray(axes))
        return by_row
    product = np.zeros((len(axes), len(rows)))
    for start in range(0, len(rows), _SLAB):
        slab = slice(start, start + _SLAB)
        for column, weights in zip(rows[slab].T, axes.T, strict=True):
            product[:, slab] += weights[:, None] * column
    return product.T
