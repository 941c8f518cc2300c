"""Listing and decoding."""

from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.source import Context, Source
from zeromean.readers.listing import list_inputs
from zeromean.routing.load import IMAGE_OPTIONS, TABLE_OPTIONS, Load


def open_source(load: Load, context: Context) -> Source:
    """Lists the input and picks its reader. Each reader is imported only when it is needed."""
    listings = list_inputs(load, context)
    kind = listings[0].kind
    source: Source
    if kind == "table":
        from zeromean.readers.tables.parquet import image_column

        kind = "parquet-images" if image_column(listings[0], load) else kind
    if context.expected is not None and (kind != "table") != any(c.is_image for c in context.expected.values()):
        have, want = ("a table", "images") if kind == "table" else ("images", "a table")
        raise ZeromeanError(f"{listings[0].shown} holds {have}, but the saved fit is for {want}.")
    defaults = Load(path="")
    foreign = IMAGE_OPTIONS if kind == "table" else () if load.labels else TABLE_OPTIONS
    if stray := [name.replace("_", "-") for name in foreign if getattr(load, name) != getattr(defaults, name)]:
        holds = "tables" if kind == "table" else "images"
        raise ZeromeanError(f"load: {listings[0].shown} holds {holds}, which take no {listed(stray)}. Remove that.")
    if kind == "table":
        from zeromean.readers.tables.source import TableSource

        source = TableSource(load, listings, context)
    else:
        from zeromean.readers.images.source import ImageSource

        source = ImageSource(load, listings, context)
    source.ignored = sorted(name for listing in listings for name in listing.ignored)
    return source
