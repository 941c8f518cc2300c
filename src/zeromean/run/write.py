"""The last pass: each task transforms a run of rows and writes it as one part."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import ROW_KEY
from zeromean.core.errors import ZeromeanError
from zeromean.core.stage import RowStage
from zeromean.formats import sink
from zeromean.plan.output import Output
from zeromean.plan.planner import Plan
from zeromean.plan.program import Program
from zeromean.plan.step import Step, without
from zeromean.record.manifest import File
from zeromean.run import census, chunks, space
from zeromean.run.chunks import Rows
from zeromean.run.job import Job
from zeromean.system import storage

_MB = 1 << 20


class _Part(NamedTuple):
    location: str
    pieces: list[Rows]
    steps: Sequence[Step]
    output: Output
    #: Whether the rows are those that were fitted on.
    on_train: bool


def _row_bytes(pieces: Sequence[Rows], output: Output) -> int:
    """The schema does not know how long text is, so the size of the loaded rows counts too."""
    loaded = sum(each.bytes for each in pieces) // sum(each.length for each in pieces)
    return max(output.row_bytes(), loaded // 2)


def _write(part: _Part) -> File:
    write, rows = part.output.write, sum(each.length for each in part.pieces)
    row_bytes = _row_bytes(part.pieces, part.output)
    # Each column of a batch has a cost of its own, so a wide table takes larger batches.
    batch_bytes = max(sink(write.format).BATCH_BYTES, min(4096 * len(part.output.schema), 32 * _MB))
    keys = [ROW_KEY] * (part.on_train and any(ROW_KEY in step.reads for step in part.steps))
    program = Program(part.steps, part.output, on_train=part.on_train)
    batches = chunks.resized(chunks.read(part.pieces, also=keys), max(batch_bytes // row_bytes, 1))
    with storage.create(part.location) as file:
        sink(write.format).write(file, map(program, batches), rows, part.output.schema, write.compression)
    return File(file.digest, file.size, rows)


def _edges(pieces: Sequence[Rows], output: Output) -> list[int]:
    """Where parts begin and end. By default there are enough to keep a machine busy, and about 1,000 at most."""
    rows, size = sum(each.length for each in pieces), output.write.shard_size
    row_bytes = _row_bytes(pieces, output)
    if size is not None:
        each = size if isinstance(size, int) else max((output.write.shard_bytes() or 0) // row_bytes, 1)
        return [*range(0, rows, each), rows]
    total = rows * row_bytes
    part_bytes = min(max(total // 16, 16 * _MB, 4096 * len(output.schema)), max(64 * _MB, total // 1024), 1024 * _MB)
    parts = min(-(-total // part_bytes), rows)
    even, ends = np.arange(parts + 1) * rows // parts, np.cumsum([0, *(each.length for each in pieces)])
    # An edge moves to the end of a chunk where one is near, which spares each side a sliver of a batch.
    nearest = ends[np.searchsorted((ends[:-1] + ends[1:]) / 2, even)]
    return sorted(set(np.where(2 * abs(nearest - even) * parts <= rows, nearest, even).tolist()))


def run(job: Job) -> None:
    """Each split goes into a folder of its name, without the columns that it lacks."""
    _check_integers(job.plan)
    for name in [name for name, pieces in job.splits.items() if not pieces]:
        remedy = "see the stages that drop rows" if name in job.dropped else "raise its share or try another `seed`"
        job.notes.append(f"the split {name} has no rows: {remedy}")
        del job.splits[name]
    job.written = space.sized(job.plan.written, census.sizes(job) if job.sizes is None else job.sizes)
    job.duplicates, job.classes = census.duplicates(job), census.classes(job)
    output = Output(job.pipeline.write, job.written)
    rows = sum(map(chunks.count, job.splits.values()))
    space.check_room({job.staging: space.output_bytes(output, job.plan.loaded, rows)})

    parts = {}
    for split, pieces in job.splits.items():
        steps, lacking = without(job.remaining, job.source.lacking.get(split, ()))
        steps = [step for step in steps if not isinstance(step.stage, RowStage)]
        schema = {name: column for name, column in output.schema.items() if name not in lacking}
        runs, folder = chunks.cut(pieces, _edges(pieces, output)), "" if job.applies else f"{split}/"
        digits = max(5, len(str(len(runs) - 1)))  # so that the names sort in row order
        for number, rows_of_part in enumerate(runs):
            name = f"{folder}part-{number:0{digits}}.{output.write.format}"
            on_train = split == "train" and not job.saved
            parts[name] = _Part(f"{job.staging}/{name}", rows_of_part, steps, replace(output, schema=schema), on_train)
    job.parts = dict(zip(parts, job.engine.map("write", _write, list(parts.values())), strict=True))
    if job.applies:  # its one split has no folder and no name
        job.splits, job.classes = {"": job.splits["train"]}, {"": job.classes.get("train", {})}


def _check_integers(plan: Plan) -> None:
    """A column that keeps its units must keep its digits too."""
    for name, profile in plan.fits.get(0, {}).items():
        loaded, written = plan.loaded[name], plan.written.get(name)
        as_float = written and written.dtype == "float64" and not written.scaled and loaded.dtype.endswith("int64")
        if as_float and max(-(profile["min"] or 0), profile["max"] or 0) >= 2**53:
            raise ZeromeanError(
                f"column {name!r} holds integers too large for float64, in which stages compute.",
                "Leave it out of their `columns`, or make it the `id` or text in load.",
            )
