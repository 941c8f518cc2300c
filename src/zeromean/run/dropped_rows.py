"""For the manifest: the first rows that a stage drops, and the copies whose label differs from their original's."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from zeromean.core.batch import PLACE, Array
from zeromean.core.hashing import text_keys
from zeromean.core.schema import id_in
from zeromean.record.manifest import Listed
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.job import Job
from zeromean.run.keys import texts_of

#: How many rows are named for each stage and split.
_NAMED = 100


class DroppedRows:
    """Collects what one stage drops. Rows are numbered through all `runs`, which are as they were before it."""

    def __init__(self, job: Job, word: str, runs: Sequence[tuple[str, Rows]]) -> None:
        self._job, self._word, self._runs = job, word, runs
        self._starts = np.cumsum([0, *(rows.length for _, rows in runs)])
        loaded = job.plan.loaded
        self._id = id_in(loaded)
        targets = [name for name, column in loaded.items() if column.role == "target" and not column.shape]
        #: Equal rows of a table may well differ in their target, but equal pictures should have the same label.
        self._label = targets[0] if targets and job.source.file_columns else None
        #: By split, pairs of a row and its original (-1 if it has none): the first dropped rows, and all copies.
        self._first = defaultdict[str, list[list[int]]](list)
        self._copies = defaultdict[str, list[Array]](list)

    def note(self, run: int, originals: Array, dropped: Array) -> None:
        """`dropped` are row indices in that run, and `originals` has an entry for each of them."""
        split, pairs = self._runs[run][0], np.column_stack([self._starts[run] + dropped, originals])
        self._first[split] += pairs[: _NAMED - len(self._first[split])].tolist()
        if self._label and (originals >= 0).any():
            self._copies[split].append(pairs[originals >= 0])

    def record(self) -> None:
        """Adds the named rows to the job. Without an id column, dropped rows are only counted."""
        if self._id is None:
            return
        job, conflicts = self._job, self._conflicts()
        named = [*self._first.values(), *(pairs[:_NAMED].tolist() for pairs in conflicts.values())]
        rows = self._described(np.unique([row for pairs in named for pair in pairs for row in pair if row >= 0]))

        def entry(row: int, original: int) -> dict[str, str]:
            of_original = {f"original-{key}": text for key, text in rows.get(original, {}).items()}
            of_row = {key: text for key, text in rows[row].items() if key != "split"}
            return {"stage": self._word} | of_row | of_original

        for split, pairs in self._first.items():
            job.split_records[split].dropped_rows.extend(entry(*pair) for pair in pairs)
        for split, conflicting in conflicts.items():
            before = job.split_records[split].conflicts or Listed(0, [])
            entries = [entry(*pair) for pair in conflicting[:_NAMED].tolist()]
            job.split_records[split].conflicts = Listed(before.count + len(conflicting), before.first + entries)

    def _conflicts(self) -> dict[str, Array]:
        if not self._copies or not self._label:
            return {}
        all_rows = [rows for _, rows in self._runs]
        labels = np.concatenate(list(self._job.engine.map("count", partial(_label_keys, self._label), all_rows)))
        conflicts = {}
        for split, parts in self._copies.items():
            pairs = np.concatenate(parts)
            of_pairs = labels[pairs]
            differ = (of_pairs[:, 0] != of_pairs[:, 1]) & (of_pairs != text_keys([""])).all(1)
            if differ.any():
                conflicts[split] = pairs[differ]
        return conflicts

    def _described(self, numbers: Array) -> dict[int, dict[str, str]]:
        """The split, id and label of each of these rows, which are sorted."""
        runs = np.searchsorted(self._starts, numbers, "right") - 1
        tasks = [(self._runs[run][1], numbers[runs == run] - self._starts[run]) for run in np.unique(runs)]
        found = self._job.engine.map("count", partial(_ids_and_labels, self._id or "", self._label or ""), tasks)
        cells = (row for rows in found for row in rows)
        classes = self._job.plan.loaded[self._label].names if self._label else ()
        described = {}
        for number, run, (name, label) in zip(numbers.tolist(), runs, cells, strict=True):
            described[number] = {"split": self._runs[run][0], "id": name}
            if label:
                described[number]["label"] = classes[int(label)] if classes else label
        return described


def _texts(rows: Rows, name: str) -> list[str]:
    """Empty where a row has no value."""
    texts: list[str] = []
    for batch in chunks.read([rows], [name]):
        cells = texts_of(batch.columns[name]) if name in batch.columns else [None] * len(batch)
        texts += [cell or "" for cell in cells]
    return texts


def _label_keys(label: str, rows: Rows) -> Array:
    return text_keys(_texts(rows, label))


def _ids_and_labels(id: str, label: str, task: tuple[Rows, Array]) -> list[tuple[str, str]]:
    rows, indices = task
    ids, tiles, labels = (_texts(rows.part(0, int(indices[-1]) + 1), name) for name in (id, PLACE, label))
    return [(ids[row] + tiles[row], labels[row]) for row in indices]
