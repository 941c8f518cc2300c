"""Finds a column that marks rows as held out, such as FER2013's `Usage` or fastai's `is_valid`.

A fit stops at such a column, `stats` measures only its train rows, and `init` writes the stages that split by it.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from zeromean.core import arrow
from zeromean.core.batch import Batch
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import Schema
from zeromean.core.stage import RowStage
from zeromean.readers.layouts import yaml_line
from zeromean.readers.layouts.words import marked_splits, split_of_cell
from zeromean.routing.split import Split
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.job import Job

#: A column with more distinct values than this names no splits.
_MOST_VALUES = 16
#: Only a column that names a split in this many first rows is read to its end, unless it has one of the usual names.
_FIRST_ROWS, _USUAL_NAMES = 32, ("split", "subset", "partition")


class HeldOutColumn(NamedTuple):
    name: str
    is_text: bool
    #: The split that each value names, if any.
    splits: dict[str, str | None]

    @classmethod
    def among(cls, schema: Schema, parts: Iterable[dict[str, set[str]]]) -> "HeldOutColumn | None":
        """The first column that marks splits, by the `values_in` some parts of a table."""
        values = defaultdict[str, set[str]](set)
        for part in parts:
            for name in part:
                values[name] |= part[name]
        for name, found in values.items():
            if len(found) <= _MOST_VALUES and (splits := marked_splits(name, sorted(found))):
                return cls(name, schema[name].kind == "text", splits)
        return None

    @property
    def held_out(self) -> list[str]:
        return [value for value, split in self.splits.items() if split != "train"]

    def stages(self) -> dict[str, dict[str, Any]]:
        """`split`, after a `derive` where the values cannot serve as the splits' names."""
        literal = repr if self.is_text else str.capitalize  # Arrow spells a boolean `true`
        names = {value: _split_name(value, split) for value, split in self.splits.items()}
        *choices, (_, last) = names.items()
        expression = "".join(f"{name!r} if `{self.name}` == {literal(value)} else " for value, name in choices) + repr(
            last
        )
        derive = {} if list(names) == list(names.values()) else {"derive": {self.name: expression}}
        return derive | {"split": {"column": self.name}}

    def error(self, place: str, is_frame: bool = False) -> ZeromeanError:
        as_type = f"`types: {{{self.name}: {'text' if self.is_text else 'number'}}}`"
        as_feature = as_type if is_frame else "`path: {train: PATH}`"
        fact = f"column {self.name!r} marks rows as {listed(self.held_out)}, and they would be fitted."
        stages = [f"  - {yaml_line(stage, options)}" for stage, options in self.stages().items()]
        lines = ["To hold them out, add after `load`:", *stages, f"If it is just a feature, give `load` {as_feature}."]
        return ZeromeanError(fact, "\n  ".join(lines), place=place)


def _split_name(value: str, split: str | None) -> str:
    """PublicTest and PrivateTest stay apart."""
    is_spelled_out = split != "train" and split_of_cell("", value) == split
    return re.sub(r"\W+", "-", value.lower()) if is_spelled_out or not split else split


def suspects(schema: Schema, read: Callable[[list[str]], Iterable[Batch]]) -> list[str]:
    """The columns that are worth reading to their end. Only a table with text or a flag has its first batch `read`."""
    names = []
    for name, column in schema.items():
        is_flag = name[:2].lower() == "is" and split_of_cell(name, "1")
        if not column.shape and column.role in ("feature", "key") and (column.kind == "text" or is_flag):
            names.append(name)
    first = next(iter(read(names)), None) if names else None

    def names_a_split(name: str) -> bool:
        cells = first.columns[name][:_FIRST_ROWS].to_pylist() if first and name in first.columns else ()
        return any(split_of_cell(name, str(cell)) for cell in set(cells))

    return [name for name in names if name.lower() in _USUAL_NAMES or names_a_split(name)]


def values_in(names: list[str], batches: Iterable[Batch]) -> dict[str, set[str]]:
    """Each column's distinct values as text, or enough of them to tell that there are too many."""
    values = {name: set[str]() for name in names}
    for batch in batches:
        for name in values.keys() & batch.columns.keys():
            values[name].update(arrow.text(batch.columns[name]).drop_null().unique()[: _MOST_VALUES + 1].to_pylist())
    return values


def check_unused_split_column(job: Job) -> None:
    """A pipeline that divides, names or chooses its train rows has said what it means."""
    pipeline, steps, train = job.pipeline, job.plan.steps, job.splits.get("train", [])
    is_divided = pipeline.find(Split) or isinstance(pipeline.load.path, dict)
    if is_divided or not any(step.learns and step.stage_index for step in steps):
        return
    settled = {name for step in steps if isinstance(step.stage, RowStage) for name in step.reads}
    if pipeline.frames:  # `fit` has no path to name train with
        settled.update(pipeline.load.types or ())
    names = [name for name in suspects(job.plan.loaded, partial(chunks.read, train)) if name not in settled]
    parts = job.engine.map("count", partial(_values_of_rows, names), train) if names else ()
    if column := HeldOutColumn.among(job.plan.loaded, parts):
        raise column.error(str(pipeline.entries[0]), is_frame=bool(pipeline.frames))


def _values_of_rows(names: list[str], rows: Rows) -> dict[str, set[str]]:
    return values_in(names, chunks.read([rows], names))
