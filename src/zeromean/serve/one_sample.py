"""`Transform.apply` for one row that has images, masks, signals or volumes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zeromean.core.batch import PLACE, Batch
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column
from zeromean.formats import to_numpy
from zeromean.plan.output import Output
from zeromean.plan.planner import Plan
from zeromean.plan.program import Program
from zeromean.plan.step import without
from zeromean.routing.pipeline import Pipeline
from zeromean.serve.row_reader import RowReader, first_row, missing_columns
from zeromean.serve.sample_reader import SampleReader


class OneSample:
    def __init__(self, pipeline: Pipeline, plan: Plan, rows: RowReader) -> None:
        self._write, self._plan, self._rows = pipeline.write, plan, rows
        self._samples = SampleReader(pipeline.load, plan)
        #: The column of an image that is given alone.
        self.first_column = next(iter(self._samples.dense))
        #: By the columns that a row lacks, the program for the rest.
        self._programs: dict[frozenset[str], Program] = {}

    def __call__(self, row: Mapping[str, Any], mask: Any, is_row: bool) -> dict[str, Any]:
        """Unless `is_row`, the caller gave an image alone, and the table columns beside it are not asked for."""
        if isinstance(mask, Mapping):
            remedy = (
                f"Give the image and the other columns as one dict: `apply({{{self.first_column!r}: image, **row}})`."
            )
            raise ZeromeanError("the second argument of `apply` is a mask.", remedy)
        if mask is not None:
            row = {**row, self._mask_column(): mask}
        tensors = self._tensors(row) if is_row else row
        self._check_complete(tensors)
        batch = self._samples.batch(tensors)
        if is_row:
            values, lacking = self._rows.matched(row)
            cells = self._rows.cells(values, self._rows.read)
            batch.columns.update(cells.take(np.zeros(len(batch), np.intp)).columns)  # repeated for each tile

        result = self._program_for(batch)(batch)
        arrays = self._arrays(result, tensors)
        others = {}
        if is_row:
            computed = first_row(result.only(result.columns.keys() - arrays.keys()))
            others = self._rows.completed(computed, values, lacking)
        if len(result) == 1 and not self._plan.tiles:
            return others | {name: cells[0] for name, cells in arrays.items()}
        return others | arrays | {"place": np.array(result.columns[PLACE].to_pylist())}

    def _mask_column(self) -> str:
        for name, column in self._samples.dense.items():
            if column.kind == "labels":
                return name
        raise ZeromeanError("this transform was fitted without masks.", "Leave `mask` out.")

    def _tensors(self, row: Mapping[str, Any]) -> dict[str, Any]:
        return {name: row[name] for name in (*self._samples.dense, *self._samples.ragged) if row.get(name) is not None}

    def _check_complete(self, tensors: Mapping[str, Any]) -> None:
        needed = (name for name, column in self._samples.dense.items() if column.role != "target")
        if absent := [name for name in needed if name not in tensors]:
            raise missing_columns(absent, "Give `apply` a dict with each image.")

    def _arrays(self, result: Batch, given: Mapping[str, Any]) -> dict[str, Any]:
        """The result's dense and ragged columns, as arrays that the caller may change."""
        written = self._plan.written
        dense = [name for name in result.columns if name in written and written[name].is_dense]
        arrays = {name: np.require(result.columns[name], requirements=["C", "W"]) for name in dense}
        ragged = [name for name in self._samples.ragged if name in given]
        return arrays | {name: to_numpy.objects(result.columns[name], written[name]) for name in ragged}

    def _program_for(self, batch: Batch) -> Program:
        absent = frozenset(self._plan.loaded.keys() - batch.columns.keys())
        if absent not in self._programs:
            steps, lacking = without(self._plan.steps, absent)
            written = {name: column for name, column in self._plan.written.items() if name not in lacking}
            # The places of tiles are kept, as a column of the result.
            self._programs[absent] = Program(steps, Output(self._write, written | {PLACE: Column(kind="text")}))
        return self._programs[absent]
