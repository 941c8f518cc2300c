"""What is known of each column before any of its values are read."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from msgspec import Struct, structs

Range: TypeAlias = tuple[float, float]
#: Along `item`, each row has a length of its own, as a picture has its own number of boxes.
Axis: TypeAlias = Literal["z", "y", "x", "time", "item", "channel"]
Kind: TypeAlias = Literal["number", "text", "labels", "boxes", "other"]
Role: TypeAlias = Literal["feature", "category", "target", "id", "key"]

GRID: tuple[Axis, ...] = ("y", "x", "channel")
_SMALL_INTEGERS = ("uint8", "uint16", "int8", "int16")
#: The value of white, by type.
FULL_SCALE = {"uint8": 255, "uint16": 65535}
#: The `full_scale` of a column whose files put white at different values.
MIXED_DEPTHS = 0
#: The most entries of a histogram or lookup table: 64 bands of 16 bits.
_MOST_LEVELS = 1 << 22
_USUAL_AXES: dict[int, tuple[Axis, ...]] = {0: (), 1: ("channel",), 2: ("time", "channel"), 3: GRID, 4: ("z", *GRID)}


class Column(Struct, frozen=True, omit_defaults=True, kw_only=True, rename="kebab"):
    """What is known of a column without its values. A `Schema` is a dict of these by name.

    Args:
        kind: "number", "text", "labels" (as in a mask), "boxes" or "other".
        dtype: NumPy's name of the type.
        shape: One row's shape, with the channels last. A scalar has `()`, and None is a length that varies.
        role: "feature", "category", "target", "id" or "key". Stages take features by default.

    >>> from zeromean import Column
    >>> image = Column(kind="number", dtype="uint8", shape=(None, None, 3))
    >>> image.axes, image.is_image, image.but(dtype="float32").dtype
    (('y', 'x', 'channel'), True, 'float32')
    """

    #: `labels` are class numbers that follow another column, as a mask does. No stage computes with them.
    kind: Kind
    dtype: str = "float64"
    #: One row's shape, with the channels last. None stands for a length that varies or is not yet known.
    shape: tuple[int | None, ...] = ()
    #: A name for each length of `shape`. By default those of a vector, a signal, an image or a volume.
    axes: tuple[Axis, ...] = ()
    #: Stages take features by default. A `category` is a feature that needs no scaling, such as a one-hot flag,
    #: and a `key` names a file, a group or a partner in a join.
    role: Role = "feature"
    #: The image on whose grid a mask or boxes lie, or the boxes that these labels belong to.
    follows: str | None = None
    range: Range | None = None
    #: The value of white, such as 255, while the values are still pixel levels.
    full_scale: int | None = None
    #: The value that train's files mark missing pixels with. An array that is served later cannot say so itself.
    nodata: float | None = None
    #: Whether a mask uses its type's largest value for a class, as one of 0 and 255 does. Then it cannot be padding.
    top_is_class: bool = False
    #: Written as `write.dtype`.
    scaled: bool = False
    #: Some values are missing.
    gaps: bool = False
    #: The names of class numbers, or of the entries of a stacked vector.
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.axes) != len(self.shape):
            structs.force_setattr(self, "axes", _USUAL_AXES[len(self.shape)])

    def but(self, **changes: object) -> "Column":
        """A copy with some fields changed.

        Args:
            **changes: The new values, by field.
        """
        return structs.replace(self, **changes)

    @property
    def on_grid(self) -> bool:
        """Whether it is an image or a mask, which geometry moves."""
        return self.axes == GRID

    @property
    def is_image(self) -> bool:
        """Whether it is an image, and not a mask."""
        return self.on_grid and self.kind == "number"

    @property
    def is_dense(self) -> bool:
        """Whether it is a signal, an image, a mask or a volume. These are written with no gaps, in `write.layout`."""
        return len(self.axes) > 1 and not self.is_ragged

    @property
    def is_ragged(self) -> bool:
        """Whether rows differ in length. A batch holds such a column as an Arrow list."""
        return "item" in self.axes

    @property
    def has_levels(self) -> bool:
        """Whether the values are 8- or 16-bit, in few enough channels for a table to hold every possible one."""
        if not self.shape or self.dtype not in _SMALL_INTEGERS:
            return False
        levels = 256 if self.dtype.endswith("8") else 65536
        return (self.shape[-1] or 1) * levels <= _MOST_LEVELS


Schema: TypeAlias = dict[str, Column]


def images_in(schema: Schema) -> list[str]:
    return [name for name, column in schema.items() if column.is_image]


def id_in(schema: Schema) -> str | None:
    return next((name for name, column in schema.items() if column.role == "id"), None)


def with_followers(schema: Schema, leaders: Iterable[str]) -> Schema:
    """These columns, with their masks and boxes and the labels of those boxes."""
    chosen = {name: schema[name] for name in leaders}
    for name, column in schema.items():  # a mask or boxes come after their image in a schema
        if column.follows in chosen:
            chosen[name] = column
    return chosen


def pixels(dtype: str, shape: tuple[int | None, ...], full_scale: int | None = None) -> Column:
    """The column of an image as it is loaded. By default white is the largest value of 8 or 16 bits."""
    white = FULL_SCALE.get(dtype) if full_scale is None else full_scale
    value_range = (0.0, float(white)) if white else None
    return Column(kind="number", dtype=dtype, shape=shape, range=value_range, full_scale=white)


def mask_of(image: str) -> Column:
    """The column of an image's mask, before its files are seen."""
    return Column(kind="labels", dtype="uint8", shape=(None, None, 1), role="target", follows=image)
