from collections.abc import Iterator

from zeromean.core.stage import GridStage, Size, sides
from zeromean.core.warp import Warp


class CenterCrop(GridStage, frozen=True):
    """Keep the middle, at torchvision's offsets. A smaller image is padded."""

    keeps_values, crops = True, True

    size: Size

    def warps(self, height: int, width: int) -> Iterator[Warp]:
        rows, columns = sides(self.size)
        yield Warp((height, width), (_offset(height, rows), _offset(width, columns), rows, columns))

    def size_after(self, height: int | None, width: int | None) -> tuple[int, int]:
        return sides(self.size)

    def pads(self) -> bool:
        return True

    def formula(self) -> str:
        return "the middle {} x {}".format(*sides(self.size))


def _offset(length: int, kept: int) -> int:
    """Python rounds a half to even, and so does torchvision."""
    return round((length - kept) / 2) if length >= kept else -((kept - length) // 2)
