from collections.abc import Iterator

from zeromean.core.picture import Picture
from zeromean.core.stage import ImageStage, Size, sides


class CenterCrop(ImageStage, frozen=True):
    """Keep the middle, at torchvision's offsets. A smaller image is padded."""

    keeps_values = True

    size: Size

    def box(self, height: int, width: int) -> tuple[int, int, int, int]:
        """Top, left, height and width. Python rounds a half to even, and so does torchvision."""
        top, left = (
            round((have - want) / 2) if have >= want else -((want - have) // 2)
            for have, want in zip((height, width), sides(self.size), strict=True)
        )
        return top, left, *sides(self.size)

    def apply(self, picture: Picture) -> Iterator[Picture]:
        yield picture.window(*self.box(*picture.size))

    def size_after(self, height: int | None, width: int | None) -> tuple[int, int]:
        return sides(self.size)

    def pads(self) -> bool:
        return True

    def formula(self) -> str:
        return "the middle {} x {}".format(*sides(self.size))
