from typing import Annotated, Literal

import numpy as np
from msgspec import field

from zeromean.core.batch import Batch, Floats
from zeromean.core.errors import BadValues
from zeromean.core.graph import Graph, text_constant
from zeromean.core.schema import Column, Range, Schema
from zeromean.core.stage import ColumnStage, Params, TableStage, ValueStage, about
from zeromean.core.summary import Summary
from zeromean.summaries import Moments, Quantiles, Vocabulary
from zeromean.summaries.vocabulary import in_order

_SUMMARIES: dict[str, type[Summary]] = {"mean": Moments, "median": Quantiles, "most-frequent": Vocabulary}


class Impute(ValueStage, frozen=True):
    """Fill in missing values, like SimpleImputer. Later stages are fitted on the filled values."""

    scales, keeps_order, fills = False, True, True
    for_text = "Fill it in another impute, with `with: most-frequent`."

    with_: Annotated[
        Literal["mean", "median", "most-frequent"] | float,
        about("A statistic of train, or a constant. `most-frequent` also fills text columns named in `columns`."),
    ] = field(default="mean", name="with")
    indicator: Annotated[bool, about("Add `NAME_missing`, 0 or 1, for each column with missing values in train.")] = (
        False
    )

    def __post_init__(self) -> None:
        if isinstance(self.with_, float) and not np.isfinite(self.with_):
            raise ValueError("`with` must be a finite number.")

    def parts(self, schema: Schema) -> tuple[ColumnStage, ...]:
        marking = (_MarkMissing(columns=self.columns),) if self.indicator else ()
        texts = (_FillText(columns=self.columns),) if self.with_ == "most-frequent" else ()
        return (*marking, self, *texts)

    def needs(self, column: Column) -> type[Summary] | None:
        return _SUMMARIES[self.with_] if isinstance(self.with_, str) else None

    def fit(self, summary: Moments | Quantiles | Vocabulary) -> Params:
        if isinstance(summary, Quantiles):
            return {"fill": summary.at([0.5])[0], "rank-error": summary.rank_error}
        if isinstance(summary, Vocabulary):
            return {"fill": float(_most_frequent(summary) or "nan")}
        overflows = (summary.count > 0) & ~np.isfinite(summary.mean)
        if overflows.any():
            fact = "has values so large that float64 cannot add them up."
            raise BadValues(int(overflows.argmax()), fact, "Change its unit, or use `with: median`.")
        return {"fill": summary.mean}

    def given(self, column: Column, stats: Params) -> Params:
        return {"fill": self.with_}

    def apply(self, values: Floats, fill: Floats) -> Floats:
        return np.where(np.isnan(values), fill, values)

    def elementwise(self) -> bool:
        return True

    def onnx(self, graph: Graph, values: str, column: Column, fill: Floats) -> str:
        return graph.fill(values, fill)

    def range_after(self, before: Range | None) -> Range | None:
        if before is None or isinstance(self.with_, str):
            return before
        return min(before[0], self.with_), max(before[1], self.with_)

    def formula(self) -> str:
        return f"{self.with_} where x is missing"


def _most_frequent(vocabulary: Vocabulary) -> str | None:
    """The smallest of those that tie, as in scikit-learn."""
    counts = vocabulary.counts("Use `with: median`.")
    return max(in_order(counts), key=counts.__getitem__, default=None)


class _FillText(TableStage, frozen=True):
    def accepts(self, column: Column) -> bool:
        return column.kind == "text"

    def needs(self, column: Column) -> type[Vocabulary]:
        return Vocabulary

    def fit(self, summary: Vocabulary) -> Params:
        return {"fill": _most_frequent(summary)}

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        return columns

    def apply(self, batch: Batch, fill: str | None) -> Batch:
        from zeromean.core import arrow

        [(name, cells)] = batch.columns.items()
        return batch if fill is None else Batch({name: arrow.text(cells).fill_null(arrow.strings([fill])[0])})

    def onnx(self, graph: Graph, values: dict[str, str], columns: Schema, fill: str | None) -> list[str]:
        [texts] = values.values()
        return [graph.op("Where", graph.op("Equal", texts, text_constant("")), text_constant(fill or ""), texts)]


class _MarkMissing(TableStage, frozen=True):
    def accepts(self, column: Column) -> bool:
        return column.kind == "number" and not column.shape

    def needs(self, column: Column) -> type[Moments]:
        return Moments

    def fit(self, summary: Moments) -> Params:
        return {"missing": int(summary.missing[0])}

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        flag = Column(kind="number", role="category", range=(0.0, 1.0), scaled=True)
        [name] = columns
        return columns | {f"{name}_missing": flag} if fitted and fitted["missing"] else columns

    def apply(self, batch: Batch, missing: int) -> Batch:
        [name] = batch.columns
        flags = {f"{name}_missing": np.isnan(batch.floats([name])[:, 0]).astype(np.float64)} if missing else {}
        return Batch(batch.columns | flags, batch.valid)

    def onnx(self, graph: Graph, values: dict[str, str], columns: Schema, missing: int) -> list[str]:
        [numbers] = values.values()
        return [numbers, graph.cast(graph.op("IsNaN", numbers))] if missing else [numbers]
