"""What the three formats have in common: the boxes of one picture, and the annotations of one path."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import BadInput, listed
from zeromean.core.hashing import digest_of
from zeromean.core.schema import Column, Schema
from zeromean.core.source import Fault, FileSet
from zeromean.core.warp import Warp
from zeromean.geometry import boxes
from zeromean.geometry.orientation import turned_size
from zeromean.readers.trees import Tree


def box_columns(image: str, classes: tuple[str, ...] = (), mark: str | None = None) -> Schema:
    """`boxes` is the file column. The others have a value for each box, and are decoded with it."""
    corners = Column(kind="boxes", dtype="float32", shape=(None, 4), axes=("item", "channel"), role="target")
    labels = Column(kind="labels", dtype="int64", shape=(None,), axes=("item",), role="target", follows="boxes")
    columns = {"boxes": corners.but(follows=image), "box_labels": labels.but(names=classes)}
    return columns | ({mark: labels.but(dtype="uint8")} if mark else {})


class Boxes(NamedTuple):
    """One picture's boxes, as a file set gives them to the decoder."""

    #: (count, 4): x1, y1, x2 and y2.
    corners: Array
    #: The class of each box, and its mark if the format has one.
    details: tuple[Array, ...]
    #: The height and width that the annotation gives for its picture, if it does.
    stated_size: tuple[int, int] | None = None
    #: Whether the corners are shares of the width and the height, and not pixels.
    in_shares: bool = False
    #: The annotation's file, for messages. A caller's boxes have none.
    file: str = ""

    @property
    def digest(self) -> str:
        arrays = [array.tobytes() for array in (self.corners, *self.details)]
        return digest_of(arrays, self.stated_size, self.in_shares)

    def placed_on(self, size: tuple[int, int], orientation: int, drawn_on: str) -> tuple[Array, ...]:
        """The corners in the pixels of the upright picture, which has this size, and then the details.

        `drawn_on` is `upright` or `stored`. It counts only where the stated size does not tell.
        """
        stored_size = turned_size(size, orientation)
        if self.stated_size not in (None, size, stored_size):
            fact = "is {} x {}, but its boxes are for {} x {} (height x width).".format(*size, *self.stated_size or ())
            raise BadInput(fact, "Use the picture that was annotated, or scale its boxes and mend the size.")
        size_tells = self.stated_size is not None and size != stored_size
        is_stored = self.stated_size == stored_size if size_tells else drawn_on == "stored"
        extent = (1, 1) if self.in_shares else stored_size if is_stored else size
        has_area = np.isfinite(self.corners).all(1) & (self.corners[:, 2:] > self.corners[:, :2]).all(1)
        if has_area.all():
            corners, has_area = boxes.warped(
                self.corners, extent, Warp.whole(size, turn=orientation if is_stored else 1)
            )
        if not has_area.all():
            raise self._no_area(int(has_area.argmin()))
        return corners, *self.details

    def _no_area(self, box: int) -> BadInput:
        which = f"number {box + 1} of {len(self.corners)}" + (f" in {self.file}" if self.file else "")
        span = "from ({:g}, {:g}) to ({:g}, {:g})".format(*self.corners[box]) + " in shares" * self.in_shares
        return BadInput(f"has a box with no area within it: {which}, {span}.", "Mend or remove that box.")


def given_boxes(columns: Schema, row: Mapping[str, Any]) -> dict[str, Boxes]:
    """A caller's boxes, by their column. The first of `columns` has the corners. A detail that `row` lacks is zero."""
    name, *details = columns
    try:
        corners = np.asarray(row[name], np.float64)
        corners = corners.reshape(len(corners), 4)
        zeros = np.zeros(len(corners))
        values = [np.asarray(row.get(detail, zeros), columns[detail].dtype).reshape(len(corners)) for detail in details]
    except (KeyError, TypeError, ValueError):
        remedy = f"Give a (count, 4) array of x1, y1, x2 and y2, and in {listed(details)} a number for each box."
        raise BadInput("cannot be read.", remedy, place=f"the {name}") from None
    return {name: Boxes(corners, tuple(values))}


def stated_size(height: float, width: float) -> tuple[int, int] | None:
    """Labelling tools write 0 for a size that they do not know."""
    return (round(height), round(width)) if 0 < height < 2**31 and 0 < width < 2**31 else None


def distinct(classes: list[tuple[int, str]]) -> list[str]:
    """Two classes of one name stay two. The later one gets its number added.

    >>> distinct([(0, "crane"), (1, "cat"), (2, "crane")])
    ['crane', 'cat', 'crane (2)']
    """
    names: dict[str, None] = {}
    for number, name in classes:
        names[f"{name} ({number})" if name in names else name] = None
    return list(names)


class Annotations(Protocol):
    """What one path of `boxes` holds."""

    #: The column of the format's marks.
    mark: str | None
    #: Whether the format names the pictures that have no objects too.
    lists_all_pictures: bool
    #: The cells of the file column: each is the name of a picture, or like it but for the folder and the suffix.
    names: Sequence[str]
    #: The name of each class, with what the classes are sorted by.
    classes: dict[str, int | str]
    #: Annotations that name no picture at all.
    faults: list[Fault]

    def file_set(self, classes: tuple[str, ...]) -> FileSet:
        """Gives `Boxes` for each name, numbered by these classes. The empty name has no boxes."""

    def only_annotations(self, names: Sequence[str]) -> list[str]:
        """Those of some `names` that are annotations indeed, and not a README among them."""


class AnnotationFiles(NamedTuple):
    """A file for each picture. A picture with no objects may have none, and then has the empty name."""

    tree: Tree
    #: Takes a file's content, or None where there is no file. Raises BadInput.
    parse: Callable[[bytes | None], Boxes]

    def only(self, names: Sequence[str]) -> "AnnotationFiles":
        if self.tree.members is None:
            return self
        return self._replace(tree=self.tree.only([name for name in names if name]))

    def size(self, name: str) -> int:
        return 0

    def read_each(self, names: Sequence[str]) -> Iterator[Boxes | BadInput]:
        folder = os.path.basename(self.tree.root)  # a longer path would tie the manifest to where the files lie
        contents = self.tree.read_each([name for name in names if name])
        for name in names:
            content = next(contents) if name else None
            try:
                if isinstance(content, BadInput):
                    raise content
                yield self.parse(content)._replace(file=f"{folder}/{name}")
            except BadInput as error:
                yield BadInput(f"has its boxes in {name!r}, which {error.fact}", error.remedy)
