from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np

from zeromean.core.errors import BadInput
from zeromean.core.picture import Picture
from zeromean.core.stage import ImageStage, Length, about, sides
from zeromean.stages import _resampling
from zeromean.stages.center_crop import CenterCrop


class Resize(ImageStage, frozen=True):
    """Resample with antialiasing, to the size that torchvision would choose. Masks take the nearest value."""

    shorter: Annotated[Length | None, about("The new length of the shorter side.")] = None
    size: Annotated[tuple[Length, Length] | None, about("The new [height, width].")] = None
    filter: Annotated[Literal["bilinear", "bicubic", "lanczos", "box", "nearest"], about("Pillow's name.")] = "bilinear"
    exact: Annotated[bool, about("Pillow's very pixels, more slowly.")] = False

    def __post_init__(self) -> None:
        if (self.shorter is None) == (self.size is None):
            raise ValueError("give either `shorter: 256` or `size: [height, width]`.")

    def _target(self, height: int, width: int) -> tuple[int, int]:
        if self.shorter is None:
            return sides(self.size or 0)
        return int(self.shorter * height / min(height, width)), int(self.shorter * width / min(height, width))

    def _fast(self) -> bool:
        return not self.exact and self.filter == "bilinear" and _resampling.HAS_FAST

    def apply(self, picture: Picture, crop: CenterCrop | None = None) -> Iterator[Picture]:
        size = self._target(*picture.size)
        if size[0] * size[1] > max(1 << 28, picture.size[0] * picture.size[1]):
            raise BadInput("would grow to {} x {} pixels.".format(*size), "Give resize a `size`.")
        box = crop.box(*size) if crop else (0, 0, *size)
        if picture.image.dtype.kind == "f" and (gaps := np.isnan(picture.image)).any():
            picture = picture._replace(valid=~gaps if picture.valid is None else picture.valid & ~gaps)
        if size == picture.size:
            yield picture.window(*box)
            return
        # Validity and masks take the nearest value, so they gain no new ones.
        if self.filter == "nearest" or picture.valid is not None or picture.mask is not None:
            result = picture.moved(lambda plane: _resampling.nearest(plane, size))
        else:
            result = picture
        if self._fast() and picture.valid is None and _resampling.suits_fast(picture.image, size, box):
            result = result if result is picture else result.window(*box)
            yield result._replace(image=_resampling.fast(picture.image, size, box))
            return
        if self.filter != "nearest":
            image = _resampling.smooth(picture.image, picture.valid, size, self.filter, result.image)
            result = result._replace(image=image)
        yield result.window(*box)

    def size_after(self, height: int | None, width: int | None) -> tuple[int | None, int | None]:
        return self.size or (self._target(height, width) if height and width else (None, None))

    def least_size(self, height: int, width: int) -> tuple[int, int]:
        if self.exact or self.filter == "nearest":
            return height, width
        rows, columns = self._target(height, width)
        return 4 * rows, 4 * columns

    def joined(self, following: ImageStage) -> ImageStage | None:
        return _ResizeThenCrop(self, following) if isinstance(following, CenterCrop) else None

    def facts(self) -> dict[str, str]:
        return {"resizer": "cykooz.resizer" if self._fast() else "pillow"}

    def formula(self) -> str:
        target = f"the shorter side to {self.shorter}" if self.shorter else "to {} x {}".format(*sides(self.size or 0))
        return f"{target}, {self.filter}"


class _ResizeThenCrop(ImageStage, frozen=True):
    """Resamples only the pixels that the crop keeps."""

    resize: Resize
    crop: CenterCrop

    def apply(self, picture: Picture) -> Iterator[Picture]:
        return self.resize.apply(picture, self.crop)

    def least_size(self, height: int, width: int) -> tuple[int, int]:
        return self.resize.least_size(height, width)
