"""From batches to summaries, and from summaries to parameters."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from zeromean.core.batch import Array, Batch, Cells, Floats
from zeromean.core.errors import BadValues, ZeromeanError
from zeromean.core.stage import ColumnStage, Params, ValueStage
from zeromean.core.summary import Collector, has_trait
from zeromean.plan.program import Program
from zeromean.plan.step import Fits, Step, add_fits
from zeromean.summaries import Histogram

#: One summary for a step's numbers, or one for each of its columns as text. And the shape of one image.
Learned = tuple[list[Any], tuple[int, ...]]


def _pooled(step: Step, values: Array) -> Array:
    """(values, channels), where a channel is what the stage wants one entry for."""
    pooling = step.pooling
    return values.reshape(-1, 1 if pooling == "all" else values[0].size if pooling == "pixel" else values.shape[-1])


def summarize(steps: Sequence[Step], batches: Iterable[Batch], weights: Array | None = None) -> list[Learned]:
    """The summaries that the unfitted ones among the steps need, in their order."""
    wanted: dict[int, Any] = {id(step): step.collector for step in steps if step.fitted is None}
    learned: dict[int, Learned] = {}
    bulky = [key for key, kind in wanted.items() if has_trait(kind, "bulky") and not isinstance(kind, Collector)]
    held: dict[int, list[Floats]] = {key: [] for key in bulky if weights is None}
    # Steps that want the same of the very same cells share it. The cells are kept so that their ids stay theirs.
    shared: dict[object, tuple[list[Any], list[Cells]]] = {}

    def observe(step: Step, batch: Batch) -> None:
        kind, cells = wanted[id(step)], [batch.columns[name] for name in step.needed_to_fit]
        shape = getattr(cells[0], "shape", ())[1:]
        if id(step) in held:  # one large sort beats many merges
            held[id(step)].append(_pooled(step, batch.floats(step.names)))
            learned[id(step)] = [], shape
            return
        if (key := (kind, step.pooling, *map(id, cells))) not in shared:
            shared[key] = _summaries(step, kind, batch, weights), cells
        found = shared[key][0], shape
        learned[id(step)] = merged(step, learned[id(step)], found) if id(step) in learned else found

    program = Program(steps, observe=observe, on_train=True)
    for batch in batches:
        program(batch)
        shared.clear()
    for key, blocks in held.items():
        learned[key] = [wanted[key].of(np.concatenate([block.T for block in blocks], 1).T)], learned[key][1]
    return [learned[key] for key in wanted]


def _summaries(step: Step, kind: Any, batch: Batch, weights: Array | None) -> list[Any]:
    if isinstance(kind, Collector):
        with step.blamed():
            return [kind.collect(batch, step.names)]
    if has_trait(kind, "of_text"):
        from zeromean.core import arrow

        return [kind.of(arrow.text(batch.columns[name], batch.valid.get(name))) for name in step.names]
    values = _pooled(step, batch.floats(step.names))
    return [kind.of(values) if weights is None else kind.of(values, _pooled(step, weights))]


def summarize_levels(steps: Sequence[Step], histogram: Histogram) -> list[Learned]:
    """The same from the histogram of the input: the steps run on each level once."""
    return summarize(steps, [Batch({steps[0].names[0]: histogram.values()[None, None]})], histogram.counts)


def merged(step: Step, first: Learned, second: Learned) -> Learned:
    if first[1] != second[1] and step.pooling == "pixel":
        raise ZeromeanError("`per: pixel` needs images of one size.", "Put `resize` before it.", place=step.place)
    return [one.merge(other) for one, other in zip(first[0], second[0], strict=True)], first[1]


def fitted(steps: Sequence[Step], summaries: Sequence[Learned], followers: Sequence[Step] = ()) -> Fits:
    """The parameters of each step from its summary, and of the `followers` from the last step's quantiles."""
    fits: Fits = {}
    for step, learned in zip(steps, summaries, strict=True):
        add_fits(fits, {step.at: _parameters(step, learned)})
    for before, follower in pairwise([*steps[-1:], *followers]):
        learned = _passed_through(before, fits, learned)
        add_fits(fits, {follower.at: _parameters(follower, learned)})
    return fits


def _parameters(step: Step, learned: Learned) -> dict[str, dict[str, Any]]:
    stage, (summaries, shape) = step.stage, learned
    assert isinstance(stage, ColumnStage)
    owners = [step.narrowed([name]) for name in step.names] if len(summaries) > 1 else [step]
    result: dict[str, dict[str, Any]] = {}
    for owner, summary in zip(owners, summaries, strict=True):
        try:
            with np.errstate(over="ignore"):
                params = stage.fit(summary)
            if isinstance(stage, ValueStage) and not stage.measures:
                _check_not_infinite(params)
        except BadValues as error:
            raise owner.blame(error) from None
        if missing := set(step.required(stage.parameters())) - set(params):
            fact = f"its `apply` takes {sorted(missing)}, which its `fit` does not return."
            raise ZeromeanError(fact, place=step.place)
        if stage.pooling() == "pixel":
            params = {key: np.reshape(value, shape) for key, value in params.items()}
        result |= owner.recorded(params)
    return result


def _check_not_infinite(params: Params) -> None:
    for name, value in params.items():
        values = np.atleast_1d(value)
        if values.dtype.kind == "f" and np.isinf(values).any():
            channel = int(np.argwhere(np.isinf(values))[0, -1])
            raise BadValues(channel, f"has values so large that its {name} is infinite.", "Change its unit.")


def _passed_through(step: Step, fits: Fits, learned: Learned) -> Learned:
    """The quantiles of what a fitted step gives, from those of what it takes."""
    stage = step.stage
    assert isinstance(stage, ValueStage)
    fitted = step.saved_fit(fits) or {}

    def applied(channel: int, values: Floats) -> Floats:
        return stage.apply(values[:, None], **{key: value[..., [channel]] for key, value in fitted.items()})[:, 0]

    return [learned[0][0].mapped(applied)], learned[1]
