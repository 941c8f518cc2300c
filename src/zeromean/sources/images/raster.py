"""What a codec hands over, before any option of `load` is applied."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from zeromean.core.batch import Array
from zeromean.core.errors import BadInput

#: Called with the header's height, width, channels and type before any pixel is decoded. It may refuse.
Admit: TypeAlias = Callable[[int, int, int, str], None]


class Raster(NamedTuple):
    #: (height, width, channels), as stored.
    pixels: Array
    #: The channel that is opacity, if the file says that one is.
    alpha: int | None = None
    premultiplied: bool = False
    orientation: int = 1
    nodata: float | None = None


def pick_frame(count: int, wanted: int | str | None) -> int:
    if count > 1 and not isinstance(wanted, int):
        raise BadInput(f"holds {count} frames.", "Choose one with `frame: 0`, or for a TIFF's pages `frame: bands`.")
    if count > 1 and isinstance(wanted, int) and wanted >= count:
        raise BadInput(f"holds {count} frames, numbered from 0, so it has no frame {wanted}.", "Lower `frame`.")
    return wanted if count > 1 and isinstance(wanted, int) else 0


def damaged(reason: object) -> BadInput:
    return BadInput(f"is damaged or cut short ({reason}).", "Replace or remove it.")
