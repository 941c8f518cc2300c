"""One build, from its pipeline to its published folder: a loop over the passes that the planner derives."""

from collections.abc import Iterator
from contextlib import ExitStack
from importlib import import_module

from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import digest
from zeromean.core.source import Input
from zeromean.engines import Runner
from zeromean.engines.local import LocalEngine
from zeromean.plan.passes import Pass
from zeromean.publish import claim
from zeromean.record import files, manifest
from zeromean.record.manifest import File, Manifest, Split
from zeromean.record.params import ParamsFile
from zeromean.routing.pipeline import Pipeline
from zeromean.run import chunks, held_out, read, space, verifying, workspace
from zeromean.run import hash as hashing
from zeromean.run.cache import open_cache
from zeromean.run.identity import Identity
from zeromean.run.job import Job, SavedFit, open_job
from zeromean.run.result import Build
from zeromean.system import storage


def build(pipeline: Pipeline, engine: Runner, saved: SavedFit | None = None) -> Build:
    path = storage.resolve(pipeline.base, pipeline.write.path)
    with ExitStack() as stack:
        target = stack.enter_context(claim(path))
        stack.callback(engine.stop)  # no task may write while a folder is cleaned up or unlocked
        if saved and saved.applies and target.previous and "" not in target.previous.splits:
            raise ZeromeanError(
                "is a build, which `apply` would replace.", "Choose another --out.", place=storage.shown(path)
            )
        engine.check_reach(target.scratch)
        job = open_job(pipeline, engine, target.scratch, saved)
        if pipeline.plugins or _repays_processes(engine, len(job.source.pieces), len(job.plan.loaded)):
            engine.isolate(len(job.source.pieces))

        root = workspace.work_folder(pipeline, engine.is_remote)
        folder = stack.enter_context(workspace.cache_folder(pipeline, root)) if root else job.cache.folder
        stack.callback(engine.stop)
        engine.check_reach(folder)
        identity = Identity.of(job)
        job.staging, (job.cache, reason) = target.staging, open_cache(folder, identity.recipe)

        for step in job.passes():
            if step.kind == "hash" and target.previous and _is_up_to_date(job, identity, path, target.previous):
                return Build(path, ParamsFile.read(path), target.previous, up_to_date=True, ignored=job.source.ignored)
            if step.kind == ("decode" if job.source.file_columns else "read"):
                space.check_estimate(job, path)
            run_pass(job, step)
            if step.kind == "read":
                held_out.check_unused_split_column(job)

        if not engine.is_remote:
            engine.stop()  # large parameters need the workers' memory to be recorded
        params, record = _recorded(job, identity)
        target.publish(record, engine)
        reason = reason if pipeline.cache else "the cache is off"
        return Build(path, params, record, False, job.decoded, job.reused, reason, job.source.ignored, job.comparison)


def run_pass(job: Job, step: Pass) -> None:
    """Each kind of pass has the file of its name, which is imported only if a pipeline needs it."""
    carry_out = import_module(f"zeromean.run.{step.kind}").run
    if step.at:
        carry_out(job, step.at)
    else:
        carry_out(job)


def _repays_processes(engine: Runner, pieces: int, columns: int) -> bool:
    """Threads take turns at their Python, of which each piece and column has some. A forked process costs little."""
    return (pieces - 1) * max(columns, 16) > (200 if isinstance(engine, LocalEngine) and engine.forks else 5000)


def _inputs(job: Job) -> Iterator[Input]:
    if job.source.file_columns:
        from zeromean.run.decode import file_inputs

        yield from file_inputs(job)
    yield from job.source.inputs()


def _is_up_to_date(job: Job, identity: Identity, path: str, previous: Manifest) -> bool:
    hashing.hash_files(job)
    job.table_keys = job.table_keys or list(read.keys_of(job))
    fingerprint = identity.fingerprint(job, manifest.digest_inputs(_inputs(job))[0].hash)
    return previous.fingerprint == fingerprint and not verifying.problems(path, previous, job.engine)


def _split(job: Job, name: str, rows: int) -> Split:
    return Split(
        rows,
        classes=job.classes.get(name, {}),
        dropped=job.dropped.get(name, {}),
        boxes=job.boxes.get(name, {}),
        dropped_rows=job.dropped_rows.get(name, []),
        conflicts=job.conflicts.get(name),
    )


def _recorded(job: Job, identity: Identity) -> tuple[ParamsFile, Manifest]:
    """Writes every record but the manifest, which publishing writes last."""
    inputs, input_list = manifest.digest_inputs(_inputs(job), f"{job.staging}/{files.INPUTS}")
    skipped, skip_list = manifest.list_skipped(job.faults, job.staging)
    rows = {name: chunks.count(pieces) for name, pieces in job.splits.items()}
    train_rows = job.saved.params.train_rows if job.saved else rows.get("train", 0)
    params = files.encoded(ParamsFile.of(job.pipeline, job.plan, job.written, job.source.found, train_rows))
    records = {files.PARAMS: params} | ({files.DRIFT: files.encoded(job.comparison)} if job.comparison else {})
    for name, content in records.items():
        storage.write(f"{job.staging}/{name}", content)
    hashed = {name: File(digest(content), len(content)) for name, content in records.items()}
    record = Manifest(
        fingerprint=identity.fingerprint(job, inputs.hash),
        libraries=identity.libraries,
        plugins=job.pipeline.plugins,
        inputs=inputs,
        splits={name: _split(job, name, count) for name, count in rows.items()},
        skipped=skipped,
        duplicates=job.duplicates,
        notes=job.notes,
        outputs={**job.parts, files.INPUTS: input_list, **skip_list, **hashed},
    )
    return files.decoded(params, ParamsFile), record.sealed()
