"""`zeromean apply`: a build of new data with a saved fit. It learns nothing and keeps every row, in order."""

from dataclasses import replace

from msgspec import structs

from zeromean.engines import Runner
from zeromean.record import files
from zeromean.record.comparison import Comparison
from zeromean.record.params import ParamsFile
from zeromean.routing.load import DELIMITERS
from zeromean.routing.pipeline import Entry, Pipeline
from zeromean.routing.shuffle import Shuffle
from zeromean.run.build import build
from zeromean.run.job import SavedFit
from zeromean.run.result import Build


def for_new_data(pipeline: Pipeline, source: str, out: str) -> Pipeline:
    """The saved pipeline without the options and the stage that would drop or reorder rows."""
    saved = pipeline.load
    load = structs.replace(
        saved,
        path=source,
        on_error="fail",
        header=None if saved.names else saved.header,
        skip_rows=None,
        skip_last=0 if saved.skip_last == 0 else None,  # 0 keeps a row that looks like totals
        # New data may have another delimiter than train had, where a file shows it by itself.
        delimiter=None if saved.separator in (*DELIMITERS, " ") else saved.delimiter,
        sheet=None,
    )
    # A row stage and `split` stay, though they have no pass: they decide which columns are keys, and how the
    # pictures are decoded.
    between = (entry for entry in pipeline.entries[1:-1] if not isinstance(entry.stage, Shuffle))
    write = structs.replace(pipeline.write, path=out)
    return replace(
        pipeline, entries=(Entry("load", load, "apply"), *between, Entry("write", write, "apply")), cache=False
    )


def apply(params: ParamsFile, pipeline: Pipeline, engine: Runner) -> Build:
    """Builds a pipeline that `for_new_data` returned, and compares the new data with train."""
    result = build(pipeline, engine, kept_fit(params))
    if result.up_to_date and files.DRIFT in result.manifest.outputs:
        return replace(result, comparison=files.read(f"{result.path}/{files.DRIFT}", Comparison))
    return result


def kept_fit(params: ParamsFile) -> SavedFit:
    """The saved fit, with its stages numbered as in `for_new_data`, which leaves out `shuffle`."""
    fitted = [stage.fitted for stage in params.stages if stage.stage != Shuffle.word()]
    return SavedFit(params, dict(enumerate(fitted)), applies=True)
