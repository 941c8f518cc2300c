"""YOLO's labels: a text file for each picture, with a line `CLASS CENTRE_X CENTRE_Y WIDTH HEIGHT` for each box."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from zeromean.core.errors import BadInput
from zeromean.readers.boxes.annotation import Boxes
from zeromean.readers.trees import Tree


class YoloFiles(NamedTuple):
    """A picture with no objects has no file, and the empty name."""

    tree: Tree

    def only(self, names: Sequence[str]) -> "YoloFiles":
        return YoloFiles(self.tree.only([name for name in names if name]))

    def size(self, name: str) -> int:
        return 0

    def read_each(self, names: Sequence[str]) -> Iterator[Boxes | BadInput]:
        texts = self.tree.read_each([name for name in names if name])
        for name in names:
            text = next(texts) if name else b""
            yield text if isinstance(text, BadInput) else _parsed(text, name)


def _parsed(text: bytes, name: str) -> Boxes | BadInput:
    try:
        lines = [line.split() for line in text.decode("utf-8-sig").splitlines() if line.strip()]
        numbers = np.array(lines, np.float64).reshape(len(lines), 5)
    except ValueError:
        return BadInput(f"has labels in {name!r} that are not five numbers a line.", "Write `CLASS X Y WIDTH HEIGHT`.")
    centres, sides = numbers[:, 1:3], numbers[:, 3:]
    return Boxes(np.hstack([centres - sides / 2, centres + sides / 2]), numbers[:, 0].astype(np.int64))
