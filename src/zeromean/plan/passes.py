"""Derives the passes of a run from its plan. The runner is a loop over them, and `check` prints them."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from zeromean.core.stage import Geometry, RowStage
from zeromean.plan.planner import Plan
from zeromean.routing.pipeline import Pipeline
from zeromean.routing.shuffle import Shuffle
from zeromean.routing.split import Split

Kind: TypeAlias = Literal[
    "fingerprint", "read", "decode", "choose", "split", "fit", "reshape", "compare", "shuffle", "write"
]


class Pass(NamedTuple):
    """One trip over the rows. The file of run/ that is named for `kind` carries it out."""

    kind: Kind
    #: The stage that `choose` runs, or the one before which `fit` and `reshape` stop.
    stage_index: int = 0


def applying_passes(pipeline: Pipeline, plan: Plan, has_files: bool) -> list[Pass]:
    """`apply` learns nothing and keeps every row, in order."""
    passes = [Pass("read"), Pass("decode"), Pass("compare")] if has_files else [Pass("read"), Pass("compare")]
    if _late_geometry(plan):
        passes.append(Pass("reshape", len(pipeline.entries)))
    return [*passes, Pass("write")]


def building_passes(pipeline: Pipeline, plan: Plan, has_files: bool) -> list[Pass]:
    """`fingerprint` comes as soon as all inputs are known, since a build that is up to date ends there."""
    reading = [Pass("read"), *(Pass("choose", index) for index in sorted(plan.before_decoding))]
    passes = [*reading, Pass("fingerprint"), Pass("decode")] if has_files else [Pass("fingerprint"), *reading]
    passes += _in_stage_order(pipeline, plan)
    if pipeline.find(Shuffle) is not None:
        passes.append(Pass("shuffle"))
    return [*passes, Pass("write")]


def _in_stage_order(pipeline: Pipeline, plan: Plan) -> Iterator[Pass]:
    """A row stage acts where it stands: the fits before it see the rows that it drops, and those after it do not."""
    pending_split = [index for index, entry in enumerate(pipeline.entries) if isinstance(entry.stage, Split)]
    choosers = [step.stage_index for step in plan.steps if isinstance(step.stage, RowStage)]
    end, start = len(pipeline.entries), 0
    for stop in (*(index for index in choosers if index not in plan.before_decoding), end):
        reshapes = any(start < index < stop for index in _late_geometry(plan))
        learns = any(step.sweep and 0 < step.stage_index < stop for step in plan.steps)
        # There is always a last fit: a stage whose columns are still unknown has no step yet, but may learn.
        fits = learns or reshapes or stop == end
        # Everything is learned from train, wherever `split` stands.
        if pending_split and (fits or pending_split[0] < stop):
            pending_split.clear()
            yield Pass("split")
        if fits:
            yield Pass("fit", stop)
        if reshapes:
            yield Pass("reshape", stop)
        if stop < end:
            yield Pass("choose", stop)
        start = stop


def _late_geometry(plan: Plan) -> list[int]:
    """The indices of the geometry stages that cannot run while decoding."""
    return [step.stage_index for step in plan.steps if isinstance(step.stage, Geometry)]
