"""zeromean turns raw images and tables into normalized, reproducible training data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zeromean.core.version import __version__

if TYPE_CHECKING:
    from zeromean.api import build
    from zeromean.core.batch import Batch, Floats
    from zeromean.core.errors import BadValues, ZeromeanError
    from zeromean.core.picture import Picture
    from zeromean.core.schema import Column, Schema
    from zeromean.core.stage import GridStage, ImageStage, Params, RowStage, TableStage, ValueStage
    from zeromean.core.warp import Warp
    from zeromean.run.result import Build
    from zeromean.serve.dataset import Dataset
    from zeromean.serve.fit import fit
    from zeromean.serve.preprocessor import Preprocessor as Preprocessor
    from zeromean.serve.transform import Transform

# Each name is imported on first use, so that `import zeromean` and `zeromean --help` are quick.
_HOMES = {
    "api": ("build",),
    "core.batch": ("Batch", "Floats"),
    "core.errors": ("BadValues", "ZeromeanError"),
    "core.picture": ("Picture",),
    "core.schema": ("Column", "Schema"),
    "core.stage": ("GridStage", "ImageStage", "Params", "RowStage", "TableStage", "ValueStage"),
    "core.warp": ("Warp",),
    "run.result": ("Build",),
    "serve.dataset": ("Dataset",),
    "serve.fit": ("fit",),
    "serve.preprocessor": ("Preprocessor",),
    "serve.transform": ("Transform",),
}

# Preprocessor is left out, so that `import *` and `help` work without scikit-learn.
__all__ = [
    "BadValues", "Batch", "Build", "Column", "Dataset", "Floats", "GridStage", "ImageStage", "Params", "Picture",
    "RowStage", "Schema", "TableStage", "Transform", "ValueStage", "Warp", "ZeromeanError", "__version__", "build",
    "fit",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
