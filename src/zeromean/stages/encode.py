import json
from collections import Counter
from difflib import get_close_matches
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, field

from zeromean.core.batch import Array, Batch, Cells, Flags
from zeromean.core.errors import BadValues, listed
from zeromean.core.graph import Graph, text_constant
from zeromean.core.schema import Column, Schema
from zeromean.core.stage import ColumnStage, Coverage, Params, TableStage, about
from zeromean.stages._target_encoding import TargetEncoding
from zeromean.summaries import Vocabulary, vocabulary

_REMEDY = "Raise `max-categories`, choose `columns`, or `drop` it in load."


def _is_scalar(column: Column) -> bool:
    """Not a tensor, nor one of Arrow's list<...> and struct<...>, nor bytes."""
    return not (column.shape or "<" in column.dtype or "binary" in column.dtype)


class Encode(TableStage, frozen=True):
    """Turn categories into numbers, by the sorted values of train. A text target becomes class numbers."""

    as_: Annotated[
        Literal["one-hot", "ordinal", "target"],
        about(
            "Columns named `NAME=value`, one number, or the mean of the target. Unseen: zeros, -1, the overall mean."
        ),
    ] = field(default="one-hot", name="as")
    smooth: Annotated[float, Meta(ge=0), about("target: the weight of the overall mean, in rows.")] = 10.0
    folds: Annotated[int, Meta(ge=2, le=100), about("target: train rows are encoded by the other folds.")] = 5
    max_categories: Annotated[int, Meta(ge=1, le=200_000), about("A feature with more is an error.")] = 100
    same_as: Annotated[dict[str, str] | None, about("Other spellings, each mapped to the value that it means.")] = None

    def parts(self, schema: Schema) -> tuple[ColumnStage, ...]:
        if self.as_ == "target":
            return (TargetEncoding.of(schema, self.smooth, self.folds),)
        return self, _EncodeTarget(columns=self.columns, as_="ordinal", max_categories=200_000, same_as=self.same_as)

    def accepts(self, column: Column) -> bool:
        return _is_scalar(column) and not column.scaled and column.role != "target"

    def by_default(self, column: Column) -> bool:
        return column.kind == "text" and column.role not in ("id", "key")

    def needs(self, column: Column) -> type[Vocabulary]:
        return Vocabulary

    def fit(self, summary: Vocabulary) -> Params:
        counts = Counter[str]()
        for text, count in summary.counts(_REMEDY).items():
            counts[(self.same_as or {}).get(text, text)] += count
        categories = vocabulary.in_order(counts)
        if len(categories) > self.max_categories:
            raise BadValues(0, f"has {len(categories):,} categories, more than {self.max_categories}. {_REMEDY}")
        if not categories:
            raise BadValues(0, "has no value in train. `drop` it in load, or choose `columns`.")
        return {"categories": categories, "counts": [counts[category] for category in categories]}

    def outputs(self, columns: Schema, fitted: Params | None) -> Schema:
        [(name, column)] = columns.items()
        categories = tuple(fitted["categories"]) if fitted else ()
        if self.as_ == "one-hot":
            flag = Column(kind="number", role="category", range=(0.0, 1.0), scaled=True, gaps=column.gaps)
            return {f"{name}={category}": flag for category in categories}
        role: Literal["target", "category"] = "target" if column.role == "target" else "category"
        return {name: Column(kind="number", dtype="int64", role=role, gaps=column.gaps, names=categories)}

    def codes(self, cells: Cells, categories: list[str]) -> tuple[Array, Flags | None]:
        """Each cell's place among the categories or -1, and which cells hold a value."""
        import pyarrow.compute as pc

        from zeromean.core import arrow

        texts, known = arrow.text(cells), vocabulary.codes(categories, self.same_as)
        places, found = arrow.numbers(pc.index_in(texts, arrow.strings(list(known))))
        meanings = np.array([*known.values(), -1])
        return meanings[places if found is None else np.where(found, places, -1)], arrow.validity(texts)

    def apply(self, batch: Batch, categories: list[str]) -> Batch:
        [(name, cells)] = batch.columns.items()
        codes, valid = self.codes(cells, categories)
        if self.as_ == "ordinal":
            return Batch({name: codes}, {} if valid is None else {name: valid})
        flags = (np.arange(len(categories))[:, None] == codes).astype(np.float32)
        if valid is not None:
            flags[:, ~valid] = np.nan
        return Batch({f"{name}={category}": row for category, row in zip(categories, flags, strict=True)})

    def invert(self, batch: Batch, columns: Schema, categories: list[str]) -> dict[str, Cells]:
        from zeromean.core import arrow

        [(name, column)] = columns.items()
        values = batch.floats(list(batch.columns))
        if self.as_ == "ordinal":
            codes, known = values[:, 0].round(), (values[:, 0] > -0.5) & (values[:, 0] < len(categories) - 0.5)
        elif values.shape[1] == len(categories):
            codes, known = values.argmax(1), values.max(1) > 0
        else:
            raise BadValues(0, "cannot be decoded from some of its one-hot columns. Give all of them.")
        texts = arrow.strings(categories).take(arrow.from_numpy(np.where(known, codes, 0).astype(np.int64), known))
        return {name: texts.cast(column.dtype) if column.kind == "number" else texts}

    def invertible(self) -> bool:
        return self.as_ != "target"

    def coverage(self, fitted: Params) -> Coverage:
        return Coverage(list(vocabulary.codes(fitted["categories"], self.same_as)), sum(fitted["counts"]))

    def onnx(self, graph: Graph, values: dict[str, str], columns: Schema, categories: list[str]) -> list[str]:
        [(name, cells)] = values.items()
        codes, is_number = vocabulary.codes(categories, self.same_as), columns[name].kind == "number"
        missing = graph.op("IsNaN", cells) if is_number else graph.op("Equal", cells, text_constant(""))
        spellings = np.array(list(codes), float if is_number else object)
        matches = graph.cast(graph.op("Equal", graph.op("Unsqueeze", cells, [1]), spellings))
        code = graph.op("Sub", graph.op("MatMul", matches, np.add(list(codes.values()), 1.0)), 1.0)
        results = [code]
        if self.as_ == "one-hot":
            results = [graph.cast(graph.op("Equal", code, float(number))) for number in range(len(categories))]
        return results if "" in codes else [graph.op("Where", missing, np.nan, result) for result in results]


class _EncodeTarget(Encode, frozen=True):
    def accepts(self, column: Column) -> bool:
        return _is_scalar(column) and not column.scaled and column.role == "target"

    def apply(self, batch: Batch, categories: list[str]) -> Batch:
        from zeromean.core import arrow

        result = super().apply(batch, categories)
        [(name, codes)] = result.columns.items()
        if (unseen := (codes < 0) & result.valid.get(name, True)).any():
            texts = sorted(arrow.text(batch.columns[name]).filter(arrow.from_numpy(unseen)).unique().to_pylist())
            fact = f"holds {listed(texts)}, but train has only the classes {listed(categories)}."
            near = {text: close[0] for text in texts[:20] if (close := get_close_matches(text, categories, 1))}
            if near:
                raise BadValues(
                    0, f"{fact}\n  If they are the same, add `same-as: {json.dumps(near, ensure_ascii=False)}`."
                )
            raise BadValues(0, f"{fact}\n  Give train every class: `stratify: true` in split does.")
        return result
