"""All that a build depends on, which decides what can be reused."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from zeromean.core.hashing import digest_of
from zeromean.core.source import Source
from zeromean.core.version import __version__
from zeromean.record.params import options_of
from zeromean.routing.pipeline import Pipeline
from zeromean.run.opening import SavedFit

#: The options of load that change no decoded value.
_AFTER_DECODING = ("on-error", "max-skipped", "id", "target")


@dataclass(frozen=True)
class Identity:
    libraries: dict[str, str]
    #: What decoding depends on besides the input, under the names that the summary gives for a change.
    recipe: dict[str, Any]
    #: The hash of what the rest depends on besides the input.
    settings: str

    @classmethod
    def of(cls, pipeline: Pipeline, source: Source, saved: SavedFit | None) -> "Identity":
        libraries = {"zeromean": __version__} | {
            name: _version(name) for name in ("numpy", "pyarrow", *source.libraries)
        }
        options = options_of(pipeline.entries[0]) | {"masks": bool(pipeline.load.masks) or None}
        recipe = {f"load's {key}": value for key, value in options.items() if key not in _AFTER_DECODING}
        for at, entry in enumerate(pipeline.early):
            name = entry.word if entry.word not in recipe else f"{entry.word} ({at + 1})"
            recipe[name] = at, options_of(entry), pipeline.plugins if entry.word.endswith(".py") else None
        if saved and source.has_samples:
            loaded = saved.params.loaded
            recipe["the saved colour and masks"] = loaded["image"].shape[2] == 1 or None, "mask" in loaded or None
        stages = [(entry.word, options_of(entry)) for entry in pipeline.entries]
        kept = saved and (saved.params.loaded, saved.params.train_rows, list(saved.fits.items()))
        splits = [piece.split for piece in source.pieces]
        settings = digest_of(stages, pipeline.plugins, libraries, splits, source.schema.get("label"), kept)
        return cls(libraries, {key: value for key, value in recipe.items() if value is not None} | libraries, settings)

    def fingerprint(self, keys: Sequence[str], inputs: str) -> str:
        """`keys` are those of the pieces, and `inputs` is the hash of the list of inputs."""
        return digest_of(self.settings, keys, inputs)


def _version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return "absent"
