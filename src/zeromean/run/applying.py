"""A saved fit on new data: a build that learns nothing and keeps every row, in order."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from zeromean.core.source import Conform
from zeromean.engines import Runner
from zeromean.record.params import ParamsFile
from zeromean.routing.load import DELIMITERS
from zeromean.routing.pipeline import Entry, Pipeline
from zeromean.run import build as building
from zeromean.run import drift
from zeromean.run.chunks import Rows
from zeromean.run.opening import SavedFit
from zeromean.run.result import Build


def for_new_data(pipeline: Pipeline, source: str, out: str) -> Pipeline:
    """The saved pipeline without all that would drop, divide or reorder rows."""
    saved = pipeline.load
    load = structs.replace(
        saved,
        path=source,
        on_error="fail",
        skip_rows=None,
        skip_last=0 if saved.skip_last == 0 else None,  # 0 keeps a row that looks like totals
        # New data may have another delimiter than train had, where a file shows it by itself.
        delimiter=None if saved.separator in (*DELIMITERS, " ") else saved.delimiter,
        sheet=None,
    )
    computing = (entry for _, entry in pipeline.computing)
    entries = (
        Entry("load", load, "apply"),
        *computing,
        Entry("write", structs.replace(pipeline.write, path=out), "apply"),
    )
    return replace(pipeline, entries=entries, cache=False)


def apply(params: ParamsFile, pipeline: Pipeline, engine: Runner) -> tuple[Build, dict[str, drift.Rates]]:
    """`pipeline` comes from `for_new_data`."""
    rates: dict[str, drift.Rates] = {}

    def inspect(pieces: Sequence[Rows], conform: Conform) -> None:
        rates.update(drift.compare(params, pieces, conform, engine))

    fitted = [stage.fitted for stage in params.stages if stage.stage not in ("split", "shuffle")]
    result = building.build(pipeline, engine, SavedFit(params, dict(enumerate(fitted)), inspect))
    absent = {name for name, own in rates.items() if own.missing == 1 and params.loaded[name].role == "target"}
    return result, {name: own for name, own in rates.items() if name not in absent}
