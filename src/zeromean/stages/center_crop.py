from collections.abc import Iterator
from typing import Annotated, Literal

from zeromean.core.stage import GridStage, Size, Standard, about, sides
from zeromean.core.warp import Warp


class CenterCrop(GridStage, frozen=True):
    """Keep the middle of each image, like torchvision's CenterCrop. A smaller image is padded."""

    keeps_values, crops = True, True

    size: Size
    round: Annotated[
        Literal["even", "down"],
        about("How to round an offset of half a pixel: `even` as torchvision, `down` as Hugging Face."),
    ] = "even"

    def warps(self, height: int, width: int) -> Iterator[Warp]:
        rows, columns = sides(self.size)
        yield Warp((height, width), (self._offset(height, rows), self._offset(width, columns), rows, columns))

    def _offset(self, length: int, kept: int) -> int:
        if self.round == "down":
            return (length - kept) // 2
        if length < kept:
            return -((kept - length) // 2)
        return round((length - kept) / 2)  # Python rounds to even

    def standard(self) -> Standard:
        return Standard("crop", sides(self.size), rounds_down=self.round == "down")

    def size_after(self, height: int | None, width: int | None) -> tuple[int, int]:
        return sides(self.size)

    def pads(self) -> bool:
        return True

    def formula(self) -> str:
        return "the middle {} x {}".format(*sides(self.size))
