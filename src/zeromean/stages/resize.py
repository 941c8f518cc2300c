from collections.abc import Iterator
from typing import Annotated, Literal

from zeromean.core.errors import BadInput
from zeromean.core.stage import GridStage, Length, Standard, about
from zeromean.core.warp import Warp
from zeromean.geometry import resample


class Resize(GridStage, frozen=True):
    """Resize each image with antialiasing, like torchvision's Resize. Masks use nearest-neighbour."""

    resamples = True

    shorter: Annotated[Length | None, about("The new length of the shorter side.")] = None
    longer: Annotated[
        Length | None, about("The new length of the longer side. Follow it with `pad` for a letterbox.")
    ] = None
    size: Annotated[tuple[Length, Length] | None, about("The new [height, width].")] = None
    filter: Annotated[
        Literal["bilinear", "bicubic", "lanczos", "box", "nearest"], about("The resampling filter, as Pillow names it.")
    ] = "bilinear"
    exact: Annotated[bool, about("Match Pillow bit for bit. It is slower.")] = False

    def __post_init__(self) -> None:
        if [self.shorter, self.longer, self.size].count(None) != 2:
            raise ValueError("give either `shorter: 256` or `size: [height, width]`, or `longer: 640`.")

    def _new_size(self, height: int, width: int) -> tuple[int, int]:
        if self.longer is not None:
            longest = max(height, width)
            return max(int(self.longer * height / longest), 1), max(int(self.longer * width / longest), 1)
        if self.shorter is not None:
            shortest = min(height, width)
            return int(self.shorter * height / shortest), int(self.shorter * width / shortest)
        assert self.size is not None
        return self.size

    def warps(self, height: int, width: int) -> Iterator[Warp]:
        size = self._new_size(height, width)
        if size[0] * size[1] > max(1 << 28, height * width):
            raise BadInput("would grow to {} x {} pixels.".format(*size), "Give resize a `size`.")
        yield Warp.whole(size, self.filter, self.exact)

    def size_after(self, height: int | None, width: int | None) -> tuple[int | None, int | None]:
        return self.size or (self._new_size(height, width) if height and width else (None, None))

    def least_size(self, height: int, width: int) -> tuple[int, int]:
        if self.exact or self.filter == "nearest":
            return height, width
        rows, columns = self._new_size(height, width)
        return 4 * rows, 4 * columns

    def standard(self) -> Standard | None:
        return None if self.longer else Standard("resize", self.size, self.shorter, self.filter, self.exact)

    def facts(self) -> dict[str, str]:
        return {"resizer": "cykooz.resizer" if resample.is_fast(self.filter, self.exact) else "pillow"}

    def formula(self) -> str:
        if self.size:
            return "to {} x {}, {}".format(*self.size, self.filter)
        return f"the {'shorter' if self.shorter else 'longer'} side to {self.shorter or self.longer}, {self.filter}"
