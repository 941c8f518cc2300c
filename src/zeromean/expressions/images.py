"""The measures of an image that an expression can use, as in `width(image)`."""

import numpy as np

from zeromean.core.batch import Array, Batch, Flags, Floats

MEASURES = ("width", "height", "mean", "std", "valid")
_SLAB = 1 << 16  # values at a time, so that a large scene is never copied whole as float64


def measure_image(pixels: Array, valid: Flags | None = None) -> Floats:
    """The `MEASURES` of one (height, width, channels) picture.

    `mean` is over all channels. `std` is about each channel's own mean, so it is 0 for an image of one colour.
    Both leave out what is missing, and `valid` is the share that is not.

    >>> measure_image(np.array([[[0], [4], [9]]]), np.array([[[True], [True], [False]]])).round(2).tolist()
    [3.0, 1.0, 2.0, 2.0, 0.67]
    """
    height, width, channels = pixels.shape
    flags = None if valid is None else np.broadcast_to(valid, pixels.shape)
    count, total, squares = 0, 0.0, 0.0
    for channel in range(channels):
        plane = pixels[..., channel].ravel()
        if flags is not None:
            plane = plane[flags[..., channel].ravel()]
        if plane.dtype.kind == "f":
            plane = plane[np.isfinite(plane)]
        if plane.size:
            mean, channel_squares = _mean_and_squares(plane)
            count += plane.size
            total += mean * plane.size
            squares += channel_squares
    if not count:
        return np.array([width, height, np.nan, np.nan, 0.0])
    return np.array([width, height, total / count, np.sqrt(squares / count), count / pixels.size])


def _mean_and_squares(plane: Array) -> tuple[float, float]:
    """The mean, and the sum of squared distances from it. Shifting by the first value avoids cancellation."""
    first = float(plane[0])
    total = squares = 0.0
    for start in range(0, plane.size, _SLAB):
        distances = np.subtract(plane[start : start + _SLAB], first, dtype=np.float64)
        total += distances.sum()
        squares += np.square(distances, out=distances).sum()
    return first + total / plane.size, max(squares - total * total / plane.size, 0.0)


def measures_of(batch: Batch, name: str) -> Floats:
    """The (rows, 5) measures of an image column. The batch holds either the pixels, or the measures themselves."""
    cells = batch.columns[name]
    if cells.ndim == 2:
        return np.asarray(cells, np.float64)
    flags = batch.valid.get(name, [None] * len(cells))
    measures = [measure_image(pixels, valid) for pixels, valid in zip(cells, flags, strict=True)]
    return np.reshape(measures, (len(cells), len(MEASURES)))
