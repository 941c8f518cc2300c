"""Fitting: from batches to summaries, and from summaries to parameters."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from zeromean.core.batch import Array, Batch, Cells, Floats
from zeromean.core.errors import BadValues, ZeromeanError
from zeromean.core.stage import ColumnStage, Params, ValueStage
from zeromean.core.summary import Collector, has_trait
from zeromean.plan.program import Program
from zeromean.plan.step import Fits, Step, add_fits
from zeromean.summaries import Histogram, Quantiles

_CACHED_VALUES = 1 << 17


class Learned(NamedTuple):
    """What a step has gathered from some rows."""

    #: One summary of its numbers, or one for each of its text columns.
    summaries: list[Any]
    #: The shape of one row's tensor, which a fit by pixel needs.
    shape: tuple[int, ...]


def _pooled(step: Step, values: Array) -> Array:
    """Reshapes values to two axes, with one column for each parameter that the stage fits."""
    if step.pooling == "all":
        return values.reshape(-1, 1)
    return values.reshape(-1, values[0].size if step.pooling == "pixel" else values.shape[-1])


def summarize(steps: Sequence[Step], batches: Iterable[Batch], weights: Array | None = None) -> list[Learned]:
    """Runs the steps over the batches, and returns what each unfitted step has gathered, in their order."""
    wanted: dict[int, Any] = {id(step): step.collector for step in steps if step.fitted is None}
    learned: dict[int, Learned] = {}
    bulky = [key for key, kind in wanted.items() if has_trait(kind, "bulky") and not isinstance(kind, Collector)]
    held: dict[int, list[Floats]] = {key: [] for key in bulky if weights is None}
    # Steps that want the same summary of the same cells share it. Holding the cells keeps their ids unique.
    shared: dict[object, tuple[list[Any], list[Cells]]] = {}

    def observe(step: Step, batch: Batch) -> None:
        kind, cells = wanted[id(step)], [batch.columns[name] for name in step.needed_to_fit]
        shape = getattr(cells[0], "shape", ())[1:]
        if id(step) in held:  # one large sort beats many merges
            held[id(step)].append(_pooled(step, batch.floats(step.names)))
            learned[id(step)] = Learned([], shape)
            return
        key = (kind, step.pooling, *map(id, cells))
        if key not in shared:
            shared[key] = _summaries(step, kind, batch, weights), cells
        found = Learned(shared[key][0], shape)
        learned[id(step)] = merged(step, learned[id(step)], found) if id(step) in learned else found

    program = Program(steps, observe=observe, on_train=True)
    for batch in batches:
        program(batch)
        shared.clear()
    for key, blocks in held.items():
        summary = wanted[key].of(np.concatenate([block.T for block in blocks], 1).T)  # each column is contiguous
        learned[key] = Learned([summary], learned[key].shape)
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


def summarize_histogram(steps: Sequence[Step], histogram: Histogram) -> list[Learned]:
    """Like `summarize`, from a histogram of the input. The steps run once on each possible pixel value."""
    return summarize(steps, [Batch({steps[0].names[0]: histogram.values()[None, None]})], histogram.counts)


def merged(step: Step, first: Learned, second: Learned) -> Learned:
    if first.shape != second.shape and step.pooling == "pixel":
        raise ZeromeanError("`per: pixel` needs images of one size.", "Put `resize` before it.", place=step.place)
    pairs = zip(first.summaries, second.summaries, strict=True)
    return Learned([one.merge(other) for one, other in pairs], first.shape)


def fitted(steps: Sequence[Step], summaries: Sequence[Learned], followers: Sequence[Step] = ()) -> Fits:
    """The parameters of each step from its summary, and of the `followers` from the last step's quantiles."""
    fits: Fits = {}
    for step, learned in zip(steps, summaries, strict=True):
        add_fits(fits, {step.stage_index: _parameters(step, learned)})
    for before, follower in pairwise([*steps[-1:], *followers]):
        learned = _passed_through(before, fits, learned)
        add_fits(fits, {follower.stage_index: _parameters(follower, learned)})
    return fits


def fitted_in_turn(chain: Sequence[Step], values: Floats) -> Fits:
    """Fits a `Plan.chain` that starts with quantiles on all of its input, which is (rows, columns)."""
    columns = Batch(dict(zip(chain[0].names, values.T, strict=True)))
    rows = max(_CACHED_VALUES // values.shape[1], 4096)
    slabs = [columns.take(slice(start, start + rows)) for start in range(0, len(columns), rows)]
    fits: Fits = {}
    done: list[Step] = []
    for number, step in enumerate(chain):
        if step.fitted is None and not step.shares_quantiles:
            summaries = summarize([*done, step], slabs) if done else [Learned([Quantiles.of(values)], ())]
            add_fits(fits, fitted([step], summaries, followers_among(chain[number + 1 :])))
        done.append(step if step.fitted is not None else replace(step, fitted=step.saved_fit(fits)))
    return fits


def followers_among(later: Sequence[Step]) -> list[Step]:
    """Those at the start that are fitted from the quantiles of the step before them."""
    return list(takewhile(lambda step: step.shares_quantiles, later))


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
    """Maps the quantiles of a fitted step's input to those of its output."""
    stage = step.stage
    assert isinstance(stage, ValueStage)
    fitted = step.saved_fit(fits) or {}

    def applied(channel: int, values: Floats) -> Floats:
        return stage.apply(values[:, None], **{key: value[..., [channel]] for key, value in fitted.items()})[:, 0]

    return Learned([learned.summaries[0].mapped(applied)], learned.shape)
