"""One build, from its pipeline to its published folder: a loop over the passes that the planner derives."""

from contextlib import ExitStack
from importlib import import_module

from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import digest
from zeromean.engines import Runner
from zeromean.engines.local import LocalEngine
from zeromean.plan.passes import Pass
from zeromean.publish import claim
from zeromean.record import files, manifest
from zeromean.record.manifest import File, Manifest
from zeromean.record.params import ParamsFile
from zeromean.routing.pipeline import Pipeline
from zeromean.run import chunks, held_out, sizes, space, workspace
from zeromean.run.cache import open_cache
from zeromean.run.fingerprint import Identity, inputs_of
from zeromean.run.job import Job, SavedFit, open_job
from zeromean.run.result import Build
from zeromean.system import storage


def build(pipeline: Pipeline, engine: Runner, saved: SavedFit | None = None) -> Build:
    """Runs the pipeline and publishes the result, unless it is up to date. With `saved`, nothing is learned."""
    path = storage.resolve(pipeline.base, pipeline.write.path)
    with ExitStack() as stack:
        target = stack.enter_context(claim(path))
        stack.callback(engine.stop)  # no task may write while a folder is cleaned up or unlocked
        previous = target.previous
        # The output of `apply` is known by its one split, which has no name.
        if saved and saved.applies and previous and "" not in previous.splits:
            raise ZeromeanError(
                "is a build, which `apply` would replace.", "Choose another --out.", place=storage.shown(path)
            )
        engine.check_reach(target.scratch)
        job = open_job(pipeline, engine, target.scratch, saved)
        if pipeline.plugins or _repays_processes(engine, len(job.source.pieces), len(job.plan.loaded)):
            engine.isolate(len(job.source.pieces))

        root = workspace.work_folder(pipeline, engine.is_remote)
        folder = stack.enter_context(workspace.cache_folder(pipeline, root)) if root else job.cache.folder
        stack.callback(engine.stop)  # likewise before the cache folder is released
        engine.check_reach(folder)
        identity = Identity.of(job)
        job.staging = target.staging
        job.cache, reason = open_cache(folder, identity.recipe)

        first_large_pass = "decode" if job.source.file_columns else "read"
        for next_pass in job.passes():
            if next_pass.kind == "fingerprint" and previous and identity.is_up_to_date(job, path, previous):
                return Build(path, ParamsFile.read(path), previous, up_to_date=True, ignored=job.source.ignored)
            if next_pass.kind == first_large_pass:
                space.check_estimate(job, path)
            run_pass(job, next_pass)
            if next_pass.kind == "read":
                held_out.check_unused_split_column(job)

        if not engine.is_remote:
            engine.stop()  # large parameters need the workers' memory to be recorded
        params, record = _write_records(job, identity)
        target.publish(record, engine)
        return Build(
            path,
            params,
            record,
            decoded=job.decoded,
            reused=job.reused,
            reason=reason if pipeline.cache else "the cache is off",
            ignored=job.source.ignored,
            comparison=job.comparison,
        )


def run_pass(job: Job, next_pass: Pass) -> None:
    """Calls `run` in the module that is named for the pass. It is imported only if a pipeline needs it."""
    carry_out = import_module(f"zeromean.run.{next_pass.kind}").run
    if next_pass.stage_index:
        carry_out(job, next_pass.stage_index)
    else:
        carry_out(job)


def params_of(job: Job) -> ParamsFile:
    train_rows = job.saved.params.train_rows if job.saved else chunks.count(job.splits.get("train", []))
    return ParamsFile.of(job.pipeline, job.plan, sizes.written_schema(job), job.source.found, train_rows)


def _repays_processes(engine: Runner, pieces: int, columns: int) -> bool:
    """Whether the Python work for each piece and column, which threads cannot overlap, outweighs starting processes."""
    cost_of_starting = 200 if isinstance(engine, LocalEngine) and engine.forks else 5000
    return (pieces - 1) * max(columns, 16) > cost_of_starting


def _write_records(job: Job, identity: Identity) -> tuple[ParamsFile, Manifest]:
    """Writes every record but the manifest, which publishing writes last."""
    inputs, input_list = manifest.digest_inputs(inputs_of(job), f"{job.staging}/{files.INPUTS}")
    skipped, skip_list = manifest.list_skipped(job.faults, job.staging)
    params = files.encoded(params_of(job))
    records = {files.PARAMS: params}
    if job.comparison:
        records[files.DRIFT] = files.encoded(job.comparison)
    for name, content in records.items():
        storage.write(f"{job.staging}/{name}", content)
    hashed = {name: File(digest(content), len(content)) for name, content in records.items()}
    record = Manifest(
        fingerprint=identity.fingerprint(job, inputs.hash),
        libraries=identity.libraries,
        plugins=job.pipeline.plugins,
        inputs=inputs,
        splits={name: job.split_records[name] for name in job.splits},
        skipped=skipped,
        duplicates=job.duplicates,
        notes=job.notes,
        outputs={**job.parts, files.INPUTS: input_list, **skip_list, **hashed},
    )
    return files.decoded(params, ParamsFile), record.sealed()
