"""The last pass: each task transforms a run of rows and writes it as one part."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import KEYS, Batch
from zeromean.core.schema import Schema
from zeromean.core.stage import Geometry, RowStage
from zeromean.formats import BYTES, format_module
from zeromean.plan.deferral import Deferral, deferred_steps
from zeromean.plan.output import Output
from zeromean.plan.program import Program
from zeromean.plan.step import Step, without
from zeromean.record.manifest import APPLIED, File, Split
from zeromean.run import chunks, class_counts, copies, gaps, precision, sizes, space
from zeromean.run.chunks import Rows
from zeromean.run.job import Job
from zeromean.run.shared_parameters import shared
from zeromean.system import platform, storage

_MB = 1 << 20


class _Work(NamedTuple):
    """What is done to the rows of one split."""

    steps: Sequence[Step]
    #: Its schema has the columns as a part stores them.
    output: Output
    deferral: Deferral
    #: Whether the rows are those that were fitted on.
    on_train: bool


class _Part(NamedTuple):
    location: str
    #: Where it will be published.
    destination: str
    pieces: list[Rows]
    work: _Work


def run(job: Job) -> None:
    """Each split goes into a folder of its name, without the columns that it lacks."""
    precision.check_integers(job)
    for name in [name for name, pieces in job.splits.items() if not pieces]:
        remedy = "see the stages that drop rows" if name in job.dropped else "raise its share or try another `seed`"
        job.notes.append(f"the split {name} has no rows: {remedy}")
        del job.splits[name]
    written = sizes.written_schema(job)
    job.duplicates = copies.across_splits(job)
    for split, pieces in job.splits.items():
        record = job.split_records[split]
        record.rows, record.dropped = chunks.count(pieces), job.dropped.get(split, {})
        record.classes, record.boxes = class_counts.of_rows(job, split), class_counts.of_boxes(job, split)
    rows = sum(map(chunks.count, job.splits.values()))
    output_bytes = space.output_bytes(Output(job.pipeline.write, written), job.plan.loaded, rows)
    space.check_room({job.staging: output_bytes})

    parts, work = {}, _work_by_split(job, written)
    target = storage.resolve(job.pipeline.base, job.pipeline.write.path)
    for split, pieces in job.splits.items():
        runs = chunks.cut(pieces, _edges(pieces, work[split].output))
        digits = max(5, len(str(len(runs) - 1)))  # so that the names sort in row order
        for number, rows_of_part in enumerate(runs):
            name = f"{APPLIED if job.applies else split}/part-{number:0{digits}}.{job.pipeline.write.format}"
            parts[name] = _Part(f"{job.staging}/{name}", f"{target}/{name}", rows_of_part, work[split])
    job.parts = dict(zip(parts, job.engine.map("write", _write, list(parts.values())), strict=True))
    if job.applies:  # its one split has no name
        job.splits, job.split_records[""] = {"": job.splits["train"]}, Split(rows, job.split_records["train"].classes)


def _work_by_split(job: Job, written: Schema) -> dict[str, _Work]:
    write, plan = job.pipeline.write, job.plan
    deferred = deferred_steps(write, plan.steps, plan.loaded)
    may_pad = any(isinstance(step.stage, Geometry) for step in plan.steps)
    with_flags = [name for name in deferred if may_pad or plan.loaded[name].gaps or job.source.schema[name].gaps]

    work, gaps_in_train = {}, set[str]()
    for split in sorted(job.splits, key=lambda split: split != "train"):
        steps, lacking = without(job.remaining, job.lacking(split))
        steps = [step for step in steps if not isinstance(step.stage, RowStage)]
        schema = {name: column for name, column in written.items() if name not in lacking}

        # Gaps in a test file do not make train's integers floats. Other splits keep train's type where they can.
        integers = {name: schema[name] for name in schema if gaps.may_become_float(schema[name])}
        unsettled = {name: column for name, column in integers.items() if name not in gaps_in_train}
        found = gaps.with_gaps(job.engine, job.splits[split], steps, unsettled)
        schema |= {name: column.but(gaps=name in found) for name, column in unsettled.items()}
        if split == "train":
            gaps_in_train = found

        deferral = Deferral(deferred, Output(write, schema))
        immediate = shared([step for step in steps if not deferral.covers(step)], job.scratch)
        output = Output(write, deferral.schema(schema, with_flags))
        work[split] = _Work(immediate, output, deferral, job.is_fitted_on(split))
    return work


def _write(part: _Part) -> File:
    write, schema = part.work.output.write, part.work.output.schema
    if write.scale == "on-read":
        schema = {name: column.but(dtype=BYTES) if _is_raw(name, schema) else column for name, column in schema.items()}
    rows = chunks.count(part.pieces)
    if not storage.is_url(part.destination):
        # The last build's part hands over its memory. A virtual machine takes twice as long to fill fresh pages.
        platform.drop_from_page_cache(part.destination)
    with storage.create(part.location) as file:
        format_module(write.format).write(file, _batches(part.pieces, part.work), rows, schema, write.compression)
    return File(file.digest, file.size, rows)


def _is_raw(name: str, schema: Schema) -> bool:
    """Whether a column holds pixels, a mask or their flags as they were loaded."""
    column = schema[name]
    is_flags = column.kind == "labels" and column.axes == ("channel",)
    return is_flags or (column.is_dense and not column.scaled)


def _batches(pieces: Sequence[Rows], work: _Work) -> Iterator[Batch]:
    schema, deferral = work.output.schema, work.deferral
    computed = {name: column for name, column in schema.items() if name not in deferral.steps}
    program = Program(work.steps, replace(work.output, schema=computed), on_train=work.on_train)
    keys = [key for key in KEYS if any(key in step.reads for step in work.steps)] if work.on_train else []
    # Each column of a batch has a cost of its own, so a wide table takes larger batches.
    batch_bytes = max(format_module(work.output.write.format).BATCH_BYTES, min(4096 * len(schema), 32 * _MB))
    batch_rows = max(batch_bytes // _row_bytes(pieces, work.output), 1)
    for loaded in chunks.resized(chunks.read(pieces, also=keys), batch_rows):
        result = program(loaded)
        columns = result.columns | deferral.stored(loaded, schema)
        yield Batch({name: columns[name] for name in schema if name in columns}, result.valid)


def _row_bytes(pieces: Sequence[Rows], output: Output) -> int:
    """The schema does not know how long text is, so the size of the loaded rows counts too."""
    loaded = sum(rows.bytes for rows in pieces) // chunks.count(pieces)
    return max(output.row_bytes(), loaded // 2)


def _edges(pieces: Sequence[Rows], output: Output) -> list[int]:
    """Where parts begin and end. By default there are enough to keep a machine busy, and about 1,000 at most."""
    rows, size = chunks.count(pieces), output.write.shard_size
    row_bytes = _row_bytes(pieces, output)
    if size is not None:
        step = size if isinstance(size, int) else max((output.write.shard_bytes() or 0) // row_bytes, 1)
        return [*range(0, rows, step), rows]
    total = rows * row_bytes
    smallest = max(total // 16, 16 * _MB, 4096 * len(output.schema))
    largest = min(max(total // 1024, 64 * _MB), 1024 * _MB)
    parts = min(ceil(total / min(smallest, largest)), rows)
    even = np.arange(parts + 1) * rows // parts
    # An edge moves to the end of a chunk if one is near, so that neither part gets a tiny batch.
    ends = np.cumsum([0, *(piece.length for piece in pieces)])
    nearest = ends[np.searchsorted((ends[:-1] + ends[1:]) / 2, even)]
    return sorted(set(np.where(2 * abs(nearest - even) * parts <= rows, nearest, even).tolist()))
