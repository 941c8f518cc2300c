"""One build, from its pipeline to its published folder."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.hashing import digest, digest_of
from zeromean.core.schema import Schema
from zeromean.core.source import Conform, Context, Source
from zeromean.core.stage import ImageStage
from zeromean.core.version import __version__
from zeromean.plan.output import Output
from zeromean.plan.planner import Plan, plan
from zeromean.plan.step import Fits
from zeromean.record import files, manifest
from zeromean.record.manifest import File, Listed, Manifest
from zeromean.record.params import Params, options_of
from zeromean.routing.pipeline import Pipeline
from zeromean.routing.shuffle import Shuffle
from zeromean.routing.split import Split
from zeromean.run import chunks, fitting, loading, space, splitting, verifying, workspace, writing
from zeromean.run.cache import open_cache
from zeromean.run.census import census
from zeromean.run.chunks import Rows
from zeromean.run.engine import Runner
from zeromean.run.result import Build
from zeromean.run.shuffling import shuffle
from zeromean.run.target import Target, claim
from zeromean.sources import open_source
from zeromean.system import storage

#: Past this many table pieces, processes repay their start: threads share one lock for their Python.
_MANY_PIECES = 256


@dataclass(frozen=True)
class SavedFit:
    """An earlier fit, which a build keeps."""

    params: Params
    fits: Fits
    #: For `apply`: all input is one split, with no folder. It is shown the rows before they are written.
    inspect: Callable[[Sequence[Rows], Conform], None] | None = None


def open_input(pipeline: Pipeline, engine: Runner, scratch: str, saved: SavedFit | None = None) -> tuple[Source, Plan]:
    """Lists the input and checks the pipeline against its first rows."""
    target = storage.resolve(pipeline.base, pipeline.write.path)
    paths = pipeline.load.path.values() if isinstance(pipeline.load.path, dict) else [pipeline.load.path]
    if any((storage.resolve(pipeline.base, path) + os.sep).startswith(target + os.sep) for path in paths):
        raise ZeromeanError(f"{pipeline.entries[-1]}: the input lies in {storage.shown(target)}. Write somewhere else.")
    excluded = (target, *filter(None, [workspace.work_folder(pipeline)]))
    context = Context(pipeline.base, scratch, engine, excluded, pipeline.geometry)
    if saved:
        required = frozenset(plan(pipeline, saved.params.loaded, saved.fits, profiled=False).reads())
        found, one_split = saved.params.stages[0].found, saved.inspect is not None
        context = replace(context, expected=saved.params.loaded, required=required, found=found, one_split=one_split)
    try:
        source = open_source(pipeline.load, context)
    except ZeromeanError as error:
        lines = (
            f"{pipeline.entries[0].place}: {line}" if line.startswith("load: ") else line
            for line in str(error).split("\n")
        )
        raise ZeromeanError("\n".join(lines)) from None
    schema = saved.params.loaded if saved else source.schema
    first = plan(pipeline, schema, saved.fits if saved else None, profiled=not saved)
    _divider(pipeline, first)
    return source, first


def _divider(pipeline: Pipeline, current: Plan) -> splitting.Divider | None:
    for entry in pipeline.entries:
        if isinstance(entry.stage, Split):
            return splitting.Divider.of(
                entry.stage, str(entry), current.loaded, any(each.word == "tile" for each in pipeline.early)
            )
    return None


def build(pipeline: Pipeline, engine: Runner, saved: SavedFit | None = None) -> Build:
    path = storage.resolve(pipeline.base, pipeline.write.path)
    with ExitStack() as stack:
        target = stack.enter_context(claim(path))
        if saved and saved.inspect and target.previous and "" not in target.previous.splits:
            raise ZeromeanError(
                f"{storage.shown(path)}: is a build, which `apply` would replace. Choose another --out."
            )
        stack.callback(engine.stop)  # before the folder is cleaned up
        engine.check_reach(target.scratch)
        source, first = open_input(pipeline, engine, target.scratch, saved)
        source.cut()
        if pipeline.plugins or len(source.pieces) > _MANY_PIECES:
            engine.isolate(len(source.pieces))
        root = workspace.work_folder(pipeline, engine.is_remote)
        folder = stack.enter_context(workspace.cache_folder(pipeline, root)) if root else f"{target.scratch}/cache"
        stack.callback(engine.stop)
        engine.check_reach(folder)
        return _Job(pipeline, engine, saved, source, first, path, target).run(folder)


@dataclass
class _Job:
    pipeline: Pipeline
    engine: Runner
    saved: SavedFit | None
    source: Source
    plan: Plan
    path: str
    target: Target

    def run(self, cache_folder: str) -> Build:
        pipeline, engine, source, previous = self.pipeline, self.engine, self.source, self.target.previous
        self.libraries = _versions(("numpy", "pyarrow", *source.libraries))
        cache, reason = open_cache(cache_folder, self._recipe())
        is_warm = bool(cache.entries())
        digests: list[list[str]] | None = None
        if not source.has_samples:
            digests = [[] for _ in source.pieces]
        elif is_warm or previous:
            digests = list(engine.map("hash", loading.identify, source.pieces))
        keys = [piece.key(own) for piece, own in zip(source.pieces, digests, strict=True)] if digests else []
        guess = source.schema.get("label")
        if previous and digests and keys and not (self.saved and self.saved.inspect):
            inputs, _ = manifest.digest_inputs(source.inputs(digests))
            if previous.fingerprint == self._fingerprint(keys, inputs.hash, guess) and not verifying.problems(
                self.path, previous, engine
            ):
                return Build(self.path, Params.read(self.path), previous, up_to_date=True, ignored=source.ignored)
        self._check_splits()
        output_bytes, work_bytes = space.estimate(source, self.plan, pipeline.write)
        space.check_room({self.path: output_bytes, cache_folder: 0 if is_warm else work_bytes})

        late = any(isinstance(step.stage, ImageStage) for step in self.plan.steps)
        loaded = loading.load_all(source, pipeline.load, engine, cache, digests, self._scaled, one_size=not late)
        cache.keep_only((entry.key, entry.chunks) for entry in (*loaded.entries, *loaded.superseded))
        keys = keys or [entry.key for entry in loaded.entries]
        splits: dict[str, list[Rows]] = {}
        for piece, entry in zip(source.pieces, loaded.entries, strict=True):
            splits.setdefault(piece.split, []).extend(chunks.whole(cache.folder, chunk) for chunk in entry.chunks)
        size = next((chunk.sizes[0][:2] for entry in loaded.entries for chunk in entry.chunks if chunk.sizes), (1, 1))
        params, record = self._make(splits, size, late)

        staging = self.target.staging
        own = (entry.findings.digests for entry in loaded.entries)
        record.inputs, record.outputs[files.INPUTS] = manifest.digest_inputs(
            source.inputs(own), f"{staging}/{files.INPUTS}"
        )
        record.skipped, listing = manifest.list_skipped(loaded.faults, staging)
        storage.write(f"{staging}/{files.PARAMS}", data := files.encoded(params))
        record.outputs |= listing | {files.PARAMS: File(digest(data), len(data))}
        record.fingerprint = self._fingerprint(keys, record.inputs.hash, guess)
        record = record.sealed()
        self.target.publish(record, engine)
        reused = sum(loaded.reused)
        reason = reason if pipeline.cache else "the cache is off"
        return Build(
            self.path, files.decoded(data, Params), record, False, loaded.count - reused, reused, reason, source.ignored
        )

    def _recipe(self) -> dict[str, Any]:
        """All that decoding depends on, under the names that the summary gives for a change."""
        options = options_of(self.pipeline.entries[0])
        recipe = {
            f"load's {key}": value
            for key, value in options.items()
            if key not in ("on-error", "max-skipped", "id", "target")
        }
        for at, entry in enumerate(self.pipeline.early):
            name = entry.word if entry.word not in recipe else f"{entry.word} ({at + 1})"
            recipe[name] = at, options_of(entry), self.pipeline.plugins if entry.word.endswith(".py") else None
        recipe["load's masks"] = bool(self.pipeline.load.masks) or None
        if self.saved and self.source.has_samples:
            recipe["the saved channels"] = self.saved.params.loaded["image"].shape[2] == 1 or None
        return {key: value for key, value in recipe.items() if value is not None} | self.libraries

    def _fingerprint(self, keys: Sequence[str], inputs: str, label: object) -> str:
        stages = [(entry.word, options_of(entry)) for entry in self.pipeline.entries]
        pieces = [(piece.split, key) for piece, key in zip(self.source.pieces, keys, strict=True)]
        kept = self.saved and (self.saved.params.loaded, list(self.saved.fits.items()))
        return digest_of(stages, self.pipeline.plugins, self.libraries, pieces, inputs, label, kept)

    def _planned(self, schema: Schema, profiled: bool = False) -> Plan:
        return plan(self.pipeline, schema, self.saved.fits if self.saved else None, profiled and not self.saved)

    def _scaled(self, schema: Schema) -> set[str]:
        return self._planned(schema).reads(as_numbers=True)

    def _check_splits(self) -> None:
        names = list(dict.fromkeys(piece.split for piece in self.source.pieces))
        if divider := _divider(self.pipeline, self.plan):
            splitting.check_names(divider.split, divider.place, names)
        if "train" not in names and not self.saved and any(step.learns and step.at for step in self.plan.steps):
            raise ZeromeanError(
                f"{self.pipeline.entries[0]}: fits come from the split train, but there is only {listed(names)}.\n"
                "  Name one train, as in `path: {train: ...}`, or keep an earlier fit with `params`."
            )

    def _make(self, splits: dict[str, list[Rows]], size: tuple[int, int], late: bool) -> tuple[Params, Manifest]:
        """Splits, fits and writes the rows. The manifest has yet to learn of the inputs."""
        pipeline, engine, source, scratch = self.pipeline, self.engine, self.source, self.target.scratch
        conform, lacking, notes = source.conformer(), dict(source.lacking), list(source.notes)
        if not any(splits.values()):
            raise ZeromeanError(f"{pipeline.entries[0]}: the input has no rows. Check the path and the options.")
        current = self._planned(source.schema, profiled="train" in splits)
        if divider := _divider(pipeline, current):
            divided = splitting.divide(splits.pop("train"), divider, conform, engine, scratch)
            lacking |= dict.fromkeys(divided.keys() - splits.keys(), lacking.get("train", set()))
            splits = {name: rows for name, rows in divided.items() if divider.split.shares[name]} | splits
        if current.fit_passes and not splits["train"]:
            raise ZeromeanError("the split train has no rows to learn from. Add data, or give it a larger share.")
        notes += [f"the split {name} has no rows" for name, pieces in splits.items() if not pieces]
        splits = {name: pieces for name, pieces in splits.items() if pieces}
        current = fitting.fit(pipeline, current, splits.get("train", []), conform, engine)
        if self.saved and self.saved.inspect:
            self.saved.inspect(splits["train"], conform)
            splits, lacking = {"": splits["train"]}, {"": lacking.get("train", set())}
        steps: Sequence[Any] = current.steps
        if late:
            splits, steps, sizes = writing.reshape(splits, steps, conform, engine, scratch)
            size = next(iter(sizes))
        classes: Mapping[str, dict[str, int]] = {}
        duplicates = Listed(0, [])
        if source.has_samples:
            classes, duplicates = census(
                splits, label.names if (label := source.schema.get("label")) else (), conform, engine
            )
        if order := pipeline.find(Shuffle):
            splits = {
                name: shuffle(pieces, (order.seed, int(digest(name.encode())[:8], 16)), conform, engine, scratch)
                for name, pieces in splits.items()
            }
        output = Output(pipeline.write, space.sized(current.written, size))
        rows = {name: sum(each.length for each in pieces) for name, pieces in splits.items()}
        space.check_room({self.path: space.output_bytes(output, current.loaded, sum(rows.values()))})
        parts = writing.write_parts(splits, lacking, conform, steps, output, self.target.staging, engine)
        train_rows = self.saved.params.train_rows if self.saved else rows.get("train", 0)
        return Params.of(pipeline, current, output.schema, source.found, train_rows), Manifest(
            fingerprint="",
            libraries=self.libraries,
            plugins=pipeline.plugins,
            inputs=manifest.Inputs(0, "", {}),
            splits={name: manifest.Split(count, classes.get(name, {})) for name, count in rows.items()},
            skipped=Listed(0, []),
            duplicates=duplicates,
            notes=notes,
            outputs=parts,
        )


def _versions(libraries: Sequence[str]) -> dict[str, str]:
    found = {"zeromean": __version__}
    for name in libraries:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            found[name] = "absent"
    return found
