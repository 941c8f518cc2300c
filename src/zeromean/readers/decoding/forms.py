"""The types and shapes that decoded tensors have, and the one type that a column's rows are brought to."""

import msgspec
import numpy as np

from zeromean.core.batch import Batch
from zeromean.core.conform import TensorType
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column, Schema, pixels


class Forms(msgspec.Struct):
    """By column, with the name of the first row that had each."""

    #: Type and channel count.
    kinds: dict[str, dict[tuple[str, int], str]] = {}
    #: The lengths of the other axes. Two are enough to tell that they differ.
    sizes: dict[str, dict[tuple[int, ...], str]] = {}
    gaps: set[str] = set()

    def note(self, batch: Batch, columns: Schema, row_name: str) -> None:
        for name, column in columns.items():
            if name in batch.columns and column.shape and not column.is_ragged:
                values = batch.columns[name]
                self._add(name, (values.dtype.name, values.shape[-1]), values.shape[1:-1], row_name)
        self.gaps.update(batch.valid)

    def _add(self, name: str, kind: tuple[str, int] | None, size: tuple[int, ...] | None, row_name: str) -> None:
        if kind is not None:
            self.kinds.setdefault(name, {}).setdefault(kind, row_name)
        if size is not None and len(self.sizes.setdefault(name, {})) < 2:
            self.sizes[name].setdefault(size, row_name)

    def merge(self, other: "Forms", folder: str = "") -> None:
        """Adds the other's, with `folder` before its names."""
        for name, kinds in other.kinds.items():
            for kind, row_name in kinds.items():
                self._add(name, kind, None, folder + row_name)
            for size, row_name in other.sizes[name].items():
                self._add(name, None, size, folder + row_name)
        self.gaps |= other.gaps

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
            return guess.but(dtype=dtype), TensorType(dtype, 1)
        dtype, channels = _common_kind(self.kinds[name], saved, guess.on_grid)
        column = guess.but(dtype=dtype, shape=(*guess.shape[:-1], channels), gaps=name in self.gaps)
        if guess.on_grid:
            column = pixels(dtype, column.shape).but(role=guess.role, gaps=column.gaps)
        return column, TensorType(dtype, channels)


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
            raise ZeromeanError(f"{first} holds {dtype}, but {name} holds {other_dtype}.", remedy)
        may_widen = is_image and {other_channels, channels} == {1, 3} and not (saved and other_channels > channels)
        if other_channels != channels and not may_widen:
            fact = f"{first} has {channels} channels, but {name} has {other_channels}."
            raise ZeromeanError(fact, "Set `bands`." if is_image else "Give every array the same channels.")
    return dtype, max(channels for _, channels in kinds)
