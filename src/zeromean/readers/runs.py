"""Rows that a listing gives, one for each picture or each row of an array, before they are cut into pieces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from zeromean.core import arrow
from zeromean.core.batch import Array, Cells
from zeromean.core.errors import OptionError, listed
from zeromean.core.schema import Schema
from zeromean.core.source import Fault, FileSet, Input
from zeromean.readers.infinity import InfiniteColumn
from zeromean.readers.names import Names
from zeromean.routing.load import Load, Paths

#: A class's name or number, a measurement, or None for a row that has none.
Label: TypeAlias = str | int | float | None


@dataclass
class Run:
    """Neighbouring rows of one split."""

    split: str
    #: Goes before a name in a message.
    folder: str
    ids: Names
    labels: list[Label]
    #: For each file column, where its files are and each row's name there. The runs of a split share their file sets.
    files: dict[str, tuple[FileSet, Names]]
    #: Other columns, as Arrow arrays.
    columns: dict[str, Cells] = field(default_factory=dict)
    #: Reads more columns, on a worker. Such a run is not cut.
    read_more: Callable[[], dict[str, Cells]] | None = None
    #: The names of the class numbers, where the input has them.
    classes: Sequence[str] = ()
    #: Bad rows that the listing itself has found, such as an annotation for a picture that is not there.
    faults: list[Fault] = field(default_factory=list)

    def keep(self, kept: Array) -> None:
        """Keeps the rows whose flag is set."""
        rows = arrow.from_numpy(np.flatnonzero(kept))
        self.ids, self.labels = Names.of(compress(self.ids, kept)), list(compress(self.labels, kept))
        self.files = {column: (files, Names.of(compress(names, kept))) for column, (files, names) in self.files.items()}
        self.columns = {column: cells.take(rows) for column, cells in self.columns.items()}


@dataclass
class Runs:
    """All that one kind of input has listed."""

    runs: list[Run]
    #: The tensor columns and the other columns, but not the id or the label. And the Arrow types of the others.
    schema: Schema
    types: dict[str, Any] = field(default_factory=dict)
    #: The files other than those of the file columns, such as a table of labels.
    inputs: list[Input] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: The columns of a table of labels that hold infinity.
    infinite: list[InfiniteColumn] = field(default_factory=list)
    #: As for `Source`.
    divisible: bool = True


def qualified_ids(load: Load, runs: Sequence[Run]) -> list[str]:
    """Ids that tell the splits apart, as those below the paths of a mapping need not."""
    return [f"{run.split}/{name}" if isinstance(load.path, dict) else name for run in runs for name in run.ids]


def by_path(option: str, paths: Paths, runs: list[Run]) -> dict[str, list[Run]]:
    """The runs that each path of an option is for. It has one path for all splits, or one for some."""
    splits = [run.split for run in runs]
    paths = paths if isinstance(paths, dict) else dict.fromkeys(splits, paths)
    if unknown := sorted(set(paths) - set(splits)):
        raise OptionError(f"`{option}` names {listed(unknown)}, but the splits are {listed(splits)}.")
    return {path: [run for run in runs if paths.get(run.split) == path] for path in paths.values()}


def numbered(name: str, start: int, stop: int) -> Names:
    """Ids for the rows of one file, which sort in row order."""
    return Names.of(f"{name}#{row:09}" for row in range(start, stop))


def file_and_row(name: str) -> tuple[str, int]:
    """The inverse of `numbered`, for one id."""
    file, _, row = name.rpartition("#")
    return file, int(row)
