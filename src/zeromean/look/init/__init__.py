"""`zeromean init`: surveys data, and drafts a commented pipeline that builds it."""

import os
import re
from ast import literal_eval
from itertools import count
from pathlib import PurePosixPath

from zeromean.core.errors import ZeromeanError
from zeromean.look import scanning
from zeromean.look.init import images, tables
from zeromean.look.init.draft import Draft
from zeromean.routing.load import Load
from zeromean.run.engine import Runner
from zeromean.sources import open_source


def draft_for(load: Load, engine: Runner) -> Draft:
    """Reads all of the data, and again whenever that shows the need for another option of load."""
    draft = Draft(load)
    with scanning.surroundings(engine) as context:
        while True:
            try:
                source = open_source(draft.load, context)
                source.cut()
                if source.has_samples:
                    images.survey(source, context, draft)
                else:
                    tables.survey(source, context, draft)
            except ZeromeanError as error:
                if not _follow_remedy(str(error), draft):
                    raise
            if draft.stages:
                break
    draft.add("write", {"path": _free_folder(str(load.path)), "format": "parquet"}, "or npz")
    return draft


def _follow_remedy(message: str, draft: Draft) -> bool:
    """Only where there is no choice to make. An encoding or a decimal mark is never guessed."""
    if headerless := re.search(r"Name its (\d+) columns", message):
        names = tuple(f"c{at + 1}" for at in range(int(headerless[1])))
        return draft.set("names", names, "the file has no header: rename these")
    if (lacking := re.search(r": has no column ('[^']*')\. Add it", message)) and not draft.load.target:
        return draft.set("target", literal_eval(lacking[1]), "what to predict, since a held-out file lacks it")
    return False


def _free_folder(path: str) -> str:
    """A folder named after the data, which holds nothing yet."""
    stem = PurePosixPath(scanning.shown_path(path)).name.partition(".")[0]
    name = re.sub(r"[^\w-]+", "-", stem).strip("-") or "data"
    parent = "build" if not os.path.isfile("build") else "builds"
    candidates = (f"{parent}/{name}" + (f"-{at}" if at > 1 else "") for at in count(1))
    return next(folder for folder in candidates if not os.path.lexists(folder))
