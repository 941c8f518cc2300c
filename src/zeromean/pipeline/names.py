"""The table of built-in stages. A new one needs its file and its word here."""

from collections.abc import Iterator, Mapping
from importlib import import_module

from zeromean.core.stage import Stage

#: In the order of the reference page.
_WORDS = (
    "load",
    "filter",
    "dedupe",
    "sample",
    "derive",
    "dates",
    "drop",
    "split",
    "resize",
    "center-crop",
    "pad",
    "tile",
    "to-unit-range",
    "impute",
    "clip",
    "log1p",
    "power",
    "quantile-transform",
    "bin",
    "fit-stats",
    "normalize",
    "encode",
    "pca",
    "stack",
    "shuffle",
    "write",
)
_ROUTING = ("load", "split", "shuffle", "write")


class _Stages(Mapping[str, type[Stage]]):
    """center-crop is the class CenterCrop in center_crop.py. A build imports only the stages that it has."""

    def __getitem__(self, word: str) -> type[Stage]:
        if word not in _WORDS:
            raise KeyError(word)
        module = import_module(f"zeromean.{'routing' if word in _ROUTING else 'stages'}.{word.replace('-', '_')}")
        stage: type[Stage] = getattr(module, "".join(map(str.capitalize, word.split("-"))))
        return stage

    def __iter__(self) -> Iterator[str]:
        return iter(_WORDS)

    def __len__(self) -> int:
        return len(_WORDS)


STAGES = _Stages()
