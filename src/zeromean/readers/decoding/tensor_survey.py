"""Collects the types and sizes of decoded tensors, and finds the one type that all rows of a column are cast to."""

import msgspec
import numpy as np

from zeromean.core.batch import Array, Batch
from zeromean.core.conform import TensorType
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import FULL_SCALE, MIXED_DEPTHS, Column, Schema, pixels
from zeromean.core.wording import counted
from zeromean.readers.decoding.pixel_metadata import full_scale_in, metadata_in

#: Class numbers up to this are counted from 0, and a 255 beside them marks pixels to ignore, as in Pascal VOC.
_LARGEST_COUNTED_CLASS = 63


class TensorSurvey(msgspec.Struct):
    """What was seen in each column. A value is kept with the name of the first row that had it, for errors."""

    #: Type and channel count.
    kinds: dict[str, dict[tuple[str, int], str]] = {}
    #: The lengths of the other axes. Only two are kept, which is enough to tell that they differ.
    sizes: dict[str, dict[tuple[int, ...], str]] = {}
    #: The columns with missing values.
    gaps: set[str] = set()
    #: For images: the value of white, or 0 where there is none.
    full_scales: dict[str, dict[int, str]] = {}
    #: For the images of train: up to two of the nodata values in the files' headers.
    nodata: dict[str, list[float]] = {}
    #: For the masks of train: the columns that hold their type's largest value, and the largest of their other values.
    with_top: set[str] = set()
    below_top: dict[str, int] = {}

    def note(self, batch: Batch, columns: Schema, row_name: str) -> None:
        """Adds a batch, whose first row is called `row_name`."""
        for name, column in columns.items():
            if name not in batch.columns or not column.shape or column.is_ragged:
                continue
            values = batch.columns[name]
            self.kinds.setdefault(name, {}).setdefault((values.dtype.name, values.shape[-1]), row_name)
            self._add_size(name, values.shape[1:-1], row_name)
            if column.is_image:
                self.full_scales.setdefault(name, {}).setdefault(full_scale_in(batch, name), row_name)
                nodata = metadata_in(batch, name).nodata
                if nodata is not None:
                    self._add_nodata(name, [nodata])
            elif column.on_grid and values.dtype.kind in "iu":
                self._add_mask(name, values)
        self.gaps.update(batch.valid)

    def merge(self, other: "TensorSurvey", folder: str = "", is_train: bool = True) -> None:
        """Adds another survey in place, with `folder` before the names of its rows."""
        for name, kinds in other.kinds.items():
            for kind, row_name in kinds.items():
                self.kinds.setdefault(name, {}).setdefault(kind, folder + row_name)
            for size, row_name in other.sizes[name].items():
                self._add_size(name, size, folder + row_name)
        self.gaps |= other.gaps
        for name, full_scales in other.full_scales.items():
            for full_scale, row_name in full_scales.items():
                self.full_scales.setdefault(name, {}).setdefault(full_scale, folder + row_name)
        if is_train:
            for name, markers in other.nodata.items():
                self._add_nodata(name, markers)
            for name, largest in other.below_top.items():
                self.below_top[name] = max(largest, self.below_top.get(name, 0))
            self.with_top |= other.with_top

    def _add_size(self, name: str, size: tuple[int, ...], row_name: str) -> None:
        sizes = self.sizes.setdefault(name, {})
        if len(sizes) < 2:
            sizes.setdefault(size, row_name)

    def _add_nodata(self, name: str, markers: list[float]) -> None:
        self.nodata[name] = sorted({*self.nodata.get(name, ()), *markers})[:2]

    def _add_mask(self, name: str, mask: Array) -> None:
        largest = int(mask.max(initial=0))
        if largest == np.iinfo(mask.dtype).max:
            self.with_top.add(name)
            largest = int((mask + 1).max()) - 1  # the top wraps around to the bottom
        self.below_top[name] = max(largest, self.below_top.get(name, 0))

    def first_sizes(self) -> dict[str, tuple[int, ...]]:
        return {name: next(iter(sizes)) for name, sizes in self.sizes.items()}

    def check_one_size(self, columns: Schema) -> None:
        for name, sizes in self.sizes.items():
            if len(sizes) > 1:
                one, other = (f"{row} is {' x '.join(map(str, size))}" for size, row in sizes.items())
                if columns[name].on_grid:
                    remedy = "Add `resize: {shorter: 256}` and `center-crop: {size: 224}`, or `pad` or `tile`."
                else:
                    remedy = "Cut or pad the arrays to one shape."
                raise ZeromeanError(f"{one}, but {other}. A build needs one size.", remedy)

    def settled(self, name: str, guess: Column, saved: Column | None) -> tuple[Column, TensorType]:
        """The final description and type of a column. Its size stays open, since geometry may change it.

        Args:
            name: The column.
            guess: Its description from the first files.
            saved: Its description in a saved fit, which the data must match.
        """
        if guess.kind == "labels":
            column = self._settled_mask(name, guess, saved)
            return column, TensorType(column.dtype, 1)
        dtype, channels = _common_kind(self.kinds[name], saved, guess.on_grid)
        column = guess.but(dtype=dtype, shape=(*guess.shape[:-1], channels), gaps=name in self.gaps)
        if guess.on_grid:
            markers = self.nodata.get(name, [])
            shared_nodata = markers[0] if len(markers) == 1 else None
            nodata = saved.nodata if saved else shared_nodata
            full_scale = _common_full_scale(self.full_scales[name], saved)
            column = pixels(dtype, column.shape, full_scale).but(role=guess.role, gaps=column.gaps, nodata=nodata)
        return column, TensorType(dtype, channels)

    def _settled_mask(self, name: str, guess: Column, saved: Column | None) -> Column:
        dtypes = [dtype for dtype, _ in self.kinds[name]]
        if saved:  # its type is kept, unless new masks need a wider one
            return guess.but(dtype=np.result_type(*dtypes, saved.dtype).name, top_is_class=saved.top_is_class)
        top_is_ignored = 0 < self.below_top.get(name, 0) <= _LARGEST_COUNTED_CLASS
        return guess.but(dtype=np.result_type(*dtypes).name, top_is_class=name in self.with_top and not top_is_ignored)


def _common_full_scale(full_scales: dict[int, str], saved: Column | None) -> int | None:
    """The value of white for the whole column."""
    if saved is None:
        if 0 in full_scales:  # values in a unit, such as Hounsfield's, have no white
            return None
        return next(iter(full_scales)) if len(full_scales) == 1 else MIXED_DEPTHS
    # A fit of the type's whole range takes any depth, as those of format 1 did.
    if saved.full_scale and saved.full_scale != FULL_SCALE.get(saved.dtype):
        for full_scale, name in full_scales.items():
            if full_scale not in (0, saved.full_scale):
                fact = f"depths differ: the saved fit has white at {saved.full_scale}, but {name} at {full_scale}."
                remedy = "Build with `depth: 16` in load, which brings every file to one depth."
                raise ZeromeanError(fact, remedy, names_option=True)
    return saved.full_scale


def _common_kind(kinds: dict[tuple[str, int], str], saved: Column | None, is_image: bool) -> tuple[str, int]:
    """The type and channel count that all share. Grey images may lie among colour ones."""
    if saved:
        kinds = {(saved.dtype, saved.shape[-1] or 0): "the saved fit"} | kinds
    (dtype, channels), first = next(iter(kinds.items()))
    for (other_dtype, other_channels), name in kinds.items():
        if other_dtype != dtype:
            remedy = "Convert them to one type, or name a folder with one."
            if {dtype, other_dtype} == {"uint8", "uint16"} and is_image and not saved:
                remedy = "Set `depth: 8` or `depth: 16` in load."
            raise ZeromeanError(f"{first} holds {dtype}, but {name} holds {other_dtype}.", remedy, names_option=True)
        is_grey_and_colour = is_image and {other_channels, channels} == {1, 3}
        may_widen = is_grey_and_colour and not (saved and other_channels > channels)  # a grey fit stays grey
        if other_channels != channels and not may_widen:
            fact = f"{first} has {counted(channels, 'channel')}, but {name} has {other_channels}."
            remedy = "Choose channels with `bands` in load." if is_image else "Give every array the same channels."
            raise ZeromeanError(fact, remedy, names_option=True)
    return dtype, max(channels for _, channels in kinds)
