"""What happens to stored rows as they are read: the user's augmentation, and then any scaling that was deferred."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Array, Flags
from zeromean.core.errors import ZeromeanError
from zeromean.plan.deferral import Deferral, flags_name, unpacked
from zeromean.serve.augment import Augmentation
from zeromean.serve.stored_rows import Columns

#: How many levels a marker may lie from the colour of `fill`.
_MOST_OFFSET = 4
#: The most values that are scaled to find that colour.
_LARGEST_RAMP = 1 << 22


class _Marker(NamedTuple):
    """A colour that some channels of one row have at their gaps, and nowhere else."""

    row: int
    channels: slice
    colour: Array


class OnRead:
    """Turns a batch of stored rows into what a model gets.

    Gaps (padding and nodata) must come out as `fill`, but an augmentation moves pixels and knows nothing of validity
    flags. So gaps are chroma-keyed: they are painted in a colour that the picture lacks, close to the one that scales
    to `fill`. Whatever has that colour after the augmentation is a gap. Blended or jittered gaps become pixels.
    """

    def __init__(self, deferral: Deferral, augmentation: Augmentation | None) -> None:
        self._deferral, self._augmentation = deferral, augmentation
        self._fill_colours: dict[str, Array] = {}

    def __call__(self, columns: Columns, draw_seed: Callable[[], int]) -> Columns:
        valid = {}
        for name in self._deferral.steps:
            packed = columns.pop(flags_name(name), None)
            if packed is not None:
                valid[name] = unpacked(packed, columns[name].shape)
        if self._augmentation:
            columns, valid = self._augmented(self._augmentation, columns, valid, draw_seed)
        pixels = {name: columns[name] for name in self._deferral.steps if name in columns}
        return columns | self._deferral.scaled(pixels, valid)

    def _augmented(
        self, augmentation: Augmentation, columns: Columns, valid: dict[str, Flags], draw_seed: Callable[[], int]
    ) -> tuple[Columns, dict[str, Flags]]:
        markers = {name: self._paint_gaps(name, columns[name], flags) for name, flags in valid.items()}
        augmented = augmentation(columns, draw_seed)
        for name in self._deferral.steps.keys() & augmented.keys():
            self._check_augmented(name, columns[name], augmented[name])
        found = {
            name: self._find_gaps(name, augmented[name], marks) for name, marks in markers.items() if name in augmented
        }
        return augmented, found

    def _check_augmented(self, name: str, stored: Array, augmented: Array) -> None:
        """The fit is of the stored pixel levels. Values from 0 to 1 would be scaled wrongly, with no sign of it."""
        if augmented.dtype != stored.dtype:
            fact = f"turned {name!r} from {stored.dtype} into {augmented.dtype}."
            raise ZeromeanError(
                fact, "Leave out steps such as ToTensor and Normalize: Dataset scales afterwards.", place="augment"
            )
        channels = self._planes(name, stored).shape[1]
        if augmented.ndim != stored.ndim or self._planes(name, augmented).shape[1] != channels:
            layout = self._deferral.output.write.layout
            fact = f"turned {name!r} from the shape {stored.shape[1:]} into {augmented.shape[1:]}."
            raise ZeromeanError(fact, f"Keep its channels, in the layout {layout}.", place="augment")

    def _planes(self, name: str, cells: Array) -> Array:
        """A view with the channels right after the rows."""
        output = self._deferral.output
        return np.moveaxis(output.restored(output.schema[name], cells), -1, 1)

    def _paint_gaps(self, name: str, pixels: Array, valid: Flags) -> list[_Marker]:
        """Paints `pixels` in place, and returns the colours that it used."""
        if pixels.dtype.kind == "f":
            pixels[~valid] = np.nan  # floats need no marker colour
            return []
        markers = []
        for row, (planes, flags) in enumerate(zip(self._planes(name, pixels), self._planes(name, valid), strict=True)):
            if flags.all():
                continue
            # Padding is in all channels at once, and nodata may be in each by itself.
            together = (flags == flags[0]).all()
            for channels in [slice(None)] if together else [slice(band, band + 1) for band in range(len(planes))]:
                colour, present = self._fill_colour(name, pixels)[channels], flags[channels][0]
                unused = _unused_colour_near(colour, planes[channels], present)
                np.copyto(planes[channels], _as_planes(colour if unused is None else unused, planes), where=~present)
                if unused is not None:
                    markers.append(_Marker(row, channels, unused))
        return markers

    def _find_gaps(self, name: str, pixels: Array, markers: list[_Marker]) -> Flags:
        """Validity flags, which are False wherever a marker's colour shows."""
        valid = np.ones(pixels.shape, bool)
        for row, channels, colour in markers:
            planes = self._planes(name, pixels)[row, channels]
            self._planes(name, valid)[row, channels] = (planes != _as_planes(colour, planes)).any(axis=0)
        return valid

    def _fill_colour(self, name: str, pixels: Array) -> Array:
        """For each channel, the level that scales nearest to `fill`. It is 0 where they cannot all be tried."""
        if name not in self._fill_colours:
            output, channels = self._deferral.output, self._planes(name, pixels).shape[1]
            colour = np.zeros(channels, pixels.dtype)
            if channels * 256**pixels.itemsize <= _LARGEST_RAMP:
                limits = np.iinfo(pixels.dtype)
                levels = np.arange(limits.min, limits.max + 1, dtype=pixels.dtype)
                ramp = np.repeat(levels, channels).reshape(1, -1, *[1] * (pixels.ndim - 3), channels)
                with suppress(ZeromeanError):
                    scaled = self._deferral.scaled({name: output.laid_out(output.schema[name], ramp)}, {})[name]
                    distances = abs(self._planes(name, scaled).reshape(channels, -1) - output.write.fill)
                    colour = levels[distances.argmin(axis=1)]
            self._fill_colours[name] = colour
        return self._fill_colours[name]


def _as_planes(colour: Array, planes: Array) -> Array:
    """The colour in a shape that broadcasts against (channels, ...)."""
    return colour.reshape(-1, *[1] * (planes.ndim - 1))


def _unused_colour_near(colour: Array, planes: Array, present: Flags) -> Array | None:
    """The nearest colour that no present pixel has, among those that differ in the last channel alone."""
    alike = present & (planes[:-1] == _as_planes(colour[:-1], planes)).all(axis=0) if len(colour) > 1 else present
    used, limits = planes[-1][alike], np.iinfo(planes.dtype)
    for offset in sorted(range(-_MOST_OFFSET, _MOST_OFFSET + 1), key=abs):
        level = int(colour[-1]) + offset
        if limits.min <= level <= limits.max and not (used == level).any():
            return np.append(colour[:-1], level).astype(planes.dtype)
    return None
