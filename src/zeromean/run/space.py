"""How much disk a build needs, and whether there is that much."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Schema
from zeromean.core.source import Source
from zeromean.plan.output import Output, values_in
from zeromean.plan.planner import Plan
from zeromean.routing.write import Write
from zeromean.system import storage


def sized(schema: Schema, size: tuple[int, int]) -> Schema:
    """The schema with every image length that is still open taken from `size`."""
    return {
        name: column.but(shape=(column.shape[0] or size[0], column.shape[1] or size[1], column.shape[2]))
        if column.is_image
        else column
        for name, column in schema.items()
    }


def output_bytes(output: Output, loaded: Schema, rows: int) -> int:
    """Errs low, since it is used to refuse. A dictionary stores an 8-bit pixel in about 10 bits."""
    write, size = output.write, rows * output.row_bytes()
    if write.format == "parquet":
        dense = sum(
            values_in(c) * np.dtype(output.dtype(c)).itemsize
            for c in output.schema.values()
            if c.scaled and c.role == "feature"
        )
        image = output.schema.get("image")
        size = rows * (
            values_in(image) * np.dtype(loaded["image"].dtype).itemsize if image and image.is_image else dense
        )
    return size if write.compression in (None, "none") else size // 10


def estimate(source: Source, plan: Plan, write: Write) -> tuple[int, int]:
    """The bytes of the build and of the work files, before any data is read."""
    kept = sized(plan.early[-1].outputs if plan.early else plan.loaded, source.first_size if not plan.early else (1, 1))
    work = sum(values_in(column) * (np.dtype(column.dtype).itemsize if column.shape else 8) for column in kept.values())
    size = (1, 1) if plan.early else source.first_size
    return output_bytes(Output(write, sized(plan.written, size)), plan.loaded, source.rows()), source.rows() * work


def check_room(needs: Mapping[str, int]) -> None:
    """`needs` has the bytes that will be written at each location."""
    by_disk: Counter[int] = Counter()
    for location, size in needs.items():
        if disk := storage.at(location).free_bytes(location):
            by_disk[disk[0]] += size
            if by_disk[disk[0]] > disk[1]:
                raise ZeromeanError(
                    f"{storage.shown(location)}: the build needs at least {in_units(by_disk[disk[0]])} on this disk, "
                    f"which has {in_units(disk[1])} free.\n  Free some, write `dtype: float16` or smaller images, "
                    "or move the work files with `cache: FOLDER`."
                )


def in_units(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
