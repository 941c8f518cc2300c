"""Decodes, resizes and crops the images, masks and arrays of one new row, as a build would."""

import io
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from zeromean.core.batch import PLACE, Batch
from zeromean.core.conform import conformed
from zeromean.core.errors import BadInput
from zeromean.core.schema import Column
from zeromean.geometry.chain import Chain
from zeromean.geometry.sample import to_batch
from zeromean.plan.planner import Plan
from zeromean.readers.decoding.row_decoder import RowDecoder
from zeromean.readers.decoding.tensor_survey import TensorSurvey
from zeromean.readers.images.raster import SizeGuard
from zeromean.routing.load import Load
from zeromean.system import storage


class SampleReader:
    def __init__(self, load: Load, plan: Plan) -> None:
        self._load = load
        #: Images, masks, signals and volumes.
        self.dense = {name: column for name, column in plan.loaded.items() if column.is_dense}
        #: Boxes, and after them the columns that have a value for each.
        self.ragged = {name: column for name, column in plan.loaded.items() if column.is_ragged}
        self._decoder = RowDecoder(load, self.dense | self.ragged, Chain(plan.early, measuring=False), is_fitted=True)
        # Once glibc has freed a block this large, it reuses smaller ones. Otherwise every picture's buffers are
        # fresh pages, and their faults take a third of the time.
        np.empty(16 << 20, np.uint8)

    def batch(self, given: Mapping[str, Any]) -> Batch:
        """One row, or one for each tile. `given` has some of `dense` and of `ragged`."""
        names = {name: shown_name(name, value) for name, value in given.items()}
        contents = {name: self._content(self.dense[name], value) for name, value in given.items() if name in self.dense}
        ragged = [name for name in self.ragged if name in given]
        if ragged:
            from zeromean.readers.boxes.annotation import given_boxes

            contents |= given_boxes(self.ragged, given)
        try:
            samples = list(self._decoder.samples(contents, SizeGuard(self._load.max_pixels)))
            if not samples:
                raise BadInput("yields no tile.", "Give an image at least as large as a tile.")
        except BadInput as error:
            raise BadInput(error.fact, error.remedy, place=names[error.place or next(iter(names))]) from None
        batch, types = to_batch(samples, self.ragged), {}
        for name in given.keys() & self.dense.keys() & batch.columns.keys():
            forms, saved = TensorSurvey(), self.dense[name]
            forms.note(batch, {name: saved}, names[name])
            types[name] = forms.settled(name, saved, saved)[1]
        return conformed(batch, len(batch), types, [*types, *ragged, PLACE])

    def _content(self, column: Column, value: Any) -> Any:
        """What the decoder takes. A bad value becomes a BadInput, which the decoder raises with the column's name."""
        try:
            return picture_of(value, column, self._load) if column.on_grid else _array(column, value)
        except BadInput as error:
            return error


def shown_name(column: str, value: Any) -> str:
    """What a message calls the value: its path, or else its column."""
    return storage.shown(os.fspath(value)) if isinstance(value, str | os.PathLike) else f"the {column}"


def _array(column: Column, value: Any) -> Any:
    """A signal or a volume. One of a single channel may leave that axis out."""
    with suppress(ValueError, TypeError):
        array = np.asarray(value)
        array = array[..., None] if array.ndim == len(column.axes) - 1 else array
        if array.ndim == len(column.axes) and array.dtype.kind in "buif":
            return array.astype(column.dtype) if np.dtype(column.dtype).kind == "f" else array
    raise BadInput(f"is not an array of numbers with the axes ({', '.join(column.axes)}).", "Give one, channels last.")


def picture_of(sample: Any, column: Column, load: Load) -> Any:
    """The bytes, Pillow image or array to decode for a column of images or masks."""
    shape = tuple(getattr(sample, "shape", ()))
    has_channels_first = len(shape) == 3 and shape[0] == column.shape[2] and shape[2] > max(shape[0], 4)
    if has_channels_first and column.is_image and not load.bands:
        raise BadInput(f"has the shape {shape}.", "Put the channels last: transpose(1, 2, 0).")
    if isinstance(sample, str | os.PathLike):
        try:
            return storage.read(os.fspath(sample))
        except OSError as error:
            raise BadInput(f"cannot be read: {error.strerror or 'there is no such file'}.", "Check the path.") from None
    if isinstance(sample, io.IOBase):
        return picture_of(sample.read(), column, load)
    if isinstance(sample, bytearray | memoryview):
        return bytes(sample)
    if isinstance(sample, bytes) or hasattr(sample, "getbands"):
        return sample
    with suppress(ValueError, TypeError):
        array = np.asarray(sample)
        if array.ndim in (2, 3) and array.dtype.kind in "buif":
            return array
    of_shape = f" of shape {shape}" if hasattr(sample, "shape") else ""
    raise BadInput(
        f"is {type(sample).__name__}{of_shape}.",
        "Give a path, bytes, a Pillow image, or a (height, width, channels) array.",
    )
