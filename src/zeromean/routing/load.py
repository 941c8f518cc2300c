import re
from typing import Annotated, Literal, Self, TypeAlias

from msgspec import Meta, structs

from zeromean.core.schema import Role
from zeromean.core.stage import Stage, about, several
from zeromean.routing.array_layout import ArrayLayout
from zeromean.routing.mask_values import MaskValues

Paths: TypeAlias = str | dict[str, str]
Count: TypeAlias = Annotated[int, Meta(ge=0)]
Level: TypeAlias = Annotated[int, Meta(ge=0, le=255)]
Colour: TypeAlias = Annotated[tuple[Level, ...], Meta(min_length=3, max_length=3)]

JoinOption: TypeAlias = dict[str, str | tuple[str, ...]]
IMAGE_OPTIONS = (
    *("color", "background", "depth", "frame", "bands", "nodata", "labels", "masks", "mask_values", "max_pixels"),
    *("layout", "boxes_on", "resize_masks"),
)
ROLE_OPTIONS = ("id", "target", "drop")
TABLE_OPTIONS = (
    *ROLE_OPTIONS,
    *("types", "missing", "strip", "delimiter", "decimal", "thousands", "encoding"),
    *("header", "names", "skip_rows", "skip_last", "sheet"),
)

#: A field of a pattern. Splitting by it gives the fixed texts and the fields' names in turn. `{000..009}` is a range.
FIELD = re.compile(r"\{(?!\d+\.\.\d+\})([^{}/]+)\}")
#: The delimiters that are detected, besides a space.
DELIMITERS = ",;\t|"


class Load(Stage, frozen=True, kw_only=True):
    """Read images, tables or arrays."""

    path_options = ("path", "files", "join", "labels", "masks", "boxes", "lists")

    path: Annotated[
        Paths,
        about("A file, folder, glob, pattern with `{fields}`, archive or URL. Or one for each split, by its name."),
    ]
    files: Annotated[
        dict[str, Paths] | None,
        about("Images that a table's rows name: `{image: 'jpeg/{name}.jpg'}` fills in the column `name`."),
    ] = None
    join: Annotated[
        JoinOption | tuple[JoinOption, ...] | None,
        about("Add the columns of another table, as in `{path: patients.csv, key: patient}`. Or a list of those."),
    ] = None
    on_error: Annotated[Literal["fail", "skip"], about("Stop at a bad file or row, or skip and list it.")] = "fail"
    max_skipped: Annotated[
        float, Meta(ge=0, le=1), about("With `on-error: skip`: the largest share that may be skipped.")
    ] = 0.05

    color: Annotated[
        Literal["auto", "rgb", "gray", "raw"],
        about("Images: `auto` is grey if all are grey, else RGB, or every band of a TIFF. `raw` keeps alpha too."),
    ] = "auto"
    background: Annotated[str | Level | Colour, about("Images: the colour under transparent pixels.")] = "white"
    depth: Annotated[Literal[8, 16] | None, about("Images: convert 8- and 16-bit files to this many bits.")] = None
    frame: Annotated[
        Count | Literal["bands"] | None,
        about("Images: which frame of a stack or animation, from 0. `bands` reads a TIFF's pages as bands."),
    ] = None
    bands: Annotated[tuple[Count, ...] | None, about("Images: the bands to keep, from 0.")] = None
    nodata: Annotated[float | None, about("Images: the value that means no data. By default a TIFF's own.")] = None
    labels: Annotated[
        str | dict[str, Paths] | None,
        about(
            "Images: a table of labels, as `{path: labels.csv, id: file, column: label}`. "
            "Arrays: the labels' file or key, or one for each split."
        ),
    ] = None
    masks: Annotated[Paths | None, about("Images: segmentation masks, as a folder, a pattern or a Parquet column.")] = (
        None
    )
    mask_values: Annotated[
        dict[str, int] | None,
        about("Images: maps a mask's values, ranges or colours to classes, as in `{128-255: 1, other: 0}`."),
    ] = None
    resize_masks: Annotated[bool, about("Images: resizes a mask to its image, if their proportions agree.")] = False
    boxes: Annotated[
        Paths | None,
        about("Images: bounding boxes, as a COCO file or a folder of YOLO or VOC files, or one for each split."),
    ] = None
    boxes_on: Annotated[
        Literal["upright", "stored"],
        about("Images: whether boxes were drawn after or before the EXIF rotation, if no annotated size tells."),
    ] = "upright"
    lists: Annotated[
        Paths | None,
        about("Images: the folder of `train.txt` and the like, or for each split a list or table of its pictures."),
    ] = None
    max_pixels: Annotated[int, Meta(ge=1), about("Images: refuse an image with more pixels, before it is decoded.")] = (
        500_000_000
    )
    layout: Annotated[
        str | None,
        about(
            "Arrays: the axes, such as `nchw`: n rows, c channels, t time, d, h, w space. With no n, a file is one row."
        ),
    ] = None

    id: Annotated[str | None, about("The column that identifies a row. It is never a feature.")] = None
    target: Annotated[
        str | tuple[str, ...] | None,
        about("The column or columns to predict. A target is scaled only by a stage that names it."),
    ] = None
    drop: Annotated[str | tuple[str, ...], about("Columns to leave out, as names or globs.")] = ()
    types: Annotated[
        dict[str, Literal["number", "integer", "text"]] | None,
        about("Tables: override inferred types, as in `{zip: text}`."),
    ] = None
    missing: Annotated[
        str | tuple[str, ...] | dict[str, str | tuple[str, ...]],
        about("Tables: more markers of a missing value, like pandas' `na_values`: a list, or one by column."),
    ] = ()
    strip: Annotated[
        str | tuple[str, ...],
        about("Tables: currencies, units or flags to take off numbers, as in `[$, kg]`. Text columns stay as typed."),
    ] = ()
    delimiter: Annotated[str | None, about("Tables: the character between cells, or `tab` or `space`.")] = None
    decimal: Annotated[Literal[".", ","] | None, about("Tables: the decimal mark.")] = None
    thousands: Annotated[Literal[".", ",", " ", "'"] | None, about("Tables: the mark between thousands.")] = None
    encoding: Annotated[str, about("Tables: the text encoding, by its Python name.")] = "utf-8"
    header: Annotated[bool | None, about("Tables: whether the file has a header, if that is unclear.")] = None
    names: Annotated[tuple[str, ...] | None, about("Tables: the column names of a file with no header.")] = None
    skip_rows: Annotated[
        Count | tuple[Annotated[int, Meta(ge=1)], ...] | None,
        about("Tables: how many lines lie above the header, or a list of line numbers at the top to leave out."),
    ] = None
    skip_last: Annotated[
        Count | None, about("Tables: rows to leave out at the end of each file. With 0, a row of totals is data.")
    ] = None
    sheet: Annotated[
        Count | str | dict[str, Count | str] | None,
        about("Excel: the sheet's name, or its number from 0. Or one for each split."),
    ] = None

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            raise ValueError(f"unknown encoding {self.encoding!r}. Try cp1252, latin-1, utf-16 or gbk.") from None
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise ValueError("`delimiter` must be one ASCII character, `tab` or `space`.")
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError("`decimal` and `thousands` must differ.")
        if not all(re.match(r"[^-+.,\d\s]", affix) for affix in self.affixes):
            raise ValueError(
                "`strip` takes texts such as $ or kg. None may start with a sign, a digit or a decimal mark."
            )
        if self.background != "white":
            self.background_levels()
        for paths in (self.path, self.lists):
            for split in paths if isinstance(paths, dict) else ():
                check_split_name(split)
        if self.layout is not None:
            ArrayLayout(self.layout)
        if self.mask_values is not None:
            MaskValues.parse(self.mask_values)
        for join in self._join_options:
            if set(join) != {"path", "key"} or not isinstance(join["path"], str) or not join["key"]:
                raise ValueError("`join` takes a table and its key, as in `join: {path: patients.csv, key: patient}`.")

    def without_paths(self) -> Self:
        """What a worker needs, so that a task does not depend on where anything lies."""
        return structs.replace(self, **dict.fromkeys(self.path_options) | {"path": ""})

    @property
    def _join_options(self) -> tuple[JoinOption, ...]:
        return (self.join,) if isinstance(self.join, dict) else self.join or ()

    @property
    def joins(self) -> list[tuple[str, tuple[str, ...]]]:
        """The path and the key columns of each joined table."""
        return [(str(join["path"]), several(join["key"])) for join in self._join_options]

    @property
    def masks_have_fields(self) -> bool:
        paths = self.masks.values() if isinstance(self.masks, dict) else [self.masks or ""]
        return any(FIELD.search(path) for path in paths)

    @property
    def file_patterns(self) -> dict[str, Paths]:
        """The columns whose files the rows name."""
        masks = {"mask": self.masks} if self.masks and self.masks_have_fields else {}
        return (self.files or {}) | masks

    def role_of(self, column: str) -> Role:
        return "id" if column == self.id else "target" if column in self.targets else "feature"

    @property
    def separator(self) -> str | None:
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(self.delimiter or "", self.delimiter)

    @property
    def paths(self) -> list[str]:
        return list(self.path.values()) if isinstance(self.path, dict) else [self.path]

    @property
    def targets(self) -> tuple[str, ...]:
        return several(self.target)

    @property
    def affixes(self) -> tuple[str, ...]:
        return several(self.strip)

    def markers(self, column: str) -> tuple[str, ...]:
        return several(self.missing.get(column) if isinstance(self.missing, dict) else self.missing)

    def background_levels(self) -> tuple[int, ...]:
        if not isinstance(self.background, str):
            return (self.background,) * 3 if isinstance(self.background, int) else self.background
        from PIL import ImageColor

        try:
            return ImageColor.getrgb(self.background)[:3]
        except ValueError:
            raise ValueError(f"unknown background {self.background!r}. Give a colour's name or [r, g, b].") from None


def check_split_name(name: str) -> None:
    if not name.replace("-", "").replace("_", "").isalnum():
        raise ValueError(f"{name!r} cannot name a split's folder. Use letters, digits, - and _.")
