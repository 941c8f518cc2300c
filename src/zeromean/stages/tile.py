from collections.abc import Iterator
from typing import Annotated, Literal

from zeromean.core.errors import BadInput
from zeromean.core.stage import GridStage, Length, Pair, Size, about, sides
from zeromean.core.warp import Warp


class Tile(GridStage, frozen=True):
    """Cut each image into tiles, one row for each. A tile's id has its top and left, as in `a.tif#y00256-x00512`."""

    keeps_values, tiles = True, True

    size: Size
    stride: Annotated[Length | Pair | None, about("The step between tiles; by default `size`.")] = None
    edge: Annotated[Literal["pad", "drop"], about("Pad or drop the tiles that reach past the image's edge.")] = "pad"

    def _starts(self, length: int, size: int, stride: int) -> range:
        # Padded tiles stop once one has reached the edge.
        end = length - size + 1 if self.edge == "drop" else min(max(length - size, 0) + stride, length)
        return range(0, end, stride)

    def warps(self, height: int, width: int) -> Iterator[Warp]:
        size = sides(self.size)
        tops, lefts = map(self._starts, (height, width), size, sides(self.stride or size))
        if not tops or not lefts:
            raise BadInput(f"is {height} x {width}, smaller than one tile.", "Set `edge: pad`.")
        digits = max(5, len(str(max(height, width))))
        for top in tops:
            for left in lefts:
                yield Warp((height, width), (top, left, *size), place=f"#y{top:0{digits}}-x{left:0{digits}}")

    def size_after(self, height: int | None, width: int | None) -> tuple[int, int]:
        return sides(self.size)

    def pads(self) -> bool:
        return self.edge == "pad"

    def formula(self) -> str:
        return "tiles of {} x {}".format(*sides(self.size))
