"""Runs of samples, as each kind of image input lists them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from zeromean.sources.images.piece import Files


@dataclass
class Run:
    """Samples of one split that one reader serves."""

    split: str
    folder: str
    ids: Sequence[str]
    #: A class name or number for each sample, or None where it has none.
    labels: list[Any]
    #: The reader of the samples in a range: an object with `contents()`.
    reader: Callable[[int, int], Any]
    #: The bytes of a typical sample.
    sample_bytes: int
    masks: Files | None = None
    #: Whether each piece may start at any sample.
    divisible: bool = True
    #: The names of the class numbers, where the input has them.
    classes: Sequence[str] = ()


def numbered(name: str, start: int, stop: int) -> list[str]:
    """Ids for the rows of one file, which sort in row order."""
    return [f"{name}#{row:09}" for row in range(start, stop)]
