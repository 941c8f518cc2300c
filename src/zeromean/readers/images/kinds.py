"""Brings images to one type and channel count: that of all the input, or that of a saved fit."""

from collections.abc import Iterable, Iterator

import msgspec

from zeromean.core.batch import Batch
from zeromean.core.errors import PLUGIN_PACKAGE, ZeromeanError
from zeromean.core.picture import Picture
from zeromean.core.schema import Column, Schema
from zeromean.core.stage import ImageStage
from zeromean.readers.images import levels
from zeromean.readers.images.decoder import Decoder
from zeromean.routing.load import Load


def decoding_for(
    load: Load, geometry: tuple[ImageStage, ...], expected: Schema | None
) -> tuple[Decoder, tuple[ImageStage, ...]]:
    """With a saved fit of grey images, `color: auto` has come to mean grey."""
    masked, first = bool(load.masks) or "mask" in (expected or {}), next(iter(geometry), None)
    if expected and expected["image"].shape[2] == 1 and load.color == "auto":
        if any(type(stage).__module__.startswith(PLUGIN_PACKAGE) for stage in geometry):
            geometry += (_ToGrey(),)  # it may be the plug-in that makes one channel of three
        else:
            load = msgspec.structs.replace(load, color="gray")
    return Decoder(msgspec.structs.replace(load, path=""), first, masked), geometry


class _ToGrey(ImageStage, frozen=True):
    def apply(self, picture: Picture) -> Iterator[Picture]:
        image, valid = levels.recoloured(picture.image, picture.valid, "gray")
        yield picture._replace(image=image, valid=valid)


def common_kind(images: dict[tuple[str, int], str], saved: Column | None) -> tuple[str, int]:
    """The type and channel count that all share. `images` has the name of one image for each that occurs."""
    if saved:
        images = {(saved.dtype, saved.shape[2] or 0): "the saved fit"} | images
    (dtype, channels), first = next(iter(images.items()))
    for (other_dtype, other_channels), name in images.items():
        if other_dtype != dtype:
            convertible = {dtype, other_dtype} == {"uint8", "uint16"} and not saved
            remedy = (
                "Set `depth: 8` or `depth: 16` in load."
                if convertible
                else "Convert them to one type, or name a folder with one."
            )
            raise ZeromeanError(f"{first} holds {dtype}, but {name} holds {other_dtype}. {remedy}")
        if (other_channels != channels and {other_channels, channels} != {1, 3}) or (
            saved and other_channels > channels
        ):
            raise ZeromeanError(f"{first} has {channels} channels, but {name} has {other_channels}. Set `bands`.")
    return dtype, max(channels for _, channels in images)


def conform(schema: Schema, batch: Batch, names: Iterable[str] | None) -> Batch:
    """Grey among colour becomes colour, and masks get one type."""
    batch = batch.only(batch.columns if names is None else names)
    columns, valid = batch.columns, batch.valid
    if "image" in columns and columns["image"].shape[3] != (channels := schema["image"].shape[2] or 1):
        for planes in (columns, valid):
            if "image" in planes:
                planes["image"] = planes["image"].repeat(channels, 3)
    if "mask" in columns:
        columns["mask"] = columns["mask"].astype(schema["mask"].dtype, copy=False)
    return Batch(columns, valid)
