"""Runs steps on a batch. Building, applying and serving all come through here."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

from zeromean.core.batch import Batch
from zeromean.core.errors import BadInput, ZeromeanError
from zeromean.core.picture import from_batch, to_batch
from zeromean.core.stage import ImageStage, TableStage, ValueStage, through
from zeromean.plan.output import Output
from zeromean.plan.step import Step
from zeromean.plan.values import Values

Observer = Callable[[Step, Batch], None]


class Program:
    """`observe` is shown the batch at each step that is not yet fitted. It is safe to share between threads."""

    def __init__(self, steps: Sequence[Step], output: Output | None = None, observe: Observer | None = None) -> None:
        actions: list[Callable[[Batch], Batch]] = []
        written, read_later = set[str](), set[str]()
        for run in reversed(_runs(steps)):
            first = run[0]
            if first.fitted is None:
                assert observe is not None
                actions.append(partial(_observed, observe, first))
            elif isinstance(first.stage, ValueStage):
                # The last steps on a column give the written type themselves, so that a lookup table holds it.
                is_last = read_later.isdisjoint(first.names) and all(each.scaled for each in run[-1].outputs.values())
                written.update(first.names if is_last else ())
                actions.append(Values.of(run, output if is_last else None))
            else:
                actions.append(partial(_table if isinstance(first.stage, TableStage) else _images, first))
            read_later.update(first.names)
        self._actions, self._output, self._written = actions[::-1], output, frozenset(written)

    def __call__(self, batch: Batch) -> Batch:
        batch = Batch(dict(batch.columns), dict(batch.valid))  # the actions change this copy in place
        for action in self._actions:
            batch = action(batch)
        return self._output(batch, self._written) if self._output else batch


def _runs(steps: Sequence[Step]) -> list[list[Step]]:
    """The steps that have work to do. Neighbouring value steps on the same columns share a run."""

    def shared(step: Step) -> object:
        return step.names if isinstance(step.stage, ValueStage) and step.fitted is not None else id(step)

    working = (step for step in steps if step.fitted is None or not step.measures)
    return [list(run) for _, run in groupby(working, shared)]


def _observed(observe: Observer, step: Step, batch: Batch) -> Batch:
    observe(step, batch)
    return batch


def _table(step: Step, batch: Batch) -> Batch:
    result = step.apply(batch.only(step.names))
    for name in step.names:
        del batch.columns[name]
        batch.valid.pop(name, None)
    batch.columns.update(result.columns)
    batch.valid.update(result.valid)
    return batch


def _images(step: Step, batch: Batch) -> Batch:
    assert isinstance(step.stage, ImageStage)
    made = []
    for row, picture in enumerate(from_batch(batch)):
        try:
            made += [(row, each) for each in through([step.stage], [picture])]
        except BadInput as error:
            name = batch.columns["id"][row] if "id" in batch.columns else "the image"
            raise ZeromeanError(f"{step.place}: {name} {error}") from None
    others = {name: cells for name, cells in batch.columns.items() if name not in ("image", "mask", "place", "id")}
    batches = []
    for _, alike in groupby(made, lambda pair: pair[1].form):
        rows, pictures = zip(*alike, strict=True)
        batches.append(to_batch(pictures, {name: cells[list(rows)] for name, cells in others.items()}))
    if len(batches) != 1:
        raise ZeromeanError(f"{step.place}: gives images of several sizes, or none. Move it before the value stages.")
    return batches[0]
