from collections.abc import Iterator

from zeromean.core.errors import BadInput
from zeromean.core.stage import GridStage, Size, sides
from zeromean.core.warp import Warp


class Pad(GridStage, frozen=True):
    """Centre the image on a larger canvas. Padding never enters a statistic."""

    keeps_values = True

    size: Size

    def warps(self, height: int, width: int) -> Iterator[Warp]:
        rows, columns = sides(self.size)
        if height > rows or width > columns:
            fact = f"is {height} x {width}, too large to pad to {rows} x {columns}."
            raise BadInput(fact, "Raise pad's `size`, or use `center-crop`, which crops and pads.")
        yield Warp((height, width), (-((rows - height) // 2), -((columns - width) // 2), rows, columns))

    def size_after(self, height: int | None, width: int | None) -> tuple[int, int]:
        return sides(self.size)

    def pads(self) -> bool:
        return True

    def formula(self) -> str:
        return "centred on {} x {}".format(*sides(self.size))
