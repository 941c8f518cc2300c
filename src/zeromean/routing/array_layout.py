"""The `layout` of load: one letter for each axis of an array."""

from collections.abc import Sequence
from dataclasses import dataclass

from zeromean.core.batch import Array
from zeromean.core.schema import Axis, Column, pixels

#: In the order that a column has them.
_AXES: dict[str, Axis] = {"t": "time", "d": "z", "h": "y", "w": "x", "c": "channel"}
_LETTERS = "Use n for rows, c for channels, t for time, and d, h and w for space, as in `nc`, `ntc` or `chw`."


@dataclass(frozen=True)
class ArrayLayout:
    """Raises ValueError for letters that describe no array.

    >>> ArrayLayout("nct").row_shape((500, 12, 1000))
    (1000, 12)
    """

    letters: str

    def __post_init__(self) -> None:
        used = set(self.letters)
        if not used <= {"n", *_AXES} or len(used) < len(self.letters) or used <= {"n"}:
            raise ValueError(f"`layout` cannot be {self.letters!r}. {_LETTERS}")
        if "n" in self.letters[1:]:
            raise ValueError("in `layout`, the rows come first. Transpose the array, and start the letters with n.")
        if used & set("dhw") and not used >= set("hw"):
            raise ValueError("in `layout`, space needs both h and w. For one axis, use t.")

    @property
    def is_stack(self) -> bool:
        """Whether an array holds many rows, and not one sample."""
        return self.letters.startswith("n")

    @property
    def column_name(self) -> str:
        return "image" if "h" in self.letters else "features"

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The axes of the column. The last is always the channels."""
        return tuple(axis for letter, axis in _AXES.items() if letter in self.letters or letter == "c")

    def row_shape(self, stored: Sequence[int]) -> tuple[int, ...]:
        lengths = {"c": 1} | dict(zip(self.letters, stored, strict=True))
        return tuple(lengths[letter] for letter in _AXES if letter in lengths)

    def arranged(self, stored: Array) -> Array:
        """The values with their axes in the column's order. The rows of a stack stay first."""
        turned = stored.transpose([self.letters.index(letter) for letter in ("n", *_AXES) if letter in self.letters])
        return turned if "c" in self.letters else turned[..., None]

    def column(self, dtype: str, shape: tuple[int | None, ...]) -> Column:
        column = pixels(dtype, ()) if "h" in self.letters else Column(kind="number", dtype=dtype)
        return column.but(shape=shape, axes=self.axes)
