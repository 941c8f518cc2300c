"""Derives the passes of a run from its plan. The runner is a loop over them, and `check` prints them."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from zeromean.core.stage import Geometry, RowStage
from zeromean.plan.planner import Plan
from zeromean.routing.pipeline import Pipeline
from zeromean.routing.shuffle import Shuffle
from zeromean.routing.split import Split

Kind: TypeAlias = Literal["hash", "read", "decode", "choose", "split", "fit", "reshape", "compare", "shuffle", "write"]


class Pass(NamedTuple):
    """The file of run/ that is named for `kind` carries it out."""

    kind: Kind
    #: An index in the pipeline: the stage that `choose` runs, or the one before which `fit` and `reshape` stop.
    at: int = 0


def applying_passes(pipeline: Pipeline, plan: Plan, has_files: bool) -> list[Pass]:
    """`apply` learns nothing and keeps every row, in order."""
    reshaping = [Pass("reshape", len(pipeline.entries))] if _late_geometry(plan) else []
    return [Pass("read"), *[Pass("decode")] * has_files, Pass("compare"), *reshaping, Pass("write")]


def building_passes(pipeline: Pipeline, plan: Plan, has_files: bool) -> list[Pass]:
    """`hash` stands where all inputs are known, since a build whose inputs have not changed ends there."""
    first = [Pass("choose", at) for at in sorted(plan.before_decoding)]
    passes = [Pass("read"), *first]
    passes = [*passes, Pass("hash"), Pass("decode")] if has_files else [Pass("hash"), *passes]
    passes += _in_stage_order(pipeline, plan)
    return [*passes, *[Pass("shuffle")] * (pipeline.find(Shuffle) is not None), Pass("write")]


def _in_stage_order(pipeline: Pipeline, plan: Plan) -> Iterator[Pass]:
    """A row stage acts where it stands: the fits before it see the rows that it drops, and those after it do not."""
    split = [Pass("split", at) for at, entry in enumerate(pipeline.entries) if isinstance(entry.stage, Split)]
    choosers = [step.at for step in plan.steps if isinstance(step.stage, RowStage)]
    end, start = len(pipeline.entries), 0
    for stop in (*(at for at in choosers if at not in plan.before_decoding), end):
        reshapes = any(start < at < stop for at in _late_geometry(plan))
        # A stage whose columns a fit is yet to make has no step so far, but may well learn.
        learns = any(step.wave and 0 < step.at < stop for step in plan.steps)
        fits = learns or reshapes or stop == end
        # Everything is learned from train, wherever `split` stands.
        if split and (fits or split[0].at < stop):
            yield split.pop()
        if fits:
            yield Pass("fit", stop)
        if reshapes:
            yield Pass("reshape", stop)
        if stop < end:
            yield Pass("choose", stop)
        start = stop


def _late_geometry(plan: Plan) -> list[int]:
    return [step.at for step in plan.steps if isinstance(step.stage, Geometry)]
