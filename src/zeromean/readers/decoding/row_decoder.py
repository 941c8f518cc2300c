"""Decodes the files of one row into samples. Builds and `Transform` both use it, so they get the same pixels."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from zeromean.core.errors import BadInput
from zeromean.core.schema import Column, Schema, images_in
from zeromean.geometry.chain import Chain
from zeromean.geometry.sample import Sample
from zeromean.readers.decoding.pixel_metadata import PixelMetadata, metadata_column
from zeromean.readers.images import levels
from zeromean.readers.images.decoder import Decoder, native, raise_if_unreadable
from zeromean.readers.images.raster import SizeGuard
from zeromean.routing.load import Load


class BadAnnotation(BadInput):
    """The picture is sound, but its mask or its boxes are not."""


class _Image(NamedTuple):
    name: str
    decoder: Decoder
    masks: list[str]
    #: Each column of boxes, with the columns that follow it.
    boxes: dict[str, list[str]]


class RowDecoder:
    """Decodes each file by what its column holds, and runs the geometry stages that come before any value stage.

    Args:
        columns: The tensor columns as they are loaded.
        is_fitted: Whether `columns` are those of a saved fit. If its images were grey, `color: auto` now means grey.
    """

    def __init__(self, load: Load, columns: Schema, chain: Chain, is_fitted: bool = False) -> None:
        self.columns, self.chain, self.max_pixels = columns, chain, load.max_pixels
        self.metadata_columns = [metadata_column(name) for name in images_in(columns)]
        #: The columns of its samples.
        self.outputs = frozenset([*columns, *chain.measures, *self.metadata_columns])
        self.ragged = frozenset(name for name, column in columns.items() if column.is_ragged)
        self._arrays = [name for name, column in columns.items() if column.kind == "number" and not column.on_grid]
        self._images: list[_Image] = []
        #: The images that become grey only after the chain, since it may be a stage that makes one channel of three.
        self._grey_later: list[str] = []
        for name, column in columns.items():
            if column.is_image:
                self._add_image(name, load.without_paths(), column if is_fitted else None)

    def _add_image(self, name: str, load: Load, saved: Column | None) -> None:
        must_be_grey = saved is not None and saved.shape[2] == 1 and load.color == "auto"
        if must_be_grey and self.chain.changes_pixels:
            self._grey_later.append(name)
        elif must_be_grey:
            load = structs.replace(load, color="gray")
        followers = self._following(name)
        masks = [other for other in followers if self.columns[other].on_grid]
        boxes = {other: self._following(other) for other in followers if other not in masks}
        # Masks, boxes and nodata refer to the full-size pixels, so they rule out a reduced decode.
        resizer = None if followers or load.nodata is not None else self.chain.resizer_of(name)
        self._images.append(_Image(name, Decoder(load, resizer.least_size if resizer else None, saved), masks, boxes))

    def _following(self, name: str) -> list[str]:
        return [other for other, column in self.columns.items() if column.follows == name]

    def samples(self, contents: Mapping[str, Any], guard: SizeGuard) -> Iterable[Sample]:
        """One sample, or its tiles. Raises BadInput, whose `place` is the column of the bad file."""
        values, valid, name = {}, {}, ""
        try:
            for name, decoder, masks, boxes in self._images:
                if name not in contents:
                    continue
                raster = decoder.image(contents[name], guard)
                values[name] = raster.pixels
                if raster.valid is not None:
                    valid[name] = raster.valid
                if raster.full_scale or raster.nodata is not None:
                    values[metadata_column(name)] = PixelMetadata(raster.full_scale, raster.nodata).packed()
                for mask in masks:
                    if mask in contents:
                        values[mask] = decoder.mask(contents[mask], guard, raster)
                for column, followers in boxes.items():
                    if column in contents:
                        raise_if_unreadable(contents[column])
                        size, drawn_on = raster.pixels.shape[:2], decoder.load.boxes_on
                        placed = contents[column].placed_on(size, raster.orientation, drawn_on)
                        values.update(zip((column, *followers), placed, strict=True))
            for name in self._arrays:
                if name in contents:
                    raise_if_unreadable(contents[name])
                    values[name] = native(np.asarray(contents[name]))
        except BadInput as error:
            kind = BadAnnotation if name in values else BadInput
            raise kind(error.fact, error.remedy, place=name, cure=error.cure) from None
        samples = self.chain(Sample(values, valid))
        return self._in_grey(samples) if self._grey_later else samples

    def _in_grey(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        for sample in samples:
            for name in sample.values.keys() & self._grey_later:
                sample.values[name], valid = levels.recoloured(sample.values[name], sample.valid.get(name), "gray")
                if valid is not None:
                    sample.valid[name] = valid
            yield sample
