"""EXIF orientations, numbered 1 to 8. Each is undone by swapping the axes, then mirroring x, then mirroring y."""

from zeromean.core.batch import Array, Flags

#: The orientations that need each of these steps.
SWAPS_AXES, MIRRORS_X, MIRRORS_Y = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8)


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """The upright height and width of a stored picture, or the reverse."""
    return (size[1], size[0]) if orientation in SWAPS_AXES else size


def upright(pixels: Array, valid: Flags | None, orientation: int) -> tuple[Array, Flags | None]:
    """Views of the pixels and of their validity with the orientation undone."""
    if orientation == 1:
        return pixels, valid
    return _turned(pixels, orientation), None if valid is None else _turned(valid, orientation)


def _turned(array: Array, orientation: int) -> Array:
    if orientation in SWAPS_AXES:
        array = array.swapaxes(0, 1)
    if orientation in MIRRORS_X:
        array = array[:, ::-1]
    if orientation in MIRRORS_Y:
        array = array[::-1]
    return array
