"""How much disk a build needs, and whether there is that much."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Schema
from zeromean.plan.output import Output, values_in
from zeromean.run import chunks
from zeromean.run.job import Job
from zeromean.run.sizes import with_sizes
from zeromean.system import storage


def output_bytes(output: Output, loaded: Schema, rows: int) -> int:
    """A low estimate, since a build is refused by it. Parquet's dictionary stores an 8-bit pixel in about 10 bits."""
    write, row_bytes = output.write, output.row_bytes()
    if write.format == "parquet" or write.scale == "on-read":
        row_bytes = 0
        for name, column in output.schema.items():
            if column.is_image and name in loaded:
                row_bytes += values_in(column) * np.dtype(loaded[name].dtype).itemsize
            elif column.scaled and column.role == "feature":
                row_bytes += values_in(column) * np.dtype(output.dtype(column)).itemsize
    return rows * row_bytes // (1 if write.compression in (None, "none") else 10)


def estimate(job: Job) -> tuple[int, int]:
    """The bytes of the build and of the work files, before the data is parsed or decoded."""
    plan = job.plan
    sizes = {} if plan.early else job.first_look.sizes  # geometry would change them
    rows = sum(map(chunks.count, job.splits.values())) if job.splits else job.source.rows()
    stored = with_sizes(plan.decoded, sizes).values()
    work = sum(values_in(column) * (np.dtype(column.dtype).itemsize if column.shape else 8) for column in stored)
    return output_bytes(Output(job.pipeline.write, with_sizes(plan.written, sizes)), plan.loaded, rows), rows * work


def check_estimate(job: Job, path: str) -> None:
    built, work = estimate(job)
    check_room({path: built, job.cache.folder: 0 if job.cache.is_warm else work})


def check_room(needs: Mapping[str, int]) -> None:
    """`needs` has the bytes that will be written at each location."""
    needed: Counter[int] = Counter()
    for location, size in needs.items():
        found = storage.at(location).free_bytes(location)
        if found is None:
            continue
        disk, free = found
        needed[disk] += size
        if needed[disk] > free:
            raise ZeromeanError(
                f"the build needs at least {in_units(needed[disk])} on this disk, which has {in_units(free)} free.",
                "Free some, write `dtype: float16` or smaller images, or move the work files with `cache: FOLDER`.",
                place=storage.shown(location),
            )


def in_units(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
