"""YOLO's labels: a text file for each picture, with a line `CLASS CENTRE_X CENTRE_Y WIDTH HEIGHT` for each box."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from zeromean.core.errors import BadInput
from zeromean.core.source import Fault
from zeromean.readers.boxes.annotation import AnnotationFiles, Boxes
from zeromean.readers.boxes.formats import LARGEST_SHARE, starts_like_yolo
from zeromean.readers.trees import Tree


class Yolo:
    """The `Annotations` of some text files. They are read with their pictures."""

    mark: str | None = None
    lists_all_pictures = False

    def __init__(self, tree: Tree, names: Sequence[str], class_names: Sequence[str], has_boxes: bool) -> None:
        #: Among boxes, a longer line is a polygon. In a set with no boxes it may as well be keypoints.
        self._takes_polygons = has_boxes
        self._tree, self.names, self.faults = tree, names, list[Fault]()
        self.classes: dict[str, int | str] = {name: number for number, name in enumerate(class_names)}

    def file_set(self, classes: tuple[str, ...]) -> AnnotationFiles:
        """The classes keep their numbers."""
        return AnnotationFiles(self._tree, partial(parse, len(self.classes), self._takes_polygons))

    def only_annotations(self, names: Sequence[str]) -> list[str]:
        contents = zip(names, self._tree.read_each(names), strict=True)
        return [name for name, content in contents if isinstance(content, bytes) and starts_like_yolo(content)]


def parse(class_count: int, takes_polygons: bool, content: bytes | None) -> Boxes:
    """A `class_count` of 0 allows any class.

    >>> parse(0, False, b"3 0.5 0.5 0.5 0.25").corners.tolist()
    [[0.25, 0.375, 0.75, 0.625]]
    """
    try:
        lines = [line.split() for line in (content or b"").decode("utf-8-sig").splitlines() if line.strip()]
        rows = [_box_around(line) if takes_polygons and len(line) > 6 else line for line in lines]
        numbers = np.array(rows, np.float64).reshape(len(lines), 5)
    except ValueError:
        remedy = "Write `CLASS X Y WIDTH HEIGHT`. Keypoints and scores are not read, and polygons only among boxes."
        raise BadInput("does not have five numbers a line.", remedy) from None
    classes, centres, sides = numbers[:, 0], numbers[:, 1:3], numbers[:, 3:]
    is_known = (classes >= 0) & (classes < (class_count or 2**31)) & (classes == classes.round())
    if not is_known.all():
        known = f"from 0 to {class_count - 1}, as there are {class_count} names" if class_count else "from 0"
        raise BadInput(f"has the class {classes[~is_known][0]:g}.", f"Number the classes {known}.")
    if (numbers[:, 1:] > LARGEST_SHARE).any():
        raise BadInput("seems to measure in pixels.", "Divide by the picture's width and height.")
    corners = np.hstack([centres - sides / 2, centres + sides / 2])
    return Boxes(corners, (classes.astype(np.int64),), in_shares=True)


def _box_around(polygon: list[str]) -> list[float]:
    """For a line `CLASS X1 Y1 X2 Y2 ...`, which Roboflow writes where an object was outlined."""
    points = np.array(polygon[1:], np.float64).reshape(-1, 2)
    low, high = points.min(0), points.max(0)
    if (high >= 2).any():
        raise ValueError("no share, but the mark of a visible keypoint")
    return [float(polygon[0]), *(low + high) / 2, *(high - low)]
