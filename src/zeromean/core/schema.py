"""What is known of each column before any of its values are read."""

from typing import Literal, TypeAlias

from msgspec import Struct, structs

Range: TypeAlias = tuple[float, float]
WITH_LEVELS = ("uint8", "uint16", "int8", "int16")


class Column(Struct, frozen=True, omit_defaults=True, kw_only=True, rename="kebab"):
    """One column. A tensor's shape has its channels last, and None for a length that varies or is not yet known."""

    kind: Literal["number", "text", "other"]
    dtype: str = "float64"
    shape: tuple[int | None, ...] = ()
    role: Literal["feature", "id", "target", "category"] = "feature"
    range: Range | None = None
    #: 255 or 65535, while the values are still pixel levels.
    full_scale: int | None = None
    #: Written as `write.dtype`.
    scaled: bool = False
    #: Some values are missing.
    gaps: bool = False
    #: A label's classes, or the entries of a stacked vector.
    names: tuple[str, ...] = ()

    def but(self, **changes: object) -> "Column":
        return structs.replace(self, **changes)

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def has_levels(self) -> bool:
        """Whether the values are 8- or 16-bit, so that a table can hold every possible one."""
        return bool(self.shape) and self.dtype in WITH_LEVELS


Schema: TypeAlias = dict[str, Column]

FULL_SCALE = {"uint8": 255, "uint16": 65535}


def pixels(dtype: str, shape: tuple[int | None, ...]) -> Column:
    """The column of an image as it is loaded."""
    top = FULL_SCALE.get(dtype)
    return Column(kind="number", dtype=dtype, shape=shape, range=(0.0, float(top)) if top else None, full_scale=top)
