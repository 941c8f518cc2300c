"""How much disk a build needs, and whether there is that much."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Schema
from zeromean.plan.output import Output, values_in
from zeromean.run import chunks
from zeromean.run.job import Job
from zeromean.system import storage


def sized(schema: Schema, sizes: Mapping[str, tuple[int, ...]]) -> Schema:
    """The schema with the lengths that are still open taken from `sizes`, which leave out the channels."""
    result = dict(schema)
    for name, column in schema.items():
        if size := sizes.get(name) or sizes.get(column.follows or ""):
            lengths = (known or found for known, found in zip(column.shape[:-1], size, strict=False))
            result[name] = column if column.is_ragged else column.but(shape=(*lengths, column.shape[-1]))
    return result


def output_bytes(output: Output, loaded: Schema, rows: int) -> int:
    """Errs low, since it is used to refuse. A dictionary stores an 8-bit pixel in about 10 bits."""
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
    plan, sizes = job.plan, {} if job.plan.early else job.first_look.sizes
    rows = sum(map(chunks.count, job.splits.values())) if job.splits else job.source.rows()
    stored = sized(plan.decoded, sizes).values()
    work = sum(values_in(column) * (np.dtype(column.dtype).itemsize if column.shape else 8) for column in stored)
    return output_bytes(Output(job.pipeline.write, sized(plan.written, sizes)), plan.loaded, rows), rows * work


def check_estimate(job: Job, path: str) -> None:
    built, work = estimate(job)
    check_room({path: built, job.cache.folder: 0 if job.cache.is_warm else work})


def check_room(needs: Mapping[str, int]) -> None:
    """`needs` has the bytes that will be written at each location."""
    by_disk: Counter[int] = Counter()
    for location, size in needs.items():
        if disk := storage.at(location).free_bytes(location):
            by_disk[disk[0]] += size
            if by_disk[disk[0]] > disk[1]:
                needed, free = in_units(by_disk[disk[0]]), in_units(disk[1])
                raise ZeromeanError(
                    f"the build needs at least {needed} on this disk, which has {free} free.",
                    "Free some, write `dtype: float16` or smaller images, or move the work files with `cache: FOLDER`.",
                    place=storage.shown(location),
                )


def in_units(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
