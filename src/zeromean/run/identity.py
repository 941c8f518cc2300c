"""All that a build depends on, which decides what can be reused."""

from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from zeromean.core.hashing import digest_of
from zeromean.core.schema import images_in
from zeromean.core.version import __version__
from zeromean.record.params import options_of
from zeromean.routing.load import TABLE_OPTIONS
from zeromean.run.job import Job

#: The options of load that change no parsed or decoded value.
_AFTER_DECODING = ("on-error", "max-skipped", "id", "target")


@dataclass(frozen=True)
class Identity:
    libraries: dict[str, str]
    #: What decoding depends on besides the input, under the names that the summary gives for a change.
    recipe: dict[str, Any]
    #: The hash of what the rest depends on besides the input.
    settings: str

    @classmethod
    def of(cls, job: Job) -> "Identity":
        pipeline, source, saved = job.pipeline, job.source, job.saved
        names = ("numpy", "pyarrow", *source.libraries)
        libraries = {"zeromean": __version__} | {name: _version(name) for name in names}
        stages = [(entry.word, options_of(entry)) for entry in pipeline.entries]
        kept = saved and (saved.params.loaded, saved.params.train_rows, list(saved.fits.items()))
        splits = [piece.split for piece in source.pieces]
        class_names = {name: column.names for name, column in source.schema.items()}
        settings = digest_of(stages, pipeline.plugins, libraries, splits, class_names, kept)
        return cls(
            libraries, {key: value for key, value in _recipe(job).items() if value is not None} | libraries, settings
        )

    def fingerprint(self, job: Job, inputs: str) -> str:
        """`inputs` is the hash of the list of inputs."""
        return digest_of(self.settings, job.table_keys, [key for key, _ in job.hashes or ()], inputs)


def _recipe(job: Job) -> dict[str, Any]:
    pipeline, files = job.pipeline, job.source.file_columns
    # No picture is decoded again for an option of the table that names it.
    unused = (*_AFTER_DECODING, *(name.replace("_", "-") for name in TABLE_OPTIONS if files))
    recipe = {f"load's {key}": value for key, value in options_of(pipeline.entries[0]).items() if key not in unused}
    recipe["the columns of files"] = files or None
    for number, step in enumerate(job.plan.early, 1):
        entry = pipeline.entries[step.at]
        name = entry.word if entry.word not in recipe else f"{entry.word} ({number})"
        # What a row stage measures is stored under its index.
        index = step.at if step.reads else number
        recipe[name] = (
            index,
            options_of(entry),
            list(step.needed),
            pipeline.plugins if entry.word in pipeline.plugins else None,
        )
    if job.saved:
        loaded = job.saved.params.loaded
        recipe["the saved colour"] = [name for name in images_in(loaded) if loaded[name].shape[2] == 1] or None
    return recipe


def _version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return "absent"
