"""What all codecs share: the size check before decoding, the decoded `Raster`, and common errors."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from zeromean.core.batch import Array, Flags
from zeromean.core.errors import BadInput
from zeromean.system import memory

#: A frame's number, or `bands`.
Frame = int | str | None
#: From an upright picture's height and width to the least that the stages after it need.
LeastSize = Callable[[int, int], tuple[int, int]]
#: `max-pixels` also bounds the bytes, at this many a pixel: a header may claim any number of bands.
_BYTES_A_PIXEL = 16


class Raster(Struct, gc=False):
    """Decoded pixels, and what the file says about their meaning."""

    #: (height, width, channels), as stored, in the machine's byte order.
    pixels: Array
    #: The channel that is opacity, if the file says that one is.
    alpha: int | None = None
    premultiplied: bool = False
    orientation: int = 1
    nodata: float | None = None
    #: (height, width, 1), if the file tells which pixels are valid in another way than by `nodata`.
    valid: Flags | None = None
    #: The value of white, where the file states another than the type's largest: 4095 for 12 bits.
    full_scale: int | None = None
    #: Whether the compression has changed values. In a mask it makes new classes along every edge.
    lossy: bool = False


class Header(Struct, frozen=True):
    height: int
    width: int
    channels: int
    dtype: str
    full_scale: int | None = None

    @property
    def bytes(self) -> int:
        return self.height * self.width * self.channels * np.dtype(self.dtype).itemsize


class SizeGuard:
    """Guards against decompression bombs. A codec calls `check` with the header's size before it decodes any pixel.

    Args:
        max_pixels: Larger images are refused.
        on_large: Is called for an image that is allowed but large, for example to wait for free memory.
    """

    def __init__(self, max_pixels: int, on_large: Callable[[Header], None] | None = None) -> None:
        self._max_pixels, self._on_large = max_pixels, on_large
        self._surely_small = min(max_pixels, memory.LARGE // 8)

    def check(self, height: int, width: int, channels: int, dtype: str) -> None:
        if height * width * channels <= self._surely_small:
            return
        header = Header(height, width, channels, dtype)
        if height * width > self._max_pixels or header.bytes > self._max_pixels * _BYTES_A_PIXEL:
            bands = f" of {channels:,} bands" if channels > 4 else ""
            raise BadInput(
                f"claims {height:,} x {width:,} pixels{bands}.", "If it is really that large, raise `max-pixels`."
            )
        if self._on_large and header.bytes > memory.LARGE:
            self._on_large(header)


def pick_frame(count: int, wanted: Frame) -> int:
    """The index of the frame to decode, given the option `frame`."""
    if count <= 1:
        return 0
    if not isinstance(wanted, int):
        remedy = "Choose one with `frame: 0`, or for a TIFF's pages `frame: bands`."
        raise BadInput(f"holds {count} frames.", remedy, cure={"frame": 0})
    if wanted >= count:
        raise BadInput(f"holds {count} frames, numbered from 0, so it has no frame {wanted}.", "Lower `frame`.")
    return wanted


def full_scale_of(bits: int, pixels: Array) -> int | None:
    """The value of white at a stated depth, if that depth does not fill the pixels' type."""
    return 2**bits - 1 if pixels.dtype.kind == "u" and bits < 8 * pixels.itemsize else None


def needs_extra(format: str, name: str) -> BadInput:
    remedy = f"It needs the extra zeromean[{name}]. In zeromean's folder, run: pip install '.[{name}]'"
    return BadInput(f"is a {format} picture.", remedy)


def damaged(reason: object) -> BadInput:
    on_one_line = " ".join(str(reason).split())
    return BadInput(f"is damaged or cut short ({on_one_line}).", "Replace or remove it.")
