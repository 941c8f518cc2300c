"""Hashes all that a build depends on, to tell whether the last build is up to date and what the cache can supply."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from zeromean.core.hashing import digest_of
from zeromean.core.schema import images_in
from zeromean.core.source import Input
from zeromean.core.version import __version__
from zeromean.record.manifest import Manifest, digest_inputs
from zeromean.record.params import options_of
from zeromean.routing.load import TABLE_OPTIONS
from zeromean.run import integrity, read
from zeromean.run.job import Job

#: The options of load that change no parsed or decoded value.
_AFTER_DECODING = ("on-error", "max-skipped", "id", "target")


def run(job: Job) -> None:
    """The pass. With an empty cache it does nothing: each file is hashed as it is decoded, and so is read only once."""
    if job.cache.is_warm:
        _hash_files(job)


def _hash_files(job: Job) -> None:
    """Hashes the files that the rows name. A table's own files were hashed when they were cut into pieces."""
    if job.source.file_columns and job.hashes is None:
        from zeromean.run import decode

        job.hashes = list(job.engine.map("hash", decode.hash_piece, decode.pieces_of(job)))


def inputs_of(job: Job) -> Iterator[Input]:
    if job.source.file_columns:
        from zeromean.run.decode import file_inputs

        yield from file_inputs(job)
    yield from job.source.inputs()


@dataclass(frozen=True)
class Identity:
    """What a build depends on besides its input."""

    #: Their versions, by name.
    libraries: dict[str, str]
    #: What decoding depends on. The keys are the words in which the summary reports a change.
    recipe: dict[str, Any]
    #: The hash of the options, plug-ins, libraries and saved fit.
    settings: str

    @classmethod
    def of(cls, job: Job) -> "Identity":
        pipeline, source, saved = job.pipeline, job.source, job.saved
        names = ("numpy", "pyarrow", *source.libraries)
        libraries = {"zeromean": __version__} | {name: _version(name) for name in names}
        stages = [(entry.word, options_of(entry)) for entry in pipeline.entries]
        saved_fit = saved and (saved.params.loaded, saved.params.train_rows, list(saved.fits.items()))
        splits = [piece.split for piece in source.pieces]
        class_names = {name: column.names for name, column in source.schema.items()}
        settings = digest_of(stages, pipeline.plugins, libraries, splits, class_names, saved_fit)
        recipe = {key: value for key, value in _recipe(job).items() if value is not None}
        return cls(libraries, recipe | libraries, settings)

    def fingerprint(self, job: Job, inputs: str) -> str:
        """`inputs` is the hash of the list of inputs."""
        return digest_of(self.settings, job.table_keys, [key for key, _ in job.hashes or ()], inputs)

    def is_up_to_date(self, job: Job, path: str, previous: Manifest) -> bool:
        """Whether the build at `path` has this run's fingerprint, and all its files are intact."""
        _hash_files(job)
        job.table_keys = job.table_keys or list(read.keys_of(job))
        inputs, _ = digest_inputs(inputs_of(job))
        is_same = previous.fingerprint == self.fingerprint(job, inputs.hash)
        return is_same and not integrity.problems(path, previous, job.engine)


def _recipe(job: Job) -> dict[str, Any]:
    pipeline, files = job.pipeline, job.source.file_columns
    # No picture is decoded again for an option of the table that names it.
    table_options = [name.replace("_", "-") for name in TABLE_OPTIONS] if files else []
    unused = (*_AFTER_DECODING, *table_options)
    recipe = {f"load's {key}": value for key, value in options_of(pipeline.entries[0]).items() if key not in unused}
    recipe["the columns of files"] = files or None
    for number, step in enumerate(job.plan.early, 1):
        entry = pipeline.entries[step.stage_index]
        name = entry.word if entry.word not in recipe else f"{entry.word} ({number})"
        # What a row stage measures is stored under its index.
        index = step.stage_index if step.reads else number
        plugins = pipeline.plugins if entry.word in pipeline.plugins else None
        recipe[name] = index, options_of(entry), list(step.needed), plugins
    if job.saved:
        loaded = job.saved.params.loaded
        recipe["the saved colour"] = [name for name in images_in(loaded) if loaded[name].shape[2] == 1] or None
    return recipe


def _version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return "absent"
