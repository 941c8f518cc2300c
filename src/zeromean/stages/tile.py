from collections.abc import Iterator
from typing import Annotated, Literal

from zeromean.core.errors import BadInput
from zeromean.core.picture import Picture
from zeromean.core.stage import ImageStage, Length, Pair, Size, about, sides


class Tile(ImageStage, frozen=True):
    """Cut a scene into tiles, row by row. The id gains the tile's top and left, as in `a.tif#y00256-x00512`."""

    keeps_values, tiles = True, True

    size: Size
    stride: Annotated[Length | Pair | None, about("The step between tiles; by default `size`.")] = None
    edge: Annotated[Literal["pad", "drop"], about("What happens to tiles that reach past the edge.")] = "pad"

    def _starts(self, length: int, size: int, stride: int) -> range:
        # Padded tiles stop once one has reached the edge.
        end = length - size + 1 if self.edge == "drop" else min(max(length - size, 0) + stride, length)
        return range(0, end, stride)

    def apply(self, picture: Picture) -> Iterator[Picture]:
        size = sides(self.size)
        tops, lefts = map(self._starts, picture.size, size, sides(self.stride or size))
        if not tops or not lefts:
            raise BadInput("is {} x {}, smaller than one tile.".format(*picture.size), "Set `edge: pad`.")
        digits = max(5, len(str(max(picture.size))))
        for top in tops:
            for left in lefts:
                yield picture.window(top, left, *size)._replace(
                    place=f"{picture.place}#y{top:0{digits}}-x{left:0{digits}}"
                )

    def size_after(self, height: int | None, width: int | None) -> tuple[int, int]:
        return sides(self.size)

    def pads(self) -> bool:
        return self.edge == "pad"

    def formula(self) -> str:
        return "tiles of {} x {}".format(*sides(self.size))
