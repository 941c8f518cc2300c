"""`zeromean.build`, and the parts of it that the command line shares."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from zeromean.core.errors import ZeromeanError, plugin_faults
from zeromean.engines import Progress, Runner, silent
from zeromean.engines.local import LocalEngine
from zeromean.pipeline.reader import PipelineLike, read_pipeline
from zeromean.record.journal import locate_build
from zeromean.record.params import ParamsFile
from zeromean.routing.pipeline import Pipeline
from zeromean.run import build as building
from zeromean.run.job import SavedFit
from zeromean.run.result import Build
from zeromean.system import storage
from zeromean.system.local import NotAFile


def build(
    pipeline: PipelineLike = "pipeline.yaml",
    *,
    workers: int | None = None,
    scheduler: Any = None,
    settings: Sequence[str] = (),
    progress: Progress = silent,
) -> Build:
    """Runs a pipeline: reads the data, fits on the train split, and writes every split.

    A build that is up to date is left as it is.

    Args:
        pipeline: The path of a YAML file, or the same data as a dict or a list of stages. In Python, `load.path` may
            also be a pandas, Polars or Arrow table, or a NumPy array.
        workers: The most cores to use. By default all.
        scheduler: A Dask `Client` or a scheduler's address, to run on a cluster.
        settings: Overrides as for `--set`, such as `["normalize.method=min-max"]`.
        progress: Called with the name of each pass and its number of tasks. It returns a context manager, which
            yields a function that is called once for each finished task.

    Returns:
        A `Build`, with the fitted parameters and the paths of the files.

    Raises:
        ZeromeanError: The pipeline or the data has a mistake.

    >>> import pandas as pd, zeromean
    >>> homes = pd.DataFrame({"area": [50.0, 150.0]})
    >>> built = zeromean.build([{"load": {"path": homes}}, "fit-stats", "normalize", {"write": {"path": "homes"}}])
    >>> built.rows, built.fitted["fit-stats"]["area"]["mean"]
    ({'train': 2}, 100.0)
    """
    checked = read_pipeline(pipeline, settings)
    with engine_for(workers, scheduler, progress) as engine:
        return building.build(checked, engine, saved_fit(checked))


def saved_fit(pipeline: Pipeline) -> SavedFit | None:
    """The earlier fit that the pipeline's top-level key `params` names, if it has one."""
    if pipeline.params is None:
        return None
    from zeromean.record.restore import kept_fits

    location = locate_build(pipeline.params, pipeline.base)
    params = ParamsFile.read(location)
    return SavedFit(params, kept_fits(pipeline, params, location))


@contextmanager
def engine_for(workers: int | None, scheduler: Any, progress: Progress, owns_process: bool = False) -> Iterator[Runner]:
    """An engine for one run. Within it, errors of the disk, the memory or a plug-in become a ZeromeanError."""
    try:
        runner: AbstractContextManager[Runner]
        if scheduler is None:
            runner = LocalEngine(workers, progress, owns_process)
        else:
            from zeromean.engines.cluster import ClusterEngine

            runner = ClusterEngine(scheduler, progress)
        with plugin_faults(), runner as engine:
            yield engine
    except OSError as error:
        place = storage.shown(str(error.filename)) if error.filename else ""
        if isinstance(error, NotAFile):
            remedy = "Save its content as a file."
        else:
            remedy = "Check the disk's space and permissions, and run again."
        raise ZeromeanError(storage.redacted(f"{error.strerror or error}."), remedy, place=place) from error
    except MemoryError as error:
        raise ZeromeanError("there is not enough memory.", "Try fewer --workers.") from error


def build_path(pipeline: PipelineLike) -> str:
    """Where a pipeline writes."""
    checked = read_pipeline(pipeline)
    return storage.resolve(checked.base, checked.write.path)
