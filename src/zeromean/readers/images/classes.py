"""The label column of a listing: one numbering of the classes for all splits, or measurements as they are."""

from collections.abc import Sequence

import numpy as np

from zeromean.core import arrow
from zeromean.core.batch import Cells
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import Column
from zeromean.core.source import Context
from zeromean.readers.runs import Label, Run

UNLABELLED = (
    "has no label, but other images of its split have one.",
    "Put such files in a class folder, list them in `labels`, or move them away. "
    "To take only the pictures that a table lists, load the table and name them with `files`; "
    "or give `path: 'FOLDER/{KEY}.*'` and `join` the table.",
)


def number_classes(runs: Sequence[Run], context: Context, may_skip: bool) -> tuple[Column | None, list[Cells | None]]:
    """The label's column, and each run's cells if its split has labels. With `may_skip`, a row may have none."""
    saved = (context.expected or {}).get("label")
    stated = _stated_classes(runs, saved)
    by_split: dict[str, set[Label]] = {}
    for run in runs:
        by_split.setdefault(run.split, set()).update(run.labels)
    labels = set[Label]().union(*by_split.values()) - {None}
    named = any(isinstance(label, str) for label in labels)
    is_new_data = context.expected is not None and context.one_split
    # New data may lie in folders of any name.
    foreign = is_new_data and (saved is None or None in by_split["train"] or (named and not labels & set(saved.names)))
    if foreign or not labels or not context.labelled:
        return None, [None] * len(runs)
    for split, seen in by_split.items():
        if None in seen and len(seen) > 1 and not may_skip:
            raise _partly_labelled([run for run in runs if run.split == split])
    classes = tuple(saved.names if saved else stated or (sorted(map(str, labels)) if named else ()))
    if named and (unseen := sorted(set(map(str, labels)) - set(classes))):
        raise ZeromeanError(f"the saved fit has no class {listed(unseen)}, only {listed(classes)}.", "Fit again.")
    places = {name: number for number, name in enumerate(classes)}
    numbers: dict[Label, Label] = {label: places[str(label)] if named else label for label in labels}
    dtype = "float64" if any(isinstance(number, float) for number in numbers.values()) else "int64"
    cells = [None if by_split[run.split] == {None} else _cells(run.labels, numbers, dtype) for run in runs]
    return Column(kind="number", dtype=dtype, role="target", names=classes), cells


def _stated_classes(runs: Sequence[Run], saved: Column | None) -> list[str]:
    """The names that the files give their class numbers. Where two lists differ, the numbers give way to the names."""
    lists = [tuple(run.classes) for run in runs if run.classes]
    if len({*lists, *([saved.names] if saved and saved.names else [])}) > 1:
        for run in runs:
            names: dict[Label, Label] = dict(enumerate(run.classes))
            run.labels = [names.get(label, label) for label in run.labels]
    return list(dict.fromkeys(name for names in dict.fromkeys(lists) for name in names))


def _cells(labels: list[Label], numbers: dict[Label, Label], dtype: str) -> Cells:
    values = np.fromiter(map((numbers | {None: 0}).__getitem__, labels), dtype, len(labels))
    return arrow.from_numpy(values, np.not_equal(np.array(labels, object), None) if None in labels else None)  # type: ignore[call-overload]


def _partly_labelled(runs: Sequence[Run]) -> ZeromeanError:
    loose = [
        run.folder + name for run in runs for name, label in zip(run.ids, run.labels, strict=True) if label is None
    ]
    fact = f"there is no label for {listed(loose, 3)}, but other images of {runs[0].split} have one."
    return ZeromeanError(fact, UNLABELLED[1], names_option=True)
