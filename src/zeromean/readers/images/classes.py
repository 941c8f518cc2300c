"""One numbering of the classes for all splits."""

from collections.abc import Sequence

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import Column
from zeromean.core.source import Context
from zeromean.readers.images.samples import Label, Run


def number_classes(runs: Sequence[Run], context: Context) -> tuple[Column | None, list[Array | None]]:
    """The label's column, and each run's class numbers if it has any."""
    by_split: dict[str, set[Label]] = {}
    for run in runs:
        by_split.setdefault(run.split, set()).update(run.labels)
    labels = set[Label]().union(*by_split.values()) - {None}
    saved = (context.expected or {}).get("label")
    named = any(isinstance(label, str) for label in labels)
    is_new_data = context.expected is not None and context.one_split
    # New data may lie in folders of any name.
    foreign = is_new_data and (saved is None or None in by_split["train"] or (named and not labels & set(saved.names)))
    if foreign or not labels or not context.labelled:
        return None, [None] * len(runs)
    for split, own in by_split.items():
        if None in own and len(own) > 1:
            raise _partly_labelled([run for run in runs if run.split == split])
    classes = tuple(saved.names if saved else sorted(map(str, labels)) if named else runs[0].classes)
    if named and (unseen := sorted(set(map(str, labels)) - set(classes))):
        raise ZeromeanError(f"the saved fit has no class {listed(unseen)}, only {listed(classes)}. Fit again.")
    places = {name: at for at, name in enumerate(classes)}
    numbers = {label: places[str(label)] if named else label for label in labels}
    return Column(kind="number", dtype="int64", role="target", names=classes), [
        None if run.labels[0] is None else np.fromiter(map(numbers.__getitem__, run.labels), np.int64) for run in runs
    ]


def _partly_labelled(runs: Sequence[Run]) -> ZeromeanError:
    loose = [
        run.folder + name for run in runs for name, label in zip(run.ids, run.labels, strict=True) if label is None
    ]
    return ZeromeanError(
        f"there is no label for {listed(loose, 3)}, but other images of {runs[0].split} have one.\n"
        "  Put them in a class folder, list them in `labels`, or move them away."
    )
