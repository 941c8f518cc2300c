"""The sample images of a split, ready to show."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from zeromean.core.batch import Array
from zeromean.inspect.report.charts import thumbnail
from zeromean.inspect.report.measuring import Measured, Split


class Sample(NamedTuple):
    id: str
    label: str
    before: Image.Image | None
    after: Image.Image


def samples(measured: Measured, split: Split) -> Iterator[Sample]:
    """All share one scale, so that they can be compared."""
    classes = measured.written["label"].names if "label" in measured.written else ()
    after = _bounds([example.written["image"] for example in split.examples])
    earlier = [example.before for example in split.examples if example.before is not None]
    before = (0.0, 255.0) if measured.params.loaded["image"].full_scale == 255 else _bounds(earlier)
    for row, image in split.examples:
        name = classes[row["label"]] if classes and "label" in row else row.get("label", "")
        shown = None if image is None or measured.no_before else thumbnail(image, *before)
        yield Sample(str(row["id"]), str(name), shown, thumbnail(row["image"], *after))


def _bounds(images: list[Array]) -> tuple[float, float]:
    """A few extreme pixels must not darken all others."""
    values = np.concatenate([np.empty(0), *(image[..., :3].ravel() for image in images)])
    low, high = np.quantile(finite, [0.001, 0.999]) if len(finite := values[np.isfinite(values)]) else (0, 1)
    return float(low), float(high)
