"""Finds the columns that say whom a row is about. A model must not be tested on a patient that it has learned from."""

import re

from zeromean.inspect.init.draft import LEAST_TO_SPLIT, Division
from zeromean.inspect.init.profile import Profile, names_id, names_subject

#: In a smaller table, the id of a kind is nearly unique too.
_LEAST_RECORDS = 100
#: It matches any file name, since `split` refuses an id with no group.
_WITHOUT_VIEW = r"^(.*?)(?:(?<=\d)[-_][A-Za-z]\w*)?\.\w+$"


def divisions(columns: dict[str, Profile]) -> list[Division]:
    """One for each column that is named like a subject, and whose values recur."""
    return [
        _grouped_by(name, cells)
        for name, cells in columns.items()
        # With two values, `patient` is a flag: patient or control.
        if names_subject(name) and cells.repeats and len(cells.counts) > 2
    ]


def by_record(columns: dict[str, Profile]) -> list[Division]:
    """By the first column whose rows the next one counts, as an engine's cycles are counted.

    Or by an id that most rows have to themselves but some share, as the victims of one incident do.
    """
    for name, cells in columns.items():
        is_nearly_unique = cells.filled == cells.rows and cells.distinct >= max(cells.rows / 2, _LEAST_RECORDS)
        is_unit = (cells.restarts or 0) >= LEAST_TO_SPLIT and len(cells.counts) >= LEAST_TO_SPLIT
        if cells.repeats and (is_unit or (names_id(name) and is_nearly_unique)):
            return [_grouped_by(name, cells)]
    return []


def by_file_name(ids: Profile) -> list[Division]:
    """By all but the last word of names such as 7_kitchen.jpg and 7_front.jpg, which are views of one thing."""
    matches = [re.search(_WITHOUT_VIEW, str(name)) for name in ids.counts]
    things = {match[1] for match in matches if match}
    if all(matches) and LEAST_TO_SPLIT <= len(things) <= 0.75 * len(matches):
        return [Division({"group": _WITHOUT_VIEW}, "names that differ only in their last word stay together")]
    return []


def _grouped_by(name: str, cells: Profile) -> Division:
    obstacle = ""
    if len(cells.counts) < LEAST_TO_SPLIT:
        obstacle = f"there are only {len(cells.counts)} groups: choose shares that leave no split empty"
    reason = f"{name!r} recurs, and one subject's rows in two splits would leak"
    unscaled, gappy = (name,) if cells.extremes else (), [name] if cells.filled < cells.rows else []
    return Division({"group": name}, reason, obstacle, unscaled=unscaled, gappy=gappy)
