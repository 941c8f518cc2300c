"""Opens a pipeline's input, and checks the pipeline against its first rows."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Schema
from zeromean.core.source import Conform, Context, Engine, Source
from zeromean.plan.planner import Plan, plan
from zeromean.plan.step import Fits
from zeromean.readers import open_source
from zeromean.record.params import ParamsFile
from zeromean.routing.pipeline import Pipeline
from zeromean.run import workspace
from zeromean.run.chunks import Rows
from zeromean.run.divider import Divider
from zeromean.system import storage


@dataclass(frozen=True)
class SavedFit:
    """An earlier fit, which a build keeps."""

    params: ParamsFile
    fits: Fits
    #: For `apply`: all input is one split, with no folder. It is shown the rows before they are written.
    inspect: Callable[[Sequence[Rows], Conform], None] | None = None


def planned(pipeline: Pipeline, schema: Schema, saved: SavedFit | None, profiled: bool = False) -> Plan:
    return plan(pipeline, schema, saved.fits if saved else None, profiled and not saved)


def open_input(pipeline: Pipeline, engine: Engine, scratch: str, saved: SavedFit | None = None) -> tuple[Source, Plan]:
    target = storage.resolve(pipeline.base, pipeline.write.path)
    for path in pipeline.load.paths:
        if (storage.resolve(pipeline.base, path) + "/").startswith((f"{target}/", target + os.sep)):
            raise ZeromeanError(
                f"{pipeline.entries[-1]}: the input lies in {storage.shown(target)}. Write somewhere else."
            )
    excluded = (target, *filter(None, [workspace.work_folder(pipeline)]))
    context = Context(pipeline.base, scratch, engine, excluded, pipeline.geometry)
    if saved:
        required = frozenset(planned(pipeline, saved.params.loaded, saved).reads())
        found, one_split = saved.params.stages[0].found, saved.inspect is not None
        context = replace(context, expected=saved.params.loaded, required=required, found=found, one_split=one_split)
    try:
        source = open_source(pipeline.load, context)
    except ZeromeanError as error:  # a source knows the options, but not their line
        raise ZeromeanError(re.sub("(?m)^load:", lambda _: f"{pipeline.entries[0]}:", str(error))) from None
    first = planned(pipeline, saved.params.loaded if saved else source.schema, saved, profiled=True)
    Divider.of(pipeline, first.loaded)  # for its checks
    return source, first
