from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch, Floats
from zeromean.core.errors import BadValues
from zeromean.core.graph import Graph
from zeromean.core.schema import Column, Role, Schema
from zeromean.core.stage import Names, Params, TableStage, about
from zeromean.core.wording import number
from zeromean.stages._onnx_search import search_sorted
from zeromean.summaries import Moments, Quantiles


class Bin(TableStage, frozen=True):
    """Replace each value by the index of its bin, like KBinsDiscretizer. `encode` can then make it one-hot."""

    columns: Annotated[Names, about("Names or globs. By default every numeric feature.")] = None
    count: Annotated[
        Annotated[int, Meta(ge=2, le=100_000)] | None, about("How many bins: 5 by default. Tied values leave fewer.")
    ] = None
    strategy: Annotated[
        Literal["quantile", "uniform"],
        about("`quantile` gives the bins equal numbers of train rows, and `uniform` equal widths."),
    ] = "quantile"
    edges: Annotated[
        Annotated[tuple[float, ...], Meta(min_length=1)] | None,
        about("Fixed edges between the bins. [18, 65] makes three: below 18, from 18, and from 65."),
    ] = None

    def __post_init__(self) -> None:
        if self.edges is None:
            return
        if self.count is not None or self.strategy != "quantile":
            raise ValueError("give either `edges`, or `count` and `strategy`.")
        if not (np.isfinite(self.edges).all() and all(low < high for low, high in pairwise(self.edges))):
            raise ValueError("`edges` must be finite and rise. Leave out infinity: the outer bins have no bound.")

    def accepts(self, column: Column) -> bool:
        return column.kind == "number" and not column.shape

    def needs(self, column: Column) -> type[Quantiles | Moments] | None:
        if self.edges:
            return None
        return Quantiles if self.strategy == "quantile" else Moments

    def fit(self, summary: Quantiles | Moments) -> Params:
        count = self.count or 5
        if isinstance(summary, Quantiles):
            # By way of percentages, as in scikit-learn: the last bit decides the bin of a value on an edge.
            bounds = summary.at((np.linspace(0, 100, count + 1) / 100).tolist())[:, 0]
            accuracy = {"rank-error": summary.rank_error[0]}
        else:
            bounds, accuracy = np.linspace(summary.min[0], summary.max[0], count + 1), {}
        if np.isnan(bounds[0]):
            raise BadValues(0, "has no value in train.", "`drop` it in load, or choose `columns`.")
        edges = np.unique(bounds)[1:-1]
        if not len(edges) and bounds[0] < bounds[-1]:
            # Most values tie at one end, as zeros often do. One bin for all would erase the column.
            just_above_lowest = max(np.nextafter(bounds[0], np.inf), bounds[0] + np.finfo(np.float64).tiny)
            edges = np.array([just_above_lowest if bounds[1] == bounds[0] else bounds[-1]])
        return {"edges": edges, **accuracy}

    def given(self, column: Column, stats: Params) -> Params:
        return {"edges": list(self.edges or ())}

    def outputs_are_known(self) -> bool:
        return True

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        [(name, column)] = columns.items()
        role: Role = "target" if column.role == "target" else "category"
        return {name: Column(kind="number", dtype="int64", role=role, gaps=column.gaps)}

    def apply(self, batch: Batch, edges: list[float]) -> Batch:
        [name] = batch.columns
        values = batch.floats([name])[:, 0]
        return Batch({name: arrow.from_numpy(_edges_reached(edges, values), ~np.isnan(values))})

    def onnx(self, graph: Graph, values: dict[str, str], columns: Schema, edges: list[float]) -> list[str]:
        [cells] = values.values()
        bins = graph.cast(search_sorted(graph, cells, np.reshape(edges, (-1, 1))))
        return [graph.op("Where", graph.op("IsNaN", cells), np.nan, bins)]

    def formula(self) -> str:
        if self.edges:
            return f"how many of the edges {', '.join(map(number, self.edges))} are at most x"
        kind = "with equal shares of train" if self.strategy == "quantile" else "of equal width"
        return f"the number of x's bin, among {self.count or 5} {kind}"


def _edges_reached(edges: list[float], values: Floats) -> Array:
    """With few edges, comparing to each is several times as fast as a binary search, whose branches are random."""
    if len(edges) > 16:
        return np.searchsorted(edges, values, "right")
    reached = np.zeros(len(values), np.uint8)
    for edge in edges:
        reached += values >= edge
    return reached.astype(np.int64)
