"""`boxes`: finds each picture's annotation."""

from itertools import islice

from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.source import Context
from zeromean.readers.boxes.annotation import box_columns
from zeromean.readers.boxes.yolo import YoloFiles
from zeromean.readers.images.files import by_path
from zeromean.readers.images.pairing import partners
from zeromean.readers.names import Names
from zeromean.readers.runs import Runs, qualified_ids
from zeromean.readers.trees import Tree
from zeromean.routing.load import Load
from zeromean.system import storage


def add_boxes(load: Load, found: Runs, context: Context) -> None:
    found.schema |= box_columns("image")
    for path, runs in by_path("boxes", load.boxes or {}, found.runs).items():
        folder = storage.resolve(context.base, path)
        if storage.at(folder).kind(folder) != "folder":
            raise ZeromeanError("is no folder of YOLO labels.", "Check `boxes`.", place=storage.shown(folder))
        texts = [name for name in storage.at(folder).walk(folder) if name.endswith(".txt")]
        places = partners(qualified_ids(load, runs), texts)
        if spare := sorted(set(range(len(texts))) - set(places)):
            fact = f"there is no image for {listed(texts[place] for place in spare)}."
            raise ZeromeanError(fact, "Add the image or remove the labels.", place=storage.shown(folder))
        names = ("" if place is None else texts[place] for place in places)
        for run in runs:
            run.files["boxes"] = YoloFiles(Tree(folder)), Names.of(islice(names, len(run.ids)))
