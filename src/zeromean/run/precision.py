"""Refuses integers whose digits would be lost in float64, in which stages compute."""

from functools import partial

import numpy as np

from zeromean.core import arrow
from zeromean.core.errors import ZeromeanError
from zeromean.core.stage import ValueStage
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.job import Job

#: A scaled column may be rounded by this share of its range, as times in nanoseconds are.
_TOLERANCE = 1e-4


def check_integers(job: Job) -> None:
    plan = job.plan
    for name, profile in plan.fits.get(0, {}).items():
        loaded = plan.loaded[name]
        if loaded.shape or not loaded.dtype.endswith("int64"):
            continue
        low, high = profile["min"] or 0, profile["max"] or 0
        if not max(-low, high) >= 2**53:  # which is also true of NaN
            continue
        written = plan.written.get(name)
        keeps_units = written is not None and written.dtype == "float64" and not written.scaled
        is_coarse = np.spacing(max(-low, high)) > _TOLERANCE * (high - low)
        if keeps_units or (is_coarse and _is_computed_with(job, name) and _has_several_values(job, name)):
            raise ZeromeanError(
                f"column {name!r} holds integers too large for float64, in which stages compute.",
                "Leave it out of those stages with `except`, or in load make it the `id` or give it the type text.",
                names_option=True,
            )


def _is_computed_with(job: Job, name: str) -> bool:
    first = next((step for step in job.plan.steps if name in step.inputs and not step.measures), None)
    return first is not None and isinstance(first.stage, ValueStage)


def _has_several_values(job: Job, name: str) -> bool:
    found = job.engine.map("count", partial(_first_two_values, name), job.splits.get("train", []))
    return len(set[int]().union(*found)) > 1


def _first_two_values(name: str, rows: Rows) -> set[int]:
    values = set[int]()
    for batch in chunks.read([rows], [name]):
        cells = batch.columns[name]
        numbers = cells if isinstance(cells, np.ndarray) else arrow.numbers(cells.drop_null())[0]
        values.update(np.unique(numbers)[:2].tolist())
    return values
