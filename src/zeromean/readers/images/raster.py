"""What a codec must ask before it decodes, and what it hands over."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from zeromean.core.batch import Array, Flags
from zeromean.core.errors import BadInput
from zeromean.system import memory

#: A frame's number, or `bands`.
Frame = int | str | None
#: `max-pixels` also bounds the bytes, at this many a pixel: a header may claim any number of bands.
_BYTES_A_PIXEL = 16


class Raster(Struct, gc=False):
    #: (height, width, channels), as stored, in the machine's byte order.
    pixels: Array
    #: The channel that is opacity, if the file says that one is.
    alpha: int | None = None
    premultiplied: bool = False
    orientation: int = 1
    nodata: float | None = None
    #: (height, width, 1), if the file tells which pixels are valid in another way than by `nodata`.
    valid: Flags | None = None


class Header(Struct, frozen=True):
    height: int
    width: int
    channels: int
    dtype: str

    @property
    def bytes(self) -> int:
        return self.height * self.width * self.channels * np.dtype(self.dtype).itemsize


class Gate:
    """Sees what a header claims before any pixel is decoded, and tells `on_large` of a large image."""

    def __init__(self, max_pixels: int, on_large: Callable[[Header], None] | None = None) -> None:
        self._max_pixels, self._on_large = max_pixels, on_large
        self._surely_small = min(max_pixels, memory.LARGE // 8)

    def admit(self, height: int, width: int, channels: int, dtype: str) -> None:
        if height * width * channels <= self._surely_small:
            return
        header = Header(height, width, channels, dtype)
        if height * width > self._max_pixels or header.bytes > self._max_pixels * _BYTES_A_PIXEL:
            bands = f" of {channels:,} bands" if channels > 4 else ""
            raise BadInput(f"claims {height:,} x {width:,} pixels{bands}.", "If it has them, raise `max-pixels`.")
        if self._on_large and header.bytes > memory.LARGE:
            self._on_large(header)


def pick_frame(count: int, wanted: Frame) -> int:
    if count > 1 and not isinstance(wanted, int):
        remedy = "Choose one with `frame: 0`, or for a TIFF's pages `frame: bands`."
        raise BadInput(f"holds {count} frames.", remedy).cured_by({"frame": 0})
    if count > 1 and isinstance(wanted, int) and wanted >= count:
        raise BadInput(f"holds {count} frames, numbered from 0, so it has no frame {wanted}.", "Lower `frame`.")
    return wanted if count > 1 and isinstance(wanted, int) else 0


def damaged(reason: object) -> BadInput:
    return BadInput(f"is damaged or cut short ({reason}).", "Replace or remove it.")
