"""Runs steps on a batch. Building, applying and serving all come through here."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from zeromean.core.batch import KEYS, PLACE, Batch
from zeromean.core.errors import BadInput, ZeromeanError, listed
from zeromean.core.schema import Schema
from zeromean.core.stage import Geometry, RowStage, TableStage, ValueStage
from zeromean.geometry.chain import Chain
from zeromean.geometry.sample import Sample, from_batch, to_batch
from zeromean.plan.output import Output
from zeromean.plan.step import Step
from zeromean.plan.values import TensorValues, Values

Observer = Callable[[Step, Batch], None]


class Program:
    """The work of some steps, as a function of a batch. It is safe to share between threads.

    Args:
        steps: The steps to run. Those that choose rows or only measure are skipped.
        output: Gives the result its written form.
        observe: Is called with the batch at each step that is not yet fitted.
        on_train: Whether the rows are those that the steps were fitted on, which cross-fitting must know.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        output: Output | None = None,
        observe: Observer | None = None,
        on_train: bool = False,
    ) -> None:
        actions: list[Callable[[Batch], Batch]] = []
        written, read_later = set[str](), set[str]()
        for run in reversed(_runs(steps)):
            first = run[0]
            if first.fitted is None:
                assert observe is not None
                actions.append(partial(_observed, observe, first))
                read_later.update(first.needed_to_fit)
            elif isinstance(first.stage, ValueStage):
                # The last steps on a column give the written type themselves, so that a lookup table holds it.
                is_scaled = all(column.scaled for column in run[-1].outputs.values())
                is_last = read_later.isdisjoint(first.names) and is_scaled
                if is_last:
                    written.update(first.names)
                kind = TensorValues if first.column.shape else Values
                actions.append(kind(run, output if is_last else None))
            elif isinstance(first.stage, TableStage):
                given = [name for name in first.needed if on_train or name not in KEYS]
                actions.append(partial(_apply_table_step, first, given))
            else:
                actions.append(partial(_apply_geometry_step, first, Chain([first])))
            read_later.update(name for step in run for name in step.needed)
        self._actions, self._output, self._written = actions[::-1], output, frozenset(written)

    def __call__(self, batch: Batch) -> Batch:
        batch = Batch(dict(batch.columns), dict(batch.valid))  # the actions change this copy in place
        for action in self._actions:
            batch = action(batch)
        return self._output(batch, self._written) if self._output else batch


def _runs(steps: Sequence[Step]) -> list[list[Step]]:
    """The steps that have work to do. Neighbouring value steps on the same columns share a run."""

    def run_key(step: Step) -> object:
        return step.names if isinstance(step.stage, ValueStage) and step.fitted is not None else id(step)

    working = (
        step
        for step in steps
        if step.fitted is None or not (step.measures or step.drops or isinstance(step.stage, RowStage))
    )
    return [list(run) for _, run in groupby(working, run_key)]


def _observed(observe: Observer, step: Step, batch: Batch) -> Batch:
    observe(step, batch)
    return batch


def _apply_table_step(step: Step, given: list[str], batch: Batch) -> Batch:
    result = step.apply(batch.only(given))
    _check_result(step, result, len(batch))
    for name in step.names:
        del batch.columns[name]
        batch.valid.pop(name, None)
    batch.columns.update(result.columns)
    batch.valid.update(result.valid)
    return batch


def _check_result(step: Step, result: Batch, rows: int) -> None:
    """A part would be corrupt if a stage gave other columns or rows than it declared."""
    if not isinstance(result, Batch) or result.columns.keys() != step.outputs.keys():
        given = listed(result.columns) if isinstance(result, Batch) else type(result).__name__
        fact = f"its `apply` gives {given}, but its `outputs` declares {listed(step.outputs)}."
        raise ZeromeanError(fact, "Return a Batch of those columns.", place=step.place)
    for name, cells in result.columns.items():
        if len(cells) != rows:
            fact = f"gives {len(cells):,} rows of {name!r} for {rows:,}."
            raise ZeromeanError(fact, "Keep every row. To leave some out, write a RowStage.", place=step.place)
        shape, declared = getattr(cells, "shape", (rows,))[1:], step.outputs[name].shape
        if shape != declared and not step.outputs[name].is_ragged and not _matches(shape, declared):
            fact = f"gives rows of {name!r} the shape {shape}, but its `outputs` declares {declared}."
            raise ZeromeanError(fact, place=step.place)


def _matches(shape: tuple[int, ...], declared: tuple[int | None, ...]) -> bool:
    return len(shape) == len(declared) and all(want in (None, have) for have, want in zip(shape, declared, strict=True))


def _apply_geometry_step(step: Step, chain: Chain, batch: Batch) -> Batch:
    """The other columns of a row are repeated for each of its tiles."""
    assert isinstance(step.stage, Geometry)
    rows, samples = list[int](), list[Sample]()
    for row, sample in enumerate(from_batch(batch, step.names)):
        try:
            samples += chain(sample)
        except BadInput as error:
            raise ZeromeanError(f"an image {error.fact}", error.remedy, place=step.place) from None
        rows += [row] * (len(samples) - len(rows))
    if len({_shapes(sample, step.inputs) for sample in samples}) != 1:
        fact = "gives images of different sizes, or no image."
        raise ZeromeanError(fact, "Move it before the value stages.", place=step.place)
    moved = to_batch(samples, [name for name, column in step.inputs.items() if column.is_ragged])
    others = batch.only(name for name in batch.columns if name not in (*step.names, PLACE)).take(np.array(rows))
    return Batch(others.columns | moved.columns, others.valid | moved.valid)


def _shapes(sample: Sample, columns: Schema) -> tuple[object, ...]:
    return tuple(values.shape for name, values in sample.values.items() if not columns[name].is_ragged)
