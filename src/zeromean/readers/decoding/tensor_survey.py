"""The types and shapes that decoded tensors have, and the one type that a column's rows are brought to."""

import msgspec
import numpy as np

from zeromean.core.batch import Array, Batch
from zeromean.core.conform import TensorType
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import FULL_SCALE, MIXED_DEPTHS, Column, Schema, pixels
from zeromean.readers.decoding.pixel_metadata import full_scale_in, stated_in

#: Class numbers up to this are counted from 0, and a 255 beside them marks pixels to ignore, as in Pascal VOC.
_LARGEST_COUNTED_CLASS = 63


class TensorSurvey(msgspec.Struct):
    """By column, with the name of the first row that had each."""

    #: Type and channel count.
    kinds: dict[str, dict[tuple[str, int], str]] = {}
    #: The lengths of the other axes. Two are enough to tell that they differ.
    sizes: dict[str, dict[tuple[int, ...], str]] = {}
    gaps: set[str] = set()
    #: Of images: the value of white, or 0 where there is none.
    full_scales: dict[str, dict[int, str]] = {}
    #: Of train's images: the files' own nodata. Two are enough here too.
    nodata: dict[str, list[float]] = {}
    #: Of train's masks: those that hold their type's largest value, and the largest of each one's other values.
    with_top: set[str] = set()
    below_top: dict[str, int] = {}

    def note(self, batch: Batch, columns: Schema, row_name: str) -> None:
        for name, column in columns.items():
            if name in batch.columns and column.shape and not column.is_ragged:
                values = batch.columns[name]
                self._add(name, (values.dtype.name, values.shape[-1]), values.shape[1:-1], row_name)
                if column.is_image:
                    self._note_statements(name, batch, row_name)
                elif column.on_grid and values.dtype.kind in "iu":
                    self._note_classes(name, values)
        self.gaps.update(batch.valid)

    def _note_statements(self, name: str, batch: Batch, row_name: str) -> None:
        self.full_scales.setdefault(name, {}).setdefault(full_scale_in(batch, name), row_name)
        nodata = stated_in(batch, name).nodata
        if nodata is not None:
            self._add_nodata(name, [nodata])

    def _add_nodata(self, name: str, markers: list[float]) -> None:
        self.nodata[name] = sorted({*self.nodata.get(name, ()), *markers})[:2]

    def _note_classes(self, name: str, mask: Array) -> None:
        largest = int(mask.max(initial=0))
        if largest == np.iinfo(mask.dtype).max:
            self.with_top.add(name)
            largest = int((mask + 1).max()) - 1  # the top wraps around to the bottom
        self.below_top[name] = max(largest, self.below_top.get(name, 0))

    def _add(self, name: str, kind: tuple[str, int] | None, size: tuple[int, ...] | None, row_name: str) -> None:
        if kind is not None:
            self.kinds.setdefault(name, {}).setdefault(kind, row_name)
        if size is not None and len(self.sizes.setdefault(name, {})) < 2:
            self.sizes[name].setdefault(size, row_name)

    def merge(self, other: "TensorSurvey", folder: str = "", is_train: bool = True) -> None:
        """Adds the other's, with `folder` before its names."""
        for name, kinds in other.kinds.items():
            for kind, row_name in kinds.items():
                self._add(name, kind, None, folder + row_name)
            for size, row_name in other.sizes[name].items():
                self._add(name, None, size, folder + row_name)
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

    def first_sizes(self) -> dict[str, tuple[int, ...]]:
        return {name: next(iter(sizes)) for name, sizes in self.sizes.items()}

    def check_one_size(self, columns: Schema) -> None:
        for name, sizes in self.sizes.items():
            if len(sizes) > 1:
                one, other = (f"{row} is {' x '.join(map(str, size))}" for size, row in sizes.items())
                remedy = "Add `resize: {shorter: 256}` and `center-crop: {size: 224}`, or `pad` or `tile`."
                remedy = remedy if columns[name].on_grid else "Cut or pad the arrays to one shape."
                raise ZeromeanError(f"{one}, but {other}. A build needs one size.", remedy)

    def settled(self, name: str, guess: Column, saved: Column | None) -> tuple[Column, TensorType]:
        """A column as it was loaded, by all of its rows. Its size stays open, since geometry may change it."""
        if guess.kind == "labels":
            # A saved fit keeps its type, unless new masks need a wider one.
            dtype = np.result_type(*(dtype for dtype, _ in self.kinds[name]), *([saved.dtype] if saved else [])).name
            top_is_ignored = 0 < self.below_top.get(name, 0) <= _LARGEST_COUNTED_CLASS
            top_is_class = saved.top_is_class if saved else name in self.with_top and not top_is_ignored
            return guess.but(dtype=dtype, top_is_class=top_is_class), TensorType(dtype, 1)
        dtype, channels = _common_kind(self.kinds[name], saved, guess.on_grid)
        column = guess.but(dtype=dtype, shape=(*guess.shape[:-1], channels), gaps=name in self.gaps)
        if guess.on_grid:
            markers = self.nodata.get(name, [])
            nodata = saved.nodata if saved else markers[0] if len(markers) == 1 else None
            full_scale = _common_full_scale(self.full_scales[name], saved)
            column = pixels(dtype, column.shape, full_scale).but(role=guess.role, gaps=column.gaps, nodata=nodata)
        return column, TensorType(dtype, channels)


def _common_full_scale(full_scales: dict[int, str], saved: Column | None) -> int | None:
    if saved is None:
        if 0 in full_scales:  # values in a unit, such as Hounsfield's, have no white
            return None
        return next(iter(full_scales)) if len(full_scales) == 1 else MIXED_DEPTHS
    # A fit of the type's whole range takes any depth, as those of format 1 did.
    if saved.full_scale and saved.full_scale != FULL_SCALE.get(saved.dtype):
        for full_scale, name in full_scales.items():
            if full_scale not in (0, saved.full_scale):
                fact = f"the saved fit has white at {saved.full_scale}, but {name} at {full_scale}."
                raise ZeromeanError(
                    fact, "Build with `depth: 16` in load, which brings every file to one depth.", names_option=True
                )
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
        may_widen = is_image and {other_channels, channels} == {1, 3} and not (saved and other_channels > channels)
        if other_channels != channels and not may_widen:
            fact = f"{first} has {channels} channels, but {name} has {other_channels}."
            raise ZeromeanError(
                fact, "Set `bands`." if is_image else "Give every array the same channels.", names_option=True
            )
    return dtype, max(channels for _, channels in kinds)
