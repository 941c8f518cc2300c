"""The sample rows of a split, ready to show: each image before and after, with its mask and its boxes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from zeromean.core.batch import Array
from zeromean.core.schema import Schema, id_in, with_followers
from zeromean.inspect.report.charts import COLOURS, thumbnail
from zeromean.inspect.report.measuring import Measured, SplitFigures

#: Class 0, which is mostly the background, is black. The others take the colours in turn.
_PALETTE = np.array([(0, 0, 0), *map(ImageColor.getrgb, COLOURS)])


class Sample(NamedTuple):
    id: str
    label: str
    #: Each with its title: `before` and `after` for the first image, and the column's name for all else.
    panels: dict[str, Image.Image]


def samples(measured: Measured, split: SplitFigures) -> Iterator[Sample]:
    """The samples of one column share one scale, so that they can be compared."""
    schema, after, before = measured.written, {}, {}
    for name in measured.images:
        after[name] = _bounds([row[name] for row, _ in split.examples if name in row])
        is_photo = name in measured.params.loaded and measured.params.loaded[name].full_scale == 255
        before[name] = (
            (0.0, 255.0) if is_photo else _bounds([undone[name] for _, undone in split.examples if name in undone])
        )
    for row, undone in split.examples:
        panels = {}
        for name in (name for name in measured.images if name in row):
            prefix, grid = "" if name == measured.images[0] else f"{name} ", with_followers(schema, [name])
            if name in undone and not measured.no_before:
                panels[f"{prefix}before"] = _with_boxes(thumbnail(undone[name], *before[name]), grid, row)
            panels[f"{prefix}after"] = _with_boxes(thumbnail(row[name], *after[name]), grid, row)
            masks = (other for other, column in grid.items() if column.on_grid and other != name and other in row)
            panels |= {mask: thumbnail(_coloured(row[mask][..., 0]), 0, 255) for mask in masks}
        yield Sample(str(row.get(id_in(schema) or "", "")), _label(schema, row), panels)


def _label(schema: Schema, row: dict[str, Any]) -> str:
    """The first target: a class by its name, or else its value."""
    for name, column in schema.items():
        if column.role == "target" and not column.shape and name in row:
            value = row[name]
            return column.names[int(value)] if column.names and value == value else str(value)
    return ""


def _coloured(classes: Array) -> Array:
    numbers = classes.astype(np.int64)
    colours: Array = _PALETTE[np.where(numbers == 0, 0, (numbers - 1) % len(COLOURS) + 1)]
    return colours


def _with_boxes(picture: Image.Image, grid: Schema, row: dict[str, Any]) -> Image.Image:
    for name, column in grid.items():
        if column.kind == "boxes" and name in row:
            picture = picture.convert("RGB")
            labels = next((row[other] for other in grid if grid[other].follows == name), np.zeros(len(row[name]), int))
            for corners, label in zip(row[name] * np.tile(picture.size, 2), labels, strict=True):
                ImageDraw.Draw(picture).rectangle(corners.tolist(), outline=COLOURS[label % len(COLOURS)], width=2)
    return picture


def _bounds(images: list[Array]) -> tuple[float, float]:
    """A few extreme pixels must not darken all others."""
    values = np.concatenate([np.empty(0), *(image[..., :3].ravel() for image in images)])
    low, high = np.quantile(finite, [0.001, 0.999]) if len(finite := values[np.isfinite(values)]) else (0, 1)
    return float(low), float(high)
