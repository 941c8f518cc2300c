"""YOLO's labels: a text file for each picture, with a line `CLASS CENTRE_X CENTRE_Y WIDTH HEIGHT` for each box."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from zeromean.core.errors import BadInput
from zeromean.core.source import Fault
from zeromean.readers.boxes.annotation import AnnotationFiles, Boxes
from zeromean.readers.boxes.formats import starts_like_yolo
from zeromean.readers.trees import Tree

#: A share may pass 1 a little, where a box reaches over the edge. Far more is a number of pixels.
_LARGEST_SHARE = 2


class Yolo:
    """The `Annotations` of some text files. They are read with their pictures."""

    mark: str | None = None
    lists_all_pictures = False

    def __init__(self, tree: Tree, names: Sequence[str], class_names: Sequence[str]) -> None:
        self._tree, self.names, self.faults = tree, names, list[Fault]()
        self.classes: dict[str, int | str] = {name: number for number, name in enumerate(class_names)}

    def file_set(self, classes: tuple[str, ...]) -> AnnotationFiles:
        """The classes keep their numbers."""
        return AnnotationFiles(self._tree, partial(parse, len(self.classes)))

    def only_annotations(self, names: Sequence[str]) -> list[str]:
        contents = zip(names, self._tree.read_each(names), strict=True)
        return [name for name, content in contents if isinstance(content, bytes) and starts_like_yolo(content)]


def parse(class_count: int, content: bytes | None) -> Boxes:
    """A `class_count` of 0 allows any class.

    >>> parse(0, b"3 0.5 0.5 0.5 0.25").corners.tolist()
    [[0.25, 0.375, 0.75, 0.625]]
    """
    try:
        lines = [line.split() for line in (content or b"").decode("utf-8-sig").splitlines() if line.strip()]
        numbers = np.array(lines, np.float64).reshape(len(lines), 5)
    except ValueError:
        remedy = "Write `CLASS X Y WIDTH HEIGHT`. Polygons, keypoints and scores are not read."
        raise BadInput("does not have five numbers a line.", remedy) from None
    classes, centres, sides = numbers[:, 0], numbers[:, 1:3], numbers[:, 3:]
    is_known = (classes >= 0) & (classes < (class_count or 2**31)) & (classes == classes.round())
    if not is_known.all():
        known = f"from 0 to {class_count - 1}, as there are {class_count} names" if class_count else "from 0"
        raise BadInput(f"has the class {classes[~is_known][0]:g}.", f"Number the classes {known}.")
    if (numbers[:, 1:] > _LARGEST_SHARE).any():
        raise BadInput("seems to measure in pixels.", "Divide by the picture's width and height.")
    corners = np.hstack([centres - sides / 2, centres + sides / 2])
    return Boxes(corners, (classes.astype(np.int64),), in_shares=True)
