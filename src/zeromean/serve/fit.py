"""`zeromean.fit`: fits stages on a table in memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from zeromean.core.errors import ZeromeanError
from zeromean.core.frames import library_of
from zeromean.pipeline.reader import read_pipeline
from zeromean.routing.pipeline import Pipeline
from zeromean.run import in_memory
from zeromean.run.build import params_of
from zeromean.run.job import Job
from zeromean.serve.transform import Transform


def fit(stages: Sequence[Any], table: Any, *, dtype: str = "float32", **load: Any) -> Transform:
    """Fits stages on a table in memory. It learns what a build of the same rows would, and writes no file.

    Args:
        stages: The stages between `load` and `write`. Each is a name, or a dict such as `{"clip": {"to": [0, 1]}}`.
        table: A pandas, Polars or Arrow table, or a NumPy array, whose columns are then x0, x1 and so on.
        dtype: The type of scaled values.
        **load: Options of `load`, such as `target`, `id`, `drop`, `types` and `missing`.

    Returns:
        The fitted `Transform`.

    >>> import numpy as np, zeromean
    >>> transform = zeromean.fit(["impute", "fit-stats", "normalize"], np.array([[1.0], [np.nan], [3.0]]))
    >>> transform.fitted["impute"]
    {'x0': {'fill': 2.0}}
    """
    with in_memory.fitted(pipeline_on(table, stages, dtype, load)) as (job, _):
        return transform_of(job)


def pipeline_on(table: Any, stages: Sequence[Any], dtype: str, load: dict[str, Any]) -> Pipeline:
    """The stages between a `load` of the table and a `write` that is never run."""
    if not isinstance(stages, list | tuple):
        remedy = "Give a list, such as ['impute', 'encode']."
        if isinstance(stages, str) and stages.endswith((".yaml", ".yml")):
            remedy = f"For those of a pipeline file, give yaml.safe_load(open({stages!r}))['stages'][1:-1]."
        raise ZeromeanError(f"`stages` is {type(stages).__name__}, not a list.", remedy)
    if library_of(table) is None:
        remedy = "Give a pandas, Polars or Arrow table, or a NumPy array. For files, use `zeromean.build`."
        raise ZeromeanError(f"cannot fit on {type(table).__name__}.", remedy)
    options = {name.replace("_", "-"): value for name, value in load.items()}
    return read_pipeline([{"load": options | {"path": table}}, *stages, {"write": {"path": "", "dtype": dtype}}])


def transform_of(job: Job) -> Transform:
    """The job's fit, without the rows, and without the steps of `load` that only profiled them."""
    plan = replace(job.plan, steps=tuple(step for step in job.plan.steps if step.stage_index))
    return Transform(params_of(job), replace(job.pipeline, frames={}), plan)
