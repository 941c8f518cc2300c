"""`zeromean init`: surveys data, and drafts a commented pipeline that builds it."""

import os
import re
from itertools import count
from pathlib import PurePosixPath

from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import images_in
from zeromean.engines import Runner
from zeromean.inspect import scanning
from zeromean.inspect.init import images, tables
from zeromean.inspect.init.draft import Draft
from zeromean.inspect.init.like import Like
from zeromean.readers import open_source
from zeromean.routing.load import Load


def draft_for(load: Load, engine: Runner, like: Like | None = None) -> Draft:
    """Reads all of the data, and again whenever that shows the need for another option of load."""
    draft = Draft(load)
    with scanning.surroundings(engine) as context:
        while not draft.stages:
            try:
                source = open_source(draft.load, context)
                source.cut()
                if images_in(source.schema):
                    images.survey(source, context, draft)
                else:
                    tables.survey(source, context, draft)
            except ZeromeanError as error:
                if not draft.take(error.cure):
                    raise
    if like:
        like.revise(draft, source.schema)
    reason = "or npz" + "; `Dataset` scales the pixels, which saves most of the disk" * bool(draft.write_options)
    draft.add("write", {"path": _free_folder(load), "format": "parquet", **draft.write_options}, reason)
    return draft


def _free_folder(load: Load) -> str:
    """A folder named after the data, which holds nothing yet."""
    stem = PurePosixPath(scanning.shown_path(load)).name.partition(".")[0]
    name = re.sub(r"[^\w-]+", "-", stem).strip("-") or "data"
    parent = "build" if not os.path.isfile("build") else "builds"
    candidates = (f"{parent}/{name}" + (f"-{number}" if number > 1 else "") for number in count(1))
    return next(folder for folder in candidates if not os.path.lexists(folder))
