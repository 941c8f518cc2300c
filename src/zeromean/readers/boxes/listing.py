"""`boxes`: pairs each picture with its annotation, and numbers the classes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, islice

import numpy as np

from zeromean.core.errors import OptionError, ZeromeanError, listed
from zeromean.core.source import Context, Fault
from zeromean.readers.boxes.annotation import Annotations, box_columns
from zeromean.readers.boxes.finding import open_annotations
from zeromean.readers.boxes.yolo import Yolo
from zeromean.readers.images.pairing import partners, plain
from zeromean.readers.layouts import yaml_line
from zeromean.readers.names import Names
from zeromean.readers.runs import Run, Runs, by_path, qualified_ids
from zeromean.routing.load import Load, check_split_name
from zeromean.system import storage


def add_boxes(load: Load, found: Runs, context: Context) -> None:
    if isinstance(load.boxes, dict) and isinstance(load.path, str) and len(found.runs) == 1 < len(load.boxes):
        found.runs[:] = [_as_split(found.runs[0], split) for split in load.boxes]
    runs_of = by_path("boxes", load.boxes or {}, found.runs)
    annotations = {path: open_annotations(path, context) for path in runs_of}
    classes = _classes(list(annotations.values()), context)
    found.schema |= box_columns("image", classes, next(iter(annotations.values())).mark)
    _check_columns(found, context)
    if not classes:
        found.notes.append("the boxes' classes are numbers: to name them, put a classes.txt among the labels")

    shown = {path: storage.shown(storage.resolve(context.base, path)) for path in runs_of}
    for path, runs in runs_of.items():
        _pair(load, runs, annotations[path], classes, shown[path])
    _share_out([run for runs in runs_of.values() for run in runs])
    for path, runs in runs_of.items():
        if annotations[path].lists_all_pictures:
            for run in runs:
                _refuse_unlisted(run, shown[path])
        elif count := sum(_without_annotation(run).sum() for run in runs):
            found.notes.append(f"pictures with no file in {path} have no boxes: {count:,}")


def _as_split(run: Run, split: str) -> Run:
    """The annotations may divide one folder of pictures into splits."""
    try:
        check_split_name(split)
    except ValueError as error:
        raise OptionError(str(error)) from None
    return replace(run, split=split, files=dict(run.files), columns=dict(run.columns), faults=[])


def _classes(annotations: Sequence[Annotations], context: Context) -> tuple[str, ...]:
    """Those of all splits together. A saved fit's keep their numbers."""
    if len({type(annotated) for annotated in annotations}) > 1:
        raise OptionError("the splits have their boxes in different formats.", "Convert them to one.")
    fitted = (context.expected or {}).get("box_labels")
    saved = fitted.names if fitted else ()
    if isinstance(annotations[0], Yolo):
        lists = list(dict.fromkeys(filter(None, [saved, *(tuple(annotated.classes) for annotated in annotations)])))
        if len(lists) > 1:
            fact = f"YOLO's class numbers stand for {listed(lists[0])}, but also for {listed(lists[1])}."
            raise OptionError(fact, "Number the classes alike everywhere.")
        return lists[0] if lists else ()
    order: dict[str, int | str] = {}
    for annotated in annotations:
        order = annotated.classes | order
    return (*saved, *sorted(order.keys() - set(saved), key=lambda name: (order[name], name)))


def _check_columns(found: Runs, context: Context) -> None:
    fitted = [name for name, column in (context.expected or {}).items() if column.is_ragged]
    if missing := [name for name in fitted if name not in found.schema]:
        raise OptionError(f"these boxes have no {listed(missing)}.", "Give them in the format that the fit had.")


def _pair(load: Load, runs: list[Run], annotations: Annotations, classes: tuple[str, ...], shown: str) -> None:
    """Adds the file column. An annotation that finds no picture becomes a fault, unless `lists` take only some."""
    ids, names = qualified_ids(load, runs), list(annotations.names)
    places = partners(ids, names)
    paired = set(places) - {None}
    if not paired:
        fact = f"has boxes for none of the pictures. It names {listed(names, 2)}, but they are {listed(ids, 2)}."
        raise ZeromeanError(fact, _without_their_boxes(load, runs), place=shown, names_option=True)
    files, cells = annotations.file_set(classes), ("" if place is None else names[place] for place in places)
    for run in runs:
        run.files["boxes"] = files, Names.of(islice(cells, len(run.ids)))
    unpaired = annotations.only_annotations([name for place, name in enumerate(names) if place not in paired])
    fact, remedy = f"is annotated in {shown}, but there is no such picture.", "Add it, or remove its annotation."
    for name in () if load.lists else unpaired:
        picture = name if annotations.lists_all_pictures else f"{name.rpartition('.')[0]}.*"
        runs[0].faults.append(Fault(plain(picture), None, fact, remedy, is_unusable=True))
    runs[0].faults += annotations.faults


def _without_their_boxes(load: Load, runs: list[Run]) -> str:
    """The remedy for annotations that are not those of these runs."""
    splits = dict.fromkeys(run.split for run in runs)
    by_split = load.boxes if isinstance(load.boxes, dict) else {}
    others = {split: path for split, path in by_split.items() if split not in splits}
    if "train" not in others:
        return "Check `path` and `boxes`."
    return f"Name the right file, or for no boxes in {listed(splits)}, give load `{yaml_line('boxes', others)}`."


def _share_out(runs: list[Run]) -> None:
    """Of splits with the same pictures, each keeps those that it annotates. The first also keeps what none does."""
    by_pictures: dict[tuple[str, bytes], list[Run]] = {}
    for run in sorted(runs, key=lambda run: run.split != "train"):
        by_pictures.setdefault((run.folder, bytes(run.ids)), []).append(run)
    for alike in by_pictures.values():
        if len(alike) > 1:
            annotated = [~_without_annotation(run) for run in alike]
            annotated[0] |= ~np.any(annotated, axis=0)
            for run, kept in zip(alike, annotated, strict=True):
                run.keep(kept)


def _refuse_unlisted(run: Run, shown: str) -> None:
    """Such a picture may be full of objects that nobody has marked."""
    unlisted = _without_annotation(run)
    if unlisted.any():
        remedy = "Move it away, or if it has no objects, add it to `images`."
        run.faults += [Fault(name, None, f"is not listed in {shown}.", remedy) for name in compress(run.ids, unlisted)]
        run.keep(~unlisted)


def _without_annotation(run: Run) -> np.ndarray:
    return np.array([not name for name in run.files["boxes"][1]], bool)
