"""One new image, decoded and shaped as a build would."""

import io
import os
from contextlib import suppress
from typing import Any

import numpy as np

from zeromean.core.batch import Batch
from zeromean.core.errors import BadInput, ZeromeanError
from zeromean.core.picture import to_batch
from zeromean.core.stage import through
from zeromean.plan.planner import Plan
from zeromean.readers.images.kinds import common_kind, conform, decoding_for
from zeromean.routing.pipeline import Pipeline
from zeromean.system import storage


class PictureReader:
    def __init__(self, pipeline: Pipeline, plan: Plan) -> None:
        self._schema = plan.loaded
        self._decoder, self._geometry = decoding_for(pipeline.load, pipeline.geometry, plan.loaded)
        # Once glibc has freed a block this large, it reuses smaller ones. Otherwise every picture's buffers are
        # fresh pages, and their faults take a third of the time.
        np.empty(16 << 20, np.uint8)

    def picture(self, sample: Any, mask: Any) -> Batch:
        name = os.fspath(sample) if isinstance(sample, str | os.PathLike) else "the image"
        if mask is not None and "mask" not in self._schema:
            raise ZeromeanError("this transform was fitted without masks. Leave `mask` out.")
        channels, shape = self._schema["image"].shape[2], list(getattr(sample, "shape", ()))
        if len(shape) == 3 and shape[0] == channels and shape[2] > max(shape[0], 4) and not self._decoder.load.bands:
            raise ZeromeanError(f"the image: has the shape {tuple(shape)}. Put the channels last: transpose(1, 2, 0).")
        try:
            decoded = self._decoder.picture(_content(sample), None if mask is None else _content(mask))
            if not (pictures := list(through(self._geometry, [decoded]))):
                raise BadInput("gives no picture.", "Is it smaller than a tile?")
        except BadInput as error:
            raise BadInput(f"{storage.shown(name)}: {error.fact}", error.remedy) from None
        image = pictures[0].image
        common_kind({(image.dtype.name, image.shape[2]): name}, self._schema["image"])
        return conform(self._schema, to_batch(pictures, {}), None)


def _content(sample: Any) -> Any:
    if isinstance(sample, str | os.PathLike):
        try:
            return storage.read(os.fspath(sample))
        except OSError as error:
            raise BadInput(f"cannot be read: {error.strerror or 'there is no such file'}.", "Check the path.") from None
    if isinstance(sample, io.IOBase):
        return _content(sample.read())
    if isinstance(sample, bytearray | memoryview):
        return bytes(sample)
    if isinstance(sample, bytes) or hasattr(sample, "getbands"):
        return sample
    with suppress(ValueError, TypeError):
        if (array := np.asarray(sample)).ndim in (2, 3) and array.dtype.kind in "buif":
            return array
    shape = f" of shape {tuple(sample.shape)}" if hasattr(sample, "shape") else ""
    raise BadInput(
        f"is {type(sample).__name__}{shape}.",
        "Give a path, bytes, a Pillow image, or a (height, width, channels) array.",
    )
