from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from zeromean.core.stage import Stage, about

Paths: TypeAlias = str | dict[str, str]
Count: TypeAlias = Annotated[int, Meta(ge=0)]
Level: TypeAlias = Annotated[int, Meta(ge=0, le=255)]
Colour: TypeAlias = Annotated[tuple[Level, ...], Meta(min_length=3, max_length=3)]

IMAGE_OPTIONS = ("color", "background", "depth", "frame", "bands", "nodata", "labels", "masks", "max_pixels", "layout")
TABLE_OPTIONS = (
    *("id", "target", "drop", "types", "missing", "delimiter", "decimal", "thousands", "encoding"),
    *("names", "skip_rows", "skip_last", "sheet"),
)

#: The delimiters that a file shows by itself, besides a space.
DELIMITERS = ",;\t|"


class Load(Stage, frozen=True, kw_only=True):
    """Read images, tables or arrays."""

    path: Annotated[Paths, about("A file, folder, glob, archive or URL, or a mapping from split name to one.")]
    on_error: Annotated[Literal["fail", "skip"], about("Stop at a bad file or row, or skip and list it.")] = "fail"
    max_skipped: Annotated[float, Meta(ge=0, le=1), about("The largest share that may be skipped.")] = 0.05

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
        str | dict[str, str] | None,
        about("Images: a table of labels, as {path, id, column}. Arrays: the labels' file or key, or one a split."),
    ] = None
    masks: Annotated[Paths | None, about("Images: label masks, paired with the images by name.")] = None
    max_pixels: Annotated[int, Meta(ge=1), about("Images: a larger one is refused unread.")] = 500_000_000
    layout: Annotated[
        Literal["hwc", "chw", "nhwc", "nchw"] | None, about("Arrays: where the channels are, if that is unclear.")
    ] = None

    id: Annotated[str | None, about("Tables: the column that names a row. It is not scaled.")] = None
    target: Annotated[str | tuple[str, ...] | None, about("Tables: what to predict. It is not scaled.")] = None
    drop: Annotated[str | tuple[str, ...], about("Tables: columns to leave out, as names or globs.")] = ()
    types: Annotated[
        dict[str, Literal["number", "integer", "text"]] | None, about("Tables: a type for some columns.")
    ] = None
    missing: Annotated[
        str | tuple[str, ...] | dict[str, str | tuple[str, ...]],
        about("Tables: more markers of a missing value, for all columns or by column."),
    ] = ()
    delimiter: Annotated[str | None, about("Tables: the character between cells, or `tab` or `space`.")] = None
    decimal: Annotated[Literal[".", ","] | None, about("Tables: the decimal mark.")] = None
    thousands: Annotated[Literal[".", ",", " ", "'"] | None, about("Tables: the mark between thousands.")] = None
    encoding: Annotated[str, about("Tables: the text encoding, by its Python name.")] = "utf-8"
    names: Annotated[tuple[str, ...] | None, about("Tables: the column names of a file with no header.")] = None
    skip_rows: Annotated[
        Count | tuple[Annotated[int, Meta(ge=1)], ...] | None,
        about("Tables: how many lines lie above the header, or a list of line numbers at the top to leave out."),
    ] = None
    skip_last: Annotated[
        Count | None, about("Tables: rows to leave out at the end of each file. With 0, a row of totals is data.")
    ] = None
    sheet: Annotated[Count | str | None, about("Excel: the sheet's name, or its number from 0.")] = None

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            raise ValueError(f"unknown encoding {self.encoding!r}. Try cp1252, latin-1, utf-16 or gbk.") from None
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise ValueError("`delimiter` must be one ASCII character, `tab` or `space`.")
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError("`decimal` and `thousands` must differ.")
        if self.background != "white":
            self.background_levels()
        for split in self.path if isinstance(self.path, dict) else ():
            check_split_name(split)

    @property
    def separator(self) -> str | None:
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(self.delimiter or "", self.delimiter)

    @property
    def paths(self) -> list[str]:
        return list(self.path.values()) if isinstance(self.path, dict) else [self.path]

    @property
    def targets(self) -> tuple[str, ...]:
        return several(self.target)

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


def several(names: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names or ()


def check_split_name(name: str) -> None:
    if not name.replace("-", "").replace("_", "").isalnum():
        raise ValueError(f"{name!r} cannot name a split's folder. Use letters, digits, - and _.")
