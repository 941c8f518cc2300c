"""One picture's boxes, as a file set gives them to the decoder."""

from typing import NamedTuple

from zeromean.core.batch import Array
from zeromean.core.errors import BadInput
from zeromean.core.hashing import digest
from zeromean.core.schema import Column, Schema
from zeromean.core.warp import Warp
from zeromean.geometry import boxes


def box_columns(image: str, classes: tuple[str, ...] = ()) -> Schema:
    """`boxes` is the file column. `box_labels` is decoded with it."""
    corners = Column(kind="boxes", dtype="float32", shape=(None, 4), axes=("item", "channel"), role="target")
    labels = Column(kind="labels", dtype="int64", shape=(None,), axes=("item",), role="target", names=classes)
    return {"boxes": corners.but(follows=image), "box_labels": labels.but(follows="boxes")}


class Boxes(NamedTuple):
    #: (count, 4): x1, y1, x2 and y2, as shares of the upright picture's width and height.
    corners: Array
    labels: Array

    @property
    def digest(self) -> str:
        return digest(self.corners.tobytes() + self.labels.tobytes())

    def placed_on(self, size: tuple[int, int], orientation: int) -> tuple[Array, Array]:
        """The corners in the pixels of the upright picture, which has this size, and the labels."""
        corners, kept = boxes.warped(self.corners, (1, 1), Warp.whole(size))
        if not kept.all():
            raise BadInput("has a box with no area within it.", "Mend or remove that box.")
        return corners, self.labels
