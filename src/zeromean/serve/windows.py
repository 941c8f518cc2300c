"""Sliding windows over the series in a split, for forecasting."""

import operator
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import reduce
from itertools import pairwise
from typing import Any, SupportsIndex

import numpy as np

from zeromean.core import arrow
from zeromean.core.batch import Array, Cells
from zeromean.core.errors import BadValues, ZeromeanError, suggestion
from zeromean.core.schema import Schema
from zeromean.core.wording import counted
from zeromean.routing.split import Split
from zeromean.serve.stored_rows import Columns, StoredRows

#: Values up to this size are held in memory. Past it, a window is read when it is asked for.
_HELD_BYTES = 256 << 20
_NO_TIME = np.datetime64("NaT", "us")


class Windows:
    """`windows[i]` has `past`, of shape (length, columns), `future`, of shape (horizon, targets), and its `by` values.

    It holds where each window starts, and no window. `Dataset.windows` makes it, and describes the arguments.
    """

    def __init__(
        self,
        splits: Sequence[StoredRows],
        schema: Schema,
        length: int,
        horizon: int,
        stride: int,
        by: Sequence[str],
        order: Sequence[str],
        time_split: Split | None,
        columns: Sequence[str],
        drop_missing: bool,
    ) -> None:
        # The last split is the one to forecast, and any before it are its history. Rows are numbered through all.
        self._splits, self._length, self._horizon, self._by = splits, length, horizon, tuple(by)
        self._split_starts = np.cumsum([0, *map(len, splits)])
        example = splits[-1].take(np.zeros(0, np.int64), "never")  # no rows, but each column's type and shape
        keys, columns = [*by, *order], _expanded(columns, example)
        _check_columns(example, keys, columns)
        measurements = _measurements(example, schema, keys)

        #: The columns of `past` and of `future`. A vector takes as many columns as it has entries.
        self.columns = tuple(columns or measurements)
        self.targets = tuple(name for name in measurements if schema[name].role == "target") or self.columns
        if not self.columns:
            raise ZeromeanError("the split has no column of numbers.", "Name some in `columns`.", place="windows")

        # The values of both are read into one matrix, and `_past` and `_future` index its columns.
        self._names = list(dict.fromkeys([*self.columns, *self.targets]))
        self._dtype = _float_type([example[name].dtype for name in self._names])
        widths = [int(np.prod(example[name].shape[1:])) for name in self._names]
        self._width = sum(widths)
        indices = dict(zip(self._names, np.split(np.arange(self._width), np.cumsum(widths)[:-1]), strict=True))
        self._past = np.concatenate([indices[name] for name in self.columns])
        self._future = np.concatenate([indices[name] for name in self.targets])

        series, times = self._scan(order, time_split)
        #: The row numbers, sorted by series and then by time.
        self._rows = np.lexsort((*reversed(times), series)) if order else np.argsort(series, kind="stable")
        self._series = series[self._rows]
        if order:
            self._check_order({name: values[self._rows] for name, values in zip(order, times, strict=True)})
        self._starts = self._window_starts(stride)
        if not len(self._starts):
            raise self._too_short()
        if drop_missing:
            self._starts = self._complete(self._starts)

    def __len__(self) -> int:
        return len(self._starts)

    def __repr__(self) -> str:
        past, future = (self._length, len(self._past)), (self._horizon, len(self._future))
        return f"Windows({len(self):,}, past={past}, future={future})"

    def __getitem__(self, index: SupportsIndex | slice) -> dict[str, Any]:
        """One window, or for a slice its windows along a first axis."""
        if not isinstance(index, slice):
            index = operator.index(index)
            if not -len(self) <= index < len(self):
                raise IndexError(f"there is no window {index} among {len(self):,}.")
        starts = self._starts[index]
        rows = self._rows[np.add.outer(starts, np.arange(self._length + self._horizon))]
        values = self._read(rows) if self._held is None else self._held[rows]
        return {name: keys[self._series[starts]] for name, keys in self._keys.items()} | {
            "past": values[..., : self._length, :].take(self._past, axis=-1),
            "future": values[..., self._length :, :].take(self._future, axis=-1),
        }

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))

    def _scan(self, order: Sequence[str], time_split: Split | None) -> tuple[Array, list[Array]]:
        """Reads the splits once, for each row's series and times. Series are numbered as they first appear."""
        total = int(self._split_starts[-1])
        fits_in_memory = total * self._width * self._dtype.itemsize <= _HELD_BYTES
        self._held = np.empty((total, self._width), self._dtype) if fits_in_memory else None
        series, times = np.zeros(total, np.int32), [list[Cells]() for _ in order]
        numbers: dict[tuple[Any, ...], int] = {}
        for split, offset in zip(self._splits, self._split_starts, strict=False):
            for start, stop in pairwise(split.edges()):
                block = split.take(np.arange(start, stop), "never")
                rows = slice(offset + start, offset + stop)
                _check_columns(block, [*self._by, *self._names], ())
                if self._by:
                    keys = zip(*(_keys(name, block[name]) for name in self._by), strict=True)
                    series[rows] = [numbers.setdefault(key, len(numbers)) for key in keys]
                for name, parts in zip(order, times, strict=True):
                    parts.append(_order_cells(name, block[name]))
                if self._held is not None:
                    self._held[rows] = self._matrix(block)
        self._keys = {name: np.array([key[index] for key in numbers], object) for index, name in enumerate(self._by)}
        return series, [_times(name, parts, time_split) for name, parts in zip(order, times, strict=True)]

    def _check_order(self, times: dict[str, Array]) -> None:
        """`times` has each column of `order`, for the sorted rows."""
        same_series = np.diff(self._series) == 0
        same_time = np.all([values[1:] == values[:-1] for values in times.values()], axis=0)
        repeated = np.flatnonzero(same_series & same_time)
        if len(repeated):
            where = " and ".join(f"{name!r} is {_shown(values[repeated[0]])}" for name, values in times.items())
            fact = f"a series has two rows where {where}."
            remedy = "Name the columns that tell the series apart in `by`, or remove the copies with `dedupe`."
            raise ZeromeanError(fact, remedy, place="windows")
        is_history = self._rows < self._split_starts[-2]
        if (same_series & is_history[1:] & ~is_history[:-1]).any():
            fact = "`history` has rows that are later than this split's first."
            raise ZeromeanError(fact, "Name the split that comes before it.", place="windows")

    def _window_starts(self, stride: int) -> Array:
        """Positions in the sorted rows. `future` always lies in the last split, and history fills only `past`."""
        span = self._length + self._horizon
        most_history = self._length if self._horizon else self._length - 1
        changes = np.flatnonzero(np.diff(self._series)) + 1
        starts = []
        for first, stop in pairwise([0, *changes.tolist(), len(self._rows)]):
            history = int(np.count_nonzero(self._rows[first:stop] < self._split_starts[-2]))
            starts.append(np.arange(first + max(history - most_history, 0), stop - span + 1, stride))
        return np.concatenate(starts)

    def _complete(self, starts: Array) -> Array:
        """The starts of the windows that have no NaN."""
        in_past, in_future = [], []
        for split in self._splits:
            for start, stop in pairwise(split.edges()):
                missing = np.isnan(self._matrix(split.take(np.arange(start, stop), "never")))
                in_past.append(missing[:, self._past].any(axis=1))
                in_future.append(missing[:, self._future].any(axis=1))
        # Running counts of incomplete rows. A span has none if the count is the same at both its ends.
        past, future = (np.r_[0, np.concatenate(flags)[self._rows].cumsum()] for flags in (in_past, in_future))
        middles = starts + self._length
        is_complete = (past[starts] == past[middles]) & (future[middles] == future[middles + self._horizon])
        if not is_complete.any():
            remedy = "Fill the features with `impute`, or leave those with gaps out of `columns`."
            raise ZeromeanError("every window has a missing value.", remedy, place="windows")
        return starts.compress(is_complete)

    def _too_short(self) -> ZeromeanError:
        longest = counted(int(np.bincount(self._series).max()), "row")
        span = self._length + self._horizon
        fact = f"no series is long enough for a window of {span:,} rows (`length` plus `horizon`)."
        if len(self._splits) > 1:
            fact += f" Its `horizon` must lie in this split. With `history`, the longest series has {longest}."
            return ZeromeanError(fact, "Lower `length` or `horizon`.", place="windows")
        remedy = "Lower `length` or `horizon`, or name the splits before this one in `history`."
        return ZeromeanError(f"{fact} The longest has {longest}.", remedy, place="windows")

    def _read(self, rows: Array) -> Array:
        values = np.empty((*rows.shape, self._width), self._dtype)
        for split, (start, stop) in zip(self._splits, pairwise(self._split_starts), strict=True):
            within = (start <= rows) & (rows < stop)
            if within.any():
                values[within] = self._matrix(split.take(rows[within] - start, "on jumps"))
        return values

    def _matrix(self, block: Columns) -> Array:
        return np.column_stack([block[name].astype(self._dtype, copy=False) for name in self._names])


def _is_numeric(cells: Array) -> bool:
    return cells.dtype.kind in "fiub" and cells.ndim <= 2


def _measurements(example: Columns, schema: Schema, keys: Sequence[str]) -> list[str]:
    """The numeric columns, except those that identify or order rows."""
    numeric = [name for name, cells in example.items() if _is_numeric(cells)]
    return [name for name in numeric if name not in keys and schema[name].role not in ("id", "key")]


def _expanded(patterns: Sequence[str], example: Columns) -> list[str]:
    """Names for globs. A pattern that matches nothing stays, for `_check_columns` to report."""
    names = []
    for pattern in patterns:
        matches = [] if pattern in example else [name for name in example if fnmatchcase(name, pattern)]
        names += matches or [pattern]
    return names


def _check_columns(example: Columns, keys: Sequence[str], numeric: Sequence[str]) -> None:
    for name in (*keys, *numeric):
        if name not in example:
            was_encoded = any(column.startswith(f"{name}=") for column in example)
            keep_it = (
                "`encode` replaced it by one-hot columns. To keep it, name it under `except` there, and build again."
            )
            remedy = keep_it if was_encoded else suggestion(name, example)
            raise ZeromeanError(f"the split has no column {name!r}.", remedy, place="windows")
    for name in numeric:
        if not _is_numeric(example[name]):
            raise ZeromeanError(f"{name!r} holds no numbers or vectors.", "Take it out of `columns`.", place="windows")


def _float_type(dtypes: Sequence[np.dtype[Any]]) -> np.dtype[Any]:
    """A category's integer does not widen the float32 of scaled values, which a model expects."""
    floats = [dtype for dtype in dtypes if dtype.kind == "f"]
    return np.result_type(np.float32, *floats) if floats else np.dtype(np.float64)


def _keys(name: str, cells: Array) -> list[Any]:
    _check_no_gaps(name, cells)
    keys: list[Any] = (cells.astype(str) if cells.dtype.kind in "Mm" else cells).tolist()
    return keys


def _order_cells(name: str, cells: Array) -> Cells:
    """One block of a column of `order`. Text is kept, in Arrow, until all the blocks have shown its format."""
    _check_no_gaps(name, cells)
    return arrow.strings(cells.astype(str).tolist()) if cells.dtype.kind in "UO" else cells


def _times(name: str, blocks: Sequence[Cells], time_split: Split | None) -> Array:
    """Values that sort in time. Text does not, as 10/1 comes before 9/1, so it is read as dates."""
    if all(isinstance(cells, np.ndarray) for cells in blocks):
        return np.concatenate(blocks)
    from zeromean.dates import DateEvidence, read_dates

    # The options of `split` hold for the column that it goes by.
    split = time_split if time_split and time_split.order == name else None
    given = [split.format] if split and split.format else []
    try:
        evidence = reduce(DateEvidence.merge, (DateEvidence.of(cells, given) for cells in blocks))
        formats = given or evidence.formats()
        first_year = split.first_year if split and split.first_year else evidence.first_year(formats)
        dates = [read_dates(cells, formats, first_year=first_year) for cells in blocks]
    except BadValues as error:
        remedy = (
            "Leave `order` out if the rows are in order. "
            "Or add the stage `dates` with `parts: timestamp`, and order by the column that it makes."
        )
        raise ZeromeanError(f"{name!r} {error.fact}", remedy, place="windows") from None
    times = np.concatenate([np.where(block.present, block.utc().view("M8[us]"), _NO_TIME) for block in dates])
    _check_no_gaps(name, times)  # a cell of only spaces is a gap too
    return times


def _shown(time: Any) -> str:
    return str(np.datetime_as_string(time, "auto") if isinstance(time, np.datetime64) else time)


def _check_no_gaps(name: str, cells: Array) -> None:
    gaps = cells == "" if cells.dtype.kind in "UO" else np.isnan(cells)
    if gaps.any():
        fact = f"{name!r} is missing in some rows, so they cannot be put into a series."
        raise ZeromeanError(fact, "Leave them out with `filter`.", place="windows")
