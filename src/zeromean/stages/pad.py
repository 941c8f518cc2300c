from collections.abc import Iterator

from zeromean.core.errors import BadInput
from zeromean.core.stage import GridStage, Size, sides
from zeromean.core.warp import Warp


class Pad(GridStage, frozen=True):
    """Pad each image on all sides to a fixed size. Padding is left out of all statistics."""

    keeps_values = True

    size: Size

    def warps(self, height: int, width: int) -> Iterator[Warp]:
        rows, columns = sides(self.size)
        if height > rows or width > columns:
            fact = f"is {height} x {width}, too large to pad to {rows} x {columns}."
            raise BadInput(fact, "Raise pad's `size`, or use `center-crop`, which crops and pads.")
        above, left = (rows - height) // 2, (columns - width) // 2
        yield Warp((height, width), (-above, -left, rows, columns))

    def size_after(self, height: int | None, width: int | None) -> tuple[int, int]:
        return sides(self.size)

    def pads(self) -> bool:
        return True

    def formula(self) -> str:
        return "centred on {} x {}".format(*sides(self.size))
