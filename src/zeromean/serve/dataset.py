"""`Dataset`: reads one split of a build, for training."""

import operator
import os
import random
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, SupportsIndex

import numpy as np

from zeromean.core import notebook
from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.plan.deferral import Deferral, deferred_steps
from zeromean.plan.output import Output
from zeromean.record.journal import locate_build
from zeromean.record.manifest import Manifest
from zeromean.record.params import ParamsFile
from zeromean.record.restore import restore
from zeromean.routing.write import Write
from zeromean.serve.augment import Augment, Augmentation, UnevenRows
from zeromean.serve.epoch import Epoch
from zeromean.serve.on_read import OnRead
from zeromean.serve.stored_rows import Columns, StoredRows, row_of
from zeromean.serve.time_splits import check_series_are_whole, ordered_history, split_by_time
from zeromean.serve.windows import Windows
from zeromean.system import storage

#: NumPy, PyTorch and Albumentations all take seeds of this size.
_SEED_BITS = 32
#: What a notebook shows.
_SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_CHARACTERS = 5, 30, 60


class Dataset:
    """The rows of one split of a build, by index or in batches. A PyTorch `DataLoader` takes it as it is.

    `rows[i]` is a dict by column, and `rows[i:j]` a dict of arrays. Images come in their full shape. A missing number
    is NaN, and missing text is empty.

    Args:
        build: The folder or URL of a build, or of the output of `zeromean apply`.
        split: The split to read.
        augment: A function that takes a row with unscaled pixels and returns a row. If it has a parameter `seed`, it
            gets a new one for each row. The build needs `scale: on-read`, or no scaling of its images.
        plugins: The folder of plug-in stages, if a `scale: on-read` build has any.

    Attributes:
        classes: The target's class names, by class number.

    >>> import pandas as pd, zeromean
    >>> homes = pd.DataFrame({"area": [50.0, 150.0]})
    >>> _ = zeromean.build([{"load": {"path": homes}}, "fit-stats", "normalize", {"write": {"path": "homes"}}])
    >>> rows = zeromean.Dataset("homes", split="train")
    >>> len(rows), rows[0]
    (2, {'area': np.float32(-1.0)})
    """

    def __init__(
        self,
        build: str | os.PathLike[str],
        split: str = "train",
        *,
        augment: Augment | None = None,
        plugins: str | os.PathLike[str] | None = None,
    ) -> None:
        self.path = locate_build(build)
        self._manifest, self._params = Manifest.read(self.path), ParamsFile.read(self.path)
        self.split = "" if split == "train" and "" in self._manifest.splits else split  # `apply` names no split
        self.classes = self._params.classes
        written = self._params.written
        deferral = self._deferral(plugins)
        self._stored_schema = deferral.schema(written, with_flags=list(deferral.steps))
        self._stored = self._open(self.split)
        if augment is not None:
            self._check_unscaled()
        self._on_read = OnRead(deferral, None if augment is None else Augmentation(augment, written))
        self._reads_whole_batches = bool(deferral.steps)

    def _deferral(self, plugins: str | os.PathLike[str] | None) -> Deferral:
        """The scaling that `scale: on-read` left to be done here. In any other build it has no steps."""
        if self._params.options("write").get("scale") != "on-read":
            return Deferral({}, Output(Write(path=""), {}))
        pipeline, plan = restore(self._params, self.path, plugins)
        steps = deferred_steps(pipeline.write, plan.steps, plan.loaded)
        return Deferral(steps, Output(pipeline.write, self._params.written))

    def _check_unscaled(self) -> None:
        for name, column in self._stored_schema.items():
            if column.is_image and column.scaled:
                fact = f"holds {name!r} already scaled, which an augmentation of colours or edges would spoil."
                raise ZeromeanError(
                    fact, "Set `scale: on-read` in write, and build again.", place=storage.shown(self.path)
                )

    def _open(self, split: str) -> StoredRows:
        splits = self._manifest.splits
        if split not in splits:
            remedy = "Leave `split` out." if "" in splits else suggestion(split, splits)
            raise ZeromeanError(f"has no split {split!r}.", remedy, place=storage.shown(self.path))
        return StoredRows(self.path, self._manifest, split, self._stored_schema)

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, index: SupportsIndex | slice) -> dict[str, Any]:
        """One row, or for a slice its rows as arrays by column, like a batch."""
        if isinstance(index, slice):
            return self._on_read(self._stored.take(np.arange(*index.indices(len(self))), "on jumps"), _random_seed)
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"there is no row {number} among {len(self):,}.")
        return row_of(self._on_read(self._stored.row(number % len(self)), _random_seed), 0)

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """The rows of one batch of a `DataLoader`. Pixels are scaled faster together than row by row."""
        if (
            self._reads_whole_batches and type(self).__getitem__ is Dataset.__getitem__
        ):  # a subclass may change each row
            numbers = [range(len(self))[index] for index in indices]
            try:
                columns = self._on_read(self._stored.take(np.array(numbers), "on jumps"), _random_seed)
                return [row_of(columns, number) for number in range(len(numbers))]
            except UnevenRows:  # rows of different sizes suit a detector with its own `collate_fn`
                self._reads_whole_batches = False
        return [self[index] for index in indices]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))

    def batches(
        self,
        size: int,
        shuffle: bool = False,
        seed: int | None = None,
        drop_last: bool = False,
        *,
        rank: int = 0,
        ranks: int = 1,
    ) -> Iterator[Columns]:
        """Iterates over one epoch. Each batch is a dict of arrays by column.

        Args:
            size: The number of rows in a batch.
            shuffle: Whether to mix rows from the whole split. It takes bounded memory.
            seed: Fixes the order, and the seeds that `augment` gets. With None, each epoch differs.
            drop_last: Whether to leave out a short last batch.
            rank: This process's number in distributed training, from 0.
            ranks: The number of processes (PyTorch's world size). They get disjoint rows and equally many batches.

        >>> import pandas as pd, zeromean
        >>> _ = zeromean.build([{"load": {"path": pd.DataFrame({"n": range(5)})}}, {"write": {"path": "counts"}}])
        >>> [batch["n"].tolist() for batch in zeromean.Dataset("counts").batches(2)]
        [[0, 1], [2, 3], [4]]
        """
        if size < 1:
            raise ZeromeanError(f"`size` is {size}.", "Give 1 or more.", place="batches")
        if not 0 <= rank < ranks:
            raise ZeromeanError(f"there is no rank {rank} among {ranks}.", "Ranks count from 0.", place="batches")
        if shuffle and ranks > 1 and seed is None:
            fact = "with no `seed`, the ranks would shuffle differently and share rows."
            raise ZeromeanError(fact, "Give all ranks the same seed, such as `seed=epoch`.", place="batches")
        epoch = Epoch(self._stored, size, rank, ranks, drop_last)
        draw_seed = _random_seed if seed is None else partial(random.Random(f"{seed} {rank}").getrandbits, _SEED_BITS)
        stored_batches = epoch.shuffled(seed) if shuffle else epoch.in_order()
        return (self._on_read(batch, draw_seed) for batch in stored_batches)

    def windows(
        self,
        length: int,
        horizon: int = 1,
        *,
        by: str | Sequence[str] = (),
        order: str | Sequence[str] | None = None,
        stride: int = 1,
        columns: Sequence[str] | None = None,
        history: str | Sequence[str] = (),
        drop_missing: bool = False,
    ) -> Windows:
        """Sliding windows for forecasting. No window crosses from one series into another.

        Args:
            length: The number of rows in `past`.
            horizon: The number of rows in `future`. It holds the targets, or the columns of `past` if there are none.
            by: The columns that tell series apart.
            order: The column that orders a series, or several, such as year and month. By default the rows' order.
            stride: The number of rows from one window's start to the next.
            columns: The columns of `past`, as names or globs. By default all numbers but ids, keys, `by` and `order`.
            history: The splits right before this one, from which the first windows take their past.
            drop_missing: Whether to leave out the windows that have NaN in `past` or `future`.

        Returns:
            A sequence of dicts, each with `past` of shape (length, columns), `future` of shape (horizon, targets) and
            the values of `by`. Its attributes `columns` and `targets` name the columns of the two.

        Raises:
            ZeromeanError: No series is long enough for a window. Beside longer ones, a short series just gives none.

        >>> import pandas as pd, zeromean
        >>> _ = zeromean.build([{"load": {"path": pd.DataFrame({"sold": [3, 5, 4, 6]})}}, {"write": {"path": "sales"}}])
        >>> [(window["past"].tolist(), window["future"].tolist()) for window in zeromean.Dataset("sales").windows(2)]
        [([[3.0], [5.0]], [[4.0]]), ([[5.0], [4.0]], [[6.0]])]
        """
        if length < 1 or horizon < 0 or stride < 1:
            fact = "`length` and `stride` must be 1 or more, and `horizon` 0 or more."
            raise ZeromeanError(fact, place="windows")
        order = _several(order)
        if self.split:  # the output of `apply` has every row, in order
            check_series_are_whole(self._params, bool(order))
        history = ordered_history(self._params, self._manifest.splits, self.split, _several(history), bool(order))
        splits = [*map(self._open, history), self._stored]
        schema, time_split = self._params.written, split_by_time(self._params)
        by, columns = _several(by), _several(columns)
        return Windows(splits, schema, length, horizon, stride, by, order, time_split, columns, drop_missing)

    def __repr__(self) -> str:
        return f"Dataset({storage.shown(self.path)!r}, split={self.split!r}, rows={len(self)})"

    def _repr_html_(self) -> str:
        """The first rows as a table, for a notebook."""
        head = list(islice(self, _SHOWN_ROWS))
        names = list(head[0]) if head else []
        shown = names[:_SHOWN_COLUMNS]
        facts = [f"{len(self):,} rows", f"{len(names):,} columns"]
        if self.classes:
            facts.append(f"classes {listed(self.classes)}")
        rows = [[_cell_text(row[name]) for name in shown] for row in head]
        return notebook.card(
            "Dataset", f"{storage.shown(self.path)}/{self.split}: {', '.join(facts)}", [[shown, *rows]]
        )


def _random_seed() -> int:
    """From Python's global generator, which is seeded anew in each `DataLoader` worker and after a fork."""
    return random.getrandbits(_SEED_BITS)


def _several(names: str | Sequence[str] | None) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, np.ndarray):
        return f"{cell.dtype} {cell.shape}"
    text = f"{cell:.6g}" if isinstance(cell, np.floating) else str(cell)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"
