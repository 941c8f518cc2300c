"""One build, from its pipeline to its published folder."""

from collections.abc import Sequence
from contextlib import ExitStack

from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import digest
from zeromean.core.schema import Schema
from zeromean.core.source import Source
from zeromean.engines import Runner
from zeromean.engines.local import LocalEngine
from zeromean.publish import claim
from zeromean.record import files, manifest
from zeromean.record.manifest import File, Manifest
from zeromean.record.params import ParamsFile
from zeromean.routing.pipeline import Pipeline
from zeromean.run import loading, making, space, verifying, workspace
from zeromean.run.cache import open_cache
from zeromean.run.identity import Identity
from zeromean.run.opening import SavedFit, open_input, planned
from zeromean.run.result import Build
from zeromean.system import storage


def _repays_processes(engine: Runner, pieces: int, columns: int) -> bool:
    """Threads take turns at their Python, of which each piece and column has some. A forked process costs little."""
    return (pieces - 1) * max(columns, 16) > (200 if isinstance(engine, LocalEngine) and engine.forks else 5000)


def build(pipeline: Pipeline, engine: Runner, saved: SavedFit | None = None) -> Build:
    path, applies = storage.resolve(pipeline.base, pipeline.write.path), bool(saved and saved.inspect)
    with ExitStack() as stack:
        target = stack.enter_context(claim(path))
        stack.callback(engine.stop)  # no task may write while a folder is cleaned up or unlocked
        if applies and target.previous and "" not in target.previous.splits:
            raise ZeromeanError(
                f"{storage.shown(path)}: is a build, which `apply` would replace. Choose another --out."
            )
        engine.check_reach(target.scratch)
        source, first = open_input(pipeline, engine, target.scratch, saved)
        source.cut()
        making.check_splits(pipeline, first, list(dict.fromkeys(piece.split for piece in source.pieces)))
        if pipeline.plugins or _repays_processes(engine, len(source.pieces), len(first.loaded)):
            engine.isolate(len(source.pieces))

        root = workspace.work_folder(pipeline, engine.is_remote)
        folder = stack.enter_context(workspace.cache_folder(pipeline, root)) if root else f"{target.scratch}/cache"
        stack.callback(engine.stop)
        engine.check_reach(folder)
        identity = Identity.of(pipeline, source, saved)
        cache, reason = open_cache(folder, identity.recipe)
        is_warm = bool(cache.entries())
        # With nothing to reuse, each file is hashed as it is decoded, and so read only once.
        digests = loading.identify_all(source, engine) if is_warm or target.previous else None
        previous = None if applies else target.previous
        if (
            previous
            and digests
            and _same_work(previous, identity, source, digests)
            and not verifying.problems(path, previous, engine)
        ):
            return Build(path, ParamsFile.read(path), previous, up_to_date=True, ignored=source.ignored)

        def scaled(schema: Schema) -> set[str]:
            return planned(pipeline, schema, saved).reads(as_numbers=True)

        output_bytes, work_bytes = space.estimate(source, first, pipeline.write)
        space.check_room({path: output_bytes, folder: 0 if is_warm else work_bytes})
        loaded = loading.load_all(source, pipeline.load, engine, cache, digests, scaled, one_size=not first.reshapes)
        made = making.make(pipeline, source, loaded.splits, loaded.size, saved, engine, target)
        params, record = _recorded(pipeline, identity, source, loaded, made, target.staging)
        target.publish(record, engine)
        decoded, reason = loaded.count - loaded.reused, reason if pipeline.cache else "the cache is off"
        return Build(path, params, record, False, decoded, loaded.reused, reason, source.ignored)


def _same_work(previous: Manifest, identity: Identity, source: Source, digests: Sequence[bytes]) -> bool:
    keys = [piece.key(own) for piece, own in zip(source.pieces, digests, strict=True)]
    return previous.fingerprint == identity.fingerprint(keys, manifest.digest_inputs(source.inputs(digests))[0].hash)


def _recorded(
    pipeline: Pipeline, identity: Identity, source: Source, loaded: loading.Loaded, made: making.Made, staging: str
) -> tuple[ParamsFile, Manifest]:
    """Writes every record but the manifest, which publishing writes last."""
    inputs, input_list = manifest.digest_inputs(source.inputs(loaded.digests), f"{staging}/{files.INPUTS}")
    skipped, skip_list = manifest.list_skipped(loaded.faults, staging)
    params = files.encoded(made.params)
    storage.write(f"{staging}/{files.PARAMS}", params)
    record = Manifest(
        fingerprint=identity.fingerprint(loaded.keys, inputs.hash),
        libraries=identity.libraries,
        plugins=pipeline.plugins,
        inputs=inputs,
        splits=made.splits,
        skipped=skipped,
        duplicates=made.duplicates,
        notes=made.notes,
        outputs={**made.parts, files.INPUTS: input_list, **skip_list, files.PARAMS: File(digest(params), len(params))},
    )
    return files.decoded(params, ParamsFile), record.sealed()
