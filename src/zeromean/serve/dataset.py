"""The rows of one split, for training."""

import html
import operator
import os
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex

import numpy as np

from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.record.journal import whole_build
from zeromean.record.manifest import Manifest
from zeromean.record.params import ParamsFile
from zeromean.serve.epoch import Epoch
from zeromean.serve.stored import Columns, StoredRows
from zeromean.serve.transform import class_names
from zeromean.serve.windows import Windows
from zeromean.system import storage

#: What a notebook shows.
_SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_CHARACTERS = 5, 30, 60


class Dataset:
    """Rows by index or in batches, with tensors in full shape. A PyTorch `DataLoader` takes it as it is.

    Parquet and npz give the same values: what is missing is NaN or empty text.

    Args:
        build: The folder or URL of a build, or of the output of `zeromean apply`.
        split: The split to read.
    """

    def __init__(self, build: str | os.PathLike[str], split: str = "train") -> None:
        self.path = whole_build(storage.resolve(".", os.fspath(build)))
        self._manifest, self._params = Manifest.read(self.path), ParamsFile.read(self.path)
        self.split = "" if split == "train" and "" in self._manifest.splits else split  # `apply` names no split
        self.classes = class_names(self._params.written)
        self._stored = self._open(self.split)

    def _open(self, split: str) -> StoredRows:
        splits = self._manifest.splits
        if split not in splits:
            remedy = "Leave `split` out." if "" in splits else suggestion(split, splits)
            raise ZeromeanError(f"has no split {split!r}.", remedy, place=storage.shown(self.path))
        return StoredRows(self.path, self._manifest, split, self._params.written)

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, index: SupportsIndex | slice) -> dict[str, Any]:
        """One row, or for a slice its rows as arrays by column, like a batch."""
        if isinstance(index, slice):
            return self._stored.take(np.arange(*index.indices(len(self))), "on jumps")
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"there is no row {number} among {len(self):,}.")
        columns = self._stored.row(number % len(self))
        # PyTorch cannot collate dates, so they come as text.
        return {name: str(cells[0]) if cells.dtype.kind in "UMm" else cells[0] for name, cells in columns.items()}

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
        """One epoch, as arrays by column.

        Args:
            size: The rows in a batch.
            shuffle: Mixes rows from the whole split, in bounded memory.
            seed: The same one gives the same order. With none, each epoch has a new order.
            drop_last: Leaves out a short last batch.
            rank: Which of the `ranks` this is, from 0.
            ranks: The processes that share the epoch. They get disjoint rows, and equally many batches.
        """
        if size < 1:
            raise ZeromeanError(f"`size` is {size}.", "Give 1 or more.", place="batches")
        if not 0 <= rank < ranks:
            raise ZeromeanError(f"there is no rank {rank} among {ranks}.", "Ranks count from 0.", place="batches")
        if shuffle and ranks > 1 and seed is None:
            fact = "with no `seed`, the ranks would shuffle differently and share rows."
            raise ZeromeanError(fact, "Give all of them the same, such as `seed=epoch`.", place="batches")
        epoch = Epoch(self._stored, size, rank, ranks, drop_last)
        return epoch.shuffled(seed) if shuffle else epoch.in_order()

    def windows(
        self,
        length: int,
        horizon: int = 1,
        *,
        by: str | Sequence[str] = (),
        order: str | None = None,
        stride: int = 1,
        columns: Sequence[str] | None = None,
        history: str | Sequence[str] = (),
    ) -> Windows:
        """Sliding windows for forecasting. None crosses from one series into another.

        Args:
            length: The rows in `past`.
            horizon: The rows in `future`, which holds the targets, or with none the columns of `past`.
            by: The columns that tell series apart.
            order: The column that orders a series. By default the rows are in order.
            stride: The rows from one window's start to the next.
            columns: The columns of `past`. By default all numbers but ids, `by` and `order`.
            history: The splits before this one. The first windows take their past from there.
        """
        if length < 1 or horizon < 0 or stride < 1:
            fact = "`length` and `stride` must be 1 or more, and `horizon` 0 or more."
            raise ZeromeanError(fact, place="windows")
        self._check_series_are_whole(order)
        splits = [*map(self._open, _several(history)), self._stored]
        named = None if columns is None else _several(columns)
        return Windows(splits, self._params.written, length, horizon, stride, _several(by), order, named)

    def _check_series_are_whole(self, order: str | None) -> None:
        for stage in self._params.stages if self.split else ():
            if stage.stage == "shuffle" and order is None:
                raise ZeromeanError("the build is shuffled.", "Name the column of times in `order`.", place="windows")
            if stage.stage == "split" and not any(map(stage.options.get, ("order", "from", "column", "group"))):
                fact = "the build is split at random, which leaves holes in every series."
                raise ZeromeanError(fact, "Give `split` an `order` or a `group`, and build again.", place="windows")

    def __repr__(self) -> str:
        return f"Dataset({storage.shown(self.path)!r}, split={self.split!r}, rows={len(self)})"

    def _repr_html_(self) -> str:
        """The first rows as a table, for a notebook."""
        head = self._stored.take(np.arange(min(len(self), _SHOWN_ROWS)), "never")
        shown = dict(list(head.items())[:_SHOWN_COLUMNS])
        facts = [f"{len(self):,} rows", f"{len(head):,} columns"]
        if self.classes:
            facts.append(f"classes {listed(self.classes)}")
        title = html.escape(f"{storage.shown(self.path)}/{self.split}: {', '.join(facts)}")
        lines = [_table_row("th", list(shown))]
        lines += [_table_row("td", list(map(_described, row))) for row in zip(*shown.values(), strict=True)]
        # The classes keep MathJax from reading text between dollar signs as a formula.
        table = f"<table>{''.join(lines)}</table>"
        return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>Dataset</b> {title}</p>{table}</div>'


def _several(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _table_row(tag: str, texts: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{html.escape(text)}</{tag}>' for text in texts)}</tr>"


def _described(cell: Any) -> str:
    if isinstance(cell, np.ndarray):
        return f"{cell.dtype} {cell.shape}"
    text = f"{cell:.6g}" if isinstance(cell, np.floating) else str(cell)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"
