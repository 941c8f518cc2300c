"""Divides one run of pictures into the splits that the option `lists` gives."""

from dataclasses import replace

import numpy as np

from zeromean.core.errors import OptionError, ZeromeanError, listed
from zeromean.core.source import Context
from zeromean.readers.layouts.lists import Lists, lists_among, names_on, split_of_each
from zeromean.readers.layouts.tables import names_in_table
from zeromean.readers.listing import is_table, list_path
from zeromean.readers.runs import Runs
from zeromean.routing.load import Load


def divide(load: Load, found: Runs, context: Context) -> None:
    if isinstance(load.path, dict) and len(load.path) > 1:
        raise OptionError("both `path` and `lists` give splits.", "Give one path for all pictures.")
    whole = found.runs.pop()
    pictures = list(whole.ids)
    if isinstance(load.lists, dict):
        lists = {split: _in_file(path, pictures, load, context) for split, path in load.lists.items()}
    else:
        lists = _in_folder(load.lists or "", context)
    splits = split_of_each(lists, pictures)
    if not splits:
        raise OptionError("the `lists` name none of the pictures.", "Check `path`.")
    if strange := [split for split, lines in lists.items() if lines and split not in splits.values()]:
        found.notes.append(f"the list of {listed(strange)} names none of the pictures")
    for split in sorted(set(splits.values()), key=lambda split: (split != "train", split)):
        found.runs.append(replace(whole, split=split, faults=[]))
        found.runs[-1].keep(np.array([splits.get(name) == split for name in pictures]))
    if unlisted := len(pictures) - len(splits):
        found.notes.append(f"pictures on no split list are left out: {unlisted:,}")


def _in_folder(path: str, context: Context) -> Lists:
    files = list_path(path, None, context, context.excluded, "other")
    if lists := lists_among(files, files.names).get(files.start):
        return lists
    remedy = "Give `lists` the folder that holds train.txt, val.txt or test.txt, or a file for each split."
    raise ZeromeanError("holds no split lists.", remedy, place=files.shown, names_option=True)


def _in_file(path: str, pictures: list[str], load: Load, context: Context) -> list[str]:
    """If a held-out list were read as empty, its pictures could be fitted."""
    files = list_path(path, None, context, context.excluded, "table" if is_table(path) else "other")
    if is_table(path):
        names = names_in_table(load, path, pictures, context)
    else:
        names = names_on(files.read(files.names[0])) if len(files.names) == 1 else []
    if not split_of_each({"train": names}, pictures):
        remedy = "Give `lists` one file for each split, with a picture's name in each line or row."
        raise ZeromeanError("names none of the pictures.", remedy, place=files.shown, names_option=True)
    return names
