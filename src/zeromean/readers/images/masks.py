"""From a mask's stored pixels to one class number a pixel."""

from typing import Any

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import BadInput
from zeromean.routing.mask_values import MaskValues

#: Masks with more have soft edges, whose colours are no classes.
MOST_COLOURS = 64


def class_numbers(pixels: Array, values: MaskValues | None) -> Array:
    """Without `values`, the stored numbers are the classes."""
    if values and values.by_colour:
        return _looked_up(_colour_numbers(pixels), values)
    if pixels.shape[2] > 1 and not (pixels == pixels[..., :1]).all():
        example = '`mask-values: {"#000000": 0, "#804080": 1}`'
        remedy = f"Give each colour its class in load, as in {example}. For a set in colour, `init` writes it."
        raise BadInput("is in colour.", remedy, cure=_numbering(_colour_numbers(pixels)) if _is_rgb(pixels) else None)
    return _looked_up(pixels[..., :1], values) if values else pixels[..., :1]


def _numbering(colours: Array) -> dict[str, Any]:
    """The option that gives each of these colours a class."""
    distinct = np.unique(colours).tolist()
    classes = {f"#{colour:06x}": number for number, colour in enumerate(distinct[: MOST_COLOURS + 1])}
    return {"mask_values": classes}


def _is_rgb(pixels: Array) -> bool:
    return pixels.dtype == np.uint8 and pixels.shape[2] in (1, 3)


def _colour_numbers(pixels: Array) -> Array:
    if not _is_rgb(pixels):
        raise BadInput(
            "is neither grey nor RGB of 8 bits.", "Give `mask-values` its stored values in place of colours."
        )
    red, green, blue = np.moveaxis(np.broadcast_to(pixels, (*pixels.shape[:2], 3)), 2, 0).astype(np.int32)
    numbers: Array = red << 16 | green << 8 | blue
    return numbers[..., None]


def _looked_up(stored: Array, values: MaskValues) -> Array:
    lows, highs, classes = np.array(values.ranges).T
    classes = np.append(classes, values.other or 0)
    # A mask is mostly long runs of one value, so each run is looked up once.
    flat = stored.reshape(-1)
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    runs = flat[starts]
    places = np.searchsorted(lows, runs, "right") - 1
    is_listed = (places >= 0) & (runs <= highs[places])
    if values.other is None and not is_listed.all():
        value = runs[is_listed.argmin()].item()
        shown = f'"#{value:06x}"' if values.by_colour else value
        remedy = "Add it to `mask-values`, or give `other` a class there."
        raise BadInput(
            f"holds {shown}, which has no class.", remedy, cure=_numbering(runs) if values.by_colour else None
        )
    dtype = np.result_type(np.min_scalar_type(classes.min()), np.min_scalar_type(classes.max()))
    numbers = classes.astype(dtype)[np.where(is_listed, places, -1)]
    return np.repeat(numbers, np.diff(starts, append=len(flat))).reshape(stored.shape)
