from collections.abc import Iterator

from zeromean.core.errors import BadInput
from zeromean.core.picture import Picture
from zeromean.core.stage import ImageStage, Size, sides


class Pad(ImageStage, frozen=True):
    """Centre the image on a larger canvas. Padding never enters a statistic."""

    keeps_values = True

    size: Size

    def apply(self, picture: Picture) -> Iterator[Picture]:
        (height, width), (rows, columns) = sides(self.size), picture.size
        if rows > height or columns > width:
            fact = f"is {rows} x {columns}, too large to pad to {height} x {width}."
            raise BadInput(fact, "Raise pad's `size`, or use `center-crop`, which crops and pads.")
        yield picture.window(-((height - rows) // 2), -((width - columns) // 2), height, width)

    def size_after(self, height: int | None, width: int | None) -> tuple[int, int]:
        return sides(self.size)

    def pads(self) -> bool:
        return True

    def formula(self) -> str:
        return "centred on {} x {}".format(*sides(self.size))
