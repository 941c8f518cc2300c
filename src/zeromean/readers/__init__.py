"""From `load` to a table. Each reader is imported only when it is needed."""

import msgspec
from msgspec import structs

from zeromean.core import errors  # `listed` alone would be shadowed by the module of that name
from zeromean.core.errors import OptionError, ZeromeanError
from zeromean.core.source import Context, Source
from zeromean.readers.layouts import Reading
from zeromean.readers.listing import PART, Listing, is_table, list_inputs
from zeromean.routing.load import IMAGE_OPTIONS, ROLE_OPTIONS, TABLE_OPTIONS, Load

_CODECS = ("pillow", "simplejpeg", "kornia-rs", "imagecodecs", "tifffile", "cykooz.resizer")
#: The options that need a `path` of picture files.
_OF_FILES = ("boxes", "lists")
_TEXT_OPTIONS = ("delimiter", "header", "names", "skip_rows", "skip_last", "sheet")


def open_source(load: Load, context: Context) -> Source:
    """Lists the input, completes the options by its layout, picks its reader, and adds `join` and `files`."""
    listings, understood = [] if context.frames else list_inputs(load, context), list[Reading]()
    if listings and listings[0].kind == "image":
        load, listings, understood = _with_layout(load, listings, context)
    if load.join or load.file_patterns:
        from zeromean.readers.extended import ExtendedSource, Extensions

        extensions = Extensions(load, context)
        base = _open(load, listings, extensions.context_of_source(context))
        source: Source = ExtendedSource(base, extensions, load, context)
    else:
        source = _open(load, listings, context)
    if context.expected is None and (load.id or load.target) and (load.join or source.file_columns):
        from zeromean.readers.tables import naming

        roles = structs.replace(load, types=None, missing=(), drop=())
        naming.check_options(roles, list(source.schema), has_header=False)
    if source.file_columns:
        has_heic = any(b".hei" in bytes(listing.names).lower() for listing in listings)
        source.libraries += (*_CODECS, *["pillow-heif"] * (has_heic or bool(load.files)))
    source.ignored = sorted(name for listing in listings for name in _unread(listing, load))
    source.understood = [(reading.gives, reading.options) for reading in understood]
    return source


def _unread(listing: Listing, load: Load) -> list[str]:
    """The listing has ignored the annotations among its pictures, but `boxes` reads them."""
    paths = load.boxes.values() if isinstance(load.boxes, dict) else filter(None, [load.boxes])
    if not (starts := tuple(path.partition("*")[0] for path in paths)):
        return listing.ignored
    annotations = {name for name in listing.ignored if name.lower().endswith((".json", ".xml", ".txt"))}
    return [name for name in listing.ignored if not (name in annotations and listing.path_of(name).startswith(starts))]


def _with_layout(load: Load, listings: list[Listing], context: Context) -> tuple[Load, list[Listing], list[Reading]]:
    """Adds the options for the masks, boxes and tables beside the pictures, where the user has given none."""
    from zeromean.readers.images import webdataset
    from zeromean.readers.layouts import boxes, declared, figures, masks, tables, unread

    listings = list(map(declared.without_undeclared, listings))
    shards = webdataset.shards_in(listings[0])
    may_have_boxes = context.expected is None or "boxes" in context.expected
    has_cells = any(not column.shape and column.role == "feature" for column in (context.expected or {}).values())
    may_have_table = has_cells or not context.one_split
    lists = load.lists.values() if isinstance(load.lists, dict) else ()
    names_a_table = load.labels or load.join or load.files or any(map(is_table, lists))
    is_new_fit = context.expected is None and not context.one_split
    is_open = {
        masks.find_masks: not (load.masks or load.files or (shards and len(shards.pictures) > 1)),
        boxes.find_boxes: may_have_boxes and not (load.boxes or context.one_split),
        tables.find_tables: may_have_table and not (names_a_table or load.boxes),
        unread.find_unread: is_new_fit,
        unread.find_unread_splits: is_new_fit,
        figures.find_figures: is_new_fit,
    }
    understood = []
    for find in filter(is_open.get, is_open):
        if not listings[0].matcher and (reading := find(load, listings, context)):
            load = msgspec.convert(msgspec.to_builtins(load) | reading.options, Load)
            listings = list(map(declared.without_undeclared, list_inputs(load, context)))
            understood.append(reading)
    return load, listings, understood


def _open(load: Load, listings: list[Listing], context: Context) -> Source:
    if context.frames:
        from zeromean.readers.tables.source import TableSource

        _check_fit("table", "the frame", context)
        _check_frame_options(load)
        return TableSource(load, listings, context, check_names=not (load.join or load.files))
    kind, shown = listings[0].kind, listings[0].shown
    if kind in ("table", "array") and (source := _open_builds(load, listings, context)):
        return source
    if kind == "table":
        from zeromean.readers.tables.parquet import picture_columns

        kind = "embedded" if picture_columns(listings[0], load) else kind
    _check_fit(kind, shown, context)
    if context.expected is None or not context.one_split:  # `apply` has the options of the input that was fitted
        _check_options(load, kind, listings[0])
    if kind == "table":
        from zeromean.readers.tables.source import TableSource

        return TableSource(load, listings, context, check_names=not (load.join or load.files))
    if kind == "array":
        from zeromean.readers.arrays.source import open_arrays

        return open_arrays(load, listings, context)
    from zeromean.readers.listed import ListedSource

    if kind == "image":
        from zeromean.readers.images.files import list_files

        return ListedSource(load, list_files(load, listings, context), shown, context)
    from zeromean.readers.images.embedded import list_embedded

    return ListedSource(load, list_embedded(load, listings, context), shown, context)


def _open_builds(load: Load, listings: list[Listing], context: Context) -> Source | None:
    """None unless every path is an earlier build, or some of its parts."""
    for listing in listings:
        if not any(map(PART.search, (*listing.names[:2], *listing.ignored))):
            return None
    from zeromean.readers.builds.finding import find_builds
    from zeromean.readers.builds.source import BuildSource

    if (found := find_builds(listings, context.one_split)) is None:
        return None
    splits, builds = found
    needed = [name for name, column in (context.expected or {}).items() if column.shape and column.role != "target"]
    if absent := [name for name in needed if any(name not in build.schema for build in builds.values())]:
        fact = f"has no column {errors.listed(absent)}, which the saved fit needs."
        raise ZeromeanError(fact, "Name the kind of input that the fit had.", place=listings[0].shown)
    if context.expected is None and (stray := _given(load, ("labels", "masks", "layout", *_OF_FILES, *_TEXT_OPTIONS))):
        raise OptionError(f"{listings[0].shown} is a build, which takes no {errors.listed(stray)}.", "Remove that.")
    return BuildSource(load, splits, builds, context, check_names=not (load.join or load.files))


def _given(load: Load, options: tuple[str, ...]) -> list[str]:
    defaults = Load(path="")
    return [name.replace("_", "-") for name in options if getattr(load, name) != getattr(defaults, name)]


def _check_fit(kind: str, shown: str, context: Context) -> None:
    if context.expected is None:
        return
    images = [name for name, column in context.expected.items() if column.is_image]
    if kind == "table" and images:
        remedy = (
            f"If its rows name the files, give load their pattern, as in `files: {{{images[0]}: 'jpeg/{{name}}.jpg'}}`."
        )
        raise ZeromeanError(f"{shown} holds a table, but the saved fit is for images.", remedy, names_option=True)
    if kind != "table" and not any(column.shape for column in context.expected.values()):
        holds = "arrays" if kind == "array" else "images"
        raise ZeromeanError(f"{shown} holds {holds}, but the saved fit is for a table.")


def _check_frame_options(load: Load) -> None:
    foreign = ("labels", "layout") if load.files else IMAGE_OPTIONS
    if stray := _given(load, (*foreign, *_OF_FILES, *_TEXT_OPTIONS)):
        raise OptionError(f"a frame takes no {errors.listed(stray)}.", "Remove that.")


def _check_options(load: Load, kind: str, listing: Listing) -> None:
    """An option that would do nothing is a mistake."""
    if listing.matcher and kind not in ("image", "array"):
        raise OptionError(f"{listing.shown} holds no pictures, and fields are for those.", "Write * for each field.")
    if load.boxes and kind == "table":
        remedy = "Give `path` the pictures, and add the table with `join` or `labels`."
        raise OptionError(f"`boxes` needs a `path` of pictures, but {listing.shown} holds a table.", remedy)
    foreign: tuple[str, ...]
    if kind == "table":
        foreign = ("labels",) if load.files else IMAGE_OPTIONS
        foreign += ("masks",) * (bool(load.files) and not load.masks_have_fields)
    else:
        foreign = () if load.labels or load.join else TABLE_OPTIONS
        if listing.matcher or kind == "embedded" or (kind == "image" and listing.tree.members):
            foreign = tuple(name for name in foreign if name not in ROLE_OPTIONS)  # these may have more columns
        if isinstance(load.lists, dict):  # they may be tables
            foreign = tuple(name for name in foreign if name not in (*_TEXT_OPTIONS, "encoding"))
        foreign += _OF_FILES * (kind != "image") + ("masks",) * (kind == "array")
    defaults = Load(path="")
    if stray := [name.replace("_", "-") for name in foreign if getattr(load, name) != getattr(defaults, name)]:
        holds = {"table": "tables", "array": "arrays"}.get(kind, "images")
        remedy = "Remove that." + " If the rows name pictures, say how with `files`." * (kind == "table")
        raise OptionError(f"{listing.shown} holds {holds}, which take no {errors.listed(stray)}.", remedy)
