"""The sample rows of a split, ready to show: each image before and after, with its mask and its boxes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageOps

from zeromean.core.batch import Array
from zeromean.core.schema import Schema, id_in, with_followers
from zeromean.inspect.report.charts import thumbnail
from zeromean.inspect.report.measurements import Measurements, SplitMeasurements

#: Boxes need a larger picture than a thumbnail.
_WITH_BOXES = 300
_LEGEND_CLASSES = 8


class Sample(NamedTuple):
    id: str
    label: str
    #: Each with its title: `before` and `after` for the first image, and the column's name for all else.
    panels: dict[str, Image.Image]
    #: The colour of each class that its boxes or its mask have.
    legend: dict[str, str]


def samples(measured: Measurements, split: SplitMeasurements) -> Iterator[Sample]:
    """The samples of one column share one scale from black to white, so that they can be compared."""
    schema, loaded = measured.written, measured.params.loaded
    bounds_after, bounds_before = {}, {}
    for name in measured.images:
        bounds_after[name] = _bounds([row[name] for row, _ in split.examples if name in row])
        if name in loaded and loaded[name].full_scale == 255:
            bounds_before[name] = 0.0, 255.0
        else:
            bounds_before[name] = _bounds([before[name] for _, before in split.examples if name in before])
    for row, before in split.examples:
        panels = {}
        for name in (name for name in measured.images if name in row):
            is_first, grid = name == measured.images[0], with_followers(schema, [name])
            if name in before and not measured.no_before:
                title = "before" if is_first else f"{name} (before)"
                panels[title] = _panel(before[name], bounds_before[name], grid, row)
            title = "after" if is_first else f"{name} (after)"
            panels[title] = _panel(row[name], bounds_after[name], grid, row)
            masks = (other for other, column in grid.items() if column.on_grid and other != name and other in row)
            panels |= {mask: thumbnail(_coloured(row[mask][..., 0]), 0, 255) for mask in masks}
        yield Sample(str(row.get(id_in(schema) or "", "")), _label(schema, row), panels, _legend(schema, row))


def _label(schema: Schema, row: dict[str, Any]) -> str:
    """The first target: a class by its name, or else its value."""
    for name, column in schema.items():
        if column.role == "target" and not column.shape and name in row:
            value = row[name]
            return column.names[int(value)] if column.names and not np.isnan(value) else str(value)
    return ""


def _class_colour(number: int, is_mask: bool = False) -> tuple[int, ...]:
    """Hues a golden angle apart, so that near numbers differ most. A mask's 0, mostly the background, is black."""
    if is_mask and not number:
        return 0, 0, 0
    return ImageColor.getrgb(f"hsl({number * 137.5 % 360}, 90%, {(50, 68, 38)[number % 3]}%)")


def _coloured(mask: Array) -> Array:
    classes, inverse = np.unique(mask, return_inverse=True)
    return np.array([_class_colour(int(number), is_mask=True) for number in classes])[inverse.reshape(mask.shape)]


def _box_labels(schema: Schema, boxes: str) -> str | None:
    """Of the columns that follow some boxes, the first has their classes."""
    return next((name for name, column in schema.items() if column.follows == boxes), None)


def _legend(schema: Schema, row: dict[str, Any]) -> dict[str, str]:
    """The colours of a row's most common classes."""
    masks = [name for name, column in schema.items() if column.on_grid and not column.is_image]
    labels = [_box_labels(schema, name) for name, column in schema.items() if column.kind == "boxes"]
    legend = {}
    for name in (name for name in (*labels, *masks) if name and name in row):
        classes, counts = np.unique(row[name], return_counts=True)
        names = dict(enumerate(schema[name].names))
        for number in map(int, classes[np.argsort(-counts, kind="stable")][:_LEGEND_CLASSES]):
            legend[names.get(number, str(number))] = "#" + bytes(_class_colour(number, name in masks)).hex()
    return legend


def _panel(image: Array, bounds: tuple[float, float], grid: Schema, row: dict[str, Any]) -> Image.Image:
    boxes = next((name for name, column in grid.items() if column.kind == "boxes" and name in row), None)
    if boxes is None:
        return thumbnail(image, *bounds)
    picture = thumbnail(image, *bounds, _WITH_BOXES).convert("RGB")
    picture = ImageOps.contain(picture, (_WITH_BOXES, _WITH_BOXES), Image.Resampling.NEAREST)
    labels = row.get(_box_labels(grid, boxes) or "", np.zeros(len(row[boxes]), int))
    for corners, label in zip(row[boxes] * np.tile(picture.size, 2), labels, strict=True):
        ImageDraw.Draw(picture).rectangle(corners.tolist(), outline=_class_colour(int(label)), width=2)
    return picture


def _bounds(images: list[Array]) -> tuple[float, float]:
    """The values to draw black and white. They are quantiles, or a few extreme pixels would darken all others."""
    values = np.concatenate([np.empty(0), *(image[..., :3].ravel() for image in images)])
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, [0.001, 0.999]) if len(finite) else (0, 1)
    return float(low), float(high)
