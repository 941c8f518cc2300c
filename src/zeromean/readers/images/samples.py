"""Runs of samples, as each kind of image input lists them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from zeromean.readers.images.piece import Files, Samples
from zeromean.readers.names import Names
from zeromean.routing.load import Load

#: A class's name or number, or None for a sample that has none.
Label: TypeAlias = str | int | None


@dataclass
class Run:
    """Samples of one split that one reader serves."""

    split: str
    folder: str
    ids: Names
    labels: list[Label]
    #: The samples from a start to a stop.
    reader: Callable[[int, int], Samples]
    #: The bytes of a typical sample.
    sample_bytes: int
    masks: Files | None = None
    #: Whether each piece may start at any sample.
    divisible: bool = True
    #: The names of the class numbers, where the input has them.
    classes: Sequence[str] = ()


def qualified_ids(load: Load, runs: Sequence[Run]) -> list[str]:
    """Ids that tell the splits apart, as those below the paths of a mapping need not."""
    return [f"{run.split}/{name}" if isinstance(load.path, dict) else name for run in runs for name in run.ids]


def numbered(name: str, start: int, stop: int) -> Names:
    """Ids for the rows of one file, which sort in row order."""
    return Names.of(f"{name}#{row:09}" for row in range(start, stop))
