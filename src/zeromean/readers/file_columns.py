"""`files`, and `masks` as a pattern: a column of files, each named by the other cells of its row."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Batch, Cells
from zeromean.core.errors import BadInput, OptionError, ZeromeanError
from zeromean.core.source import Context
from zeromean.readers.listing import is_archive, list_path
from zeromean.readers.patterns import AS_TYPED, fields_in
from zeromean.readers.trees import Tree
from zeromean.routing.load import FIELD
from zeromean.system import storage

#: A step up, an absolute path, a drive or a URL, also as a web server would decode it.
_LEADS_OUT = r"(^|/)\.\.(/|$)|^/|^[A-Za-z]:|://|\x00|(?i:%2e%2e|%2e\.|\.%2e|\.\.%2f|\.\.%5c)"


class NamedFiles(NamedTuple):
    """The files below a pattern's fixed folder. Unlike those of a listing, a named one may not be there."""

    tree: Tree

    def _has(self, name: str) -> bool:
        return self.tree.members is None or name in self.tree.members

    def only(self, names: Sequence[str]) -> "NamedFiles":
        return NamedFiles(self.tree.only([name for name in names if self._has(name)]))

    def size(self, name: str) -> int:
        return self.tree.size(name) if self._has(name) else 0

    def read_each(self, names: Sequence[str]) -> Iterator[bytes | BadInput]:
        contents = self.tree.read_each([name for name in names if self._has(name)])
        for name in names:
            yield (
                next(contents)
                if self._has(name)
                else BadInput("is not in the archive.", "Mend the row or the pattern.")
            )


@dataclass(frozen=True)
class FileColumn:
    name: str
    #: One for all splits, or one for each split that has the column.
    pattern: str | Mapping[str, str]

    @property
    def keys(self) -> list[str]:
        """The columns that go into the names."""
        patterns = [self.pattern] if isinstance(self.pattern, str) else self.pattern.values()
        return [field for field in fields_in("/".join(patterns)) if field != "split"]

    def _parts(self, split: str) -> tuple[str, str] | None:
        """The fixed folder, and the pattern below it."""
        pattern = self.pattern if isinstance(self.pattern, str) else self.pattern.get(split)
        if pattern is None:
            return None
        pattern = pattern.replace("{split}", split)
        first = FIELD.search(pattern)
        end = pattern.rfind("/", 0, first.start() if first else len(pattern)) + 1
        return pattern[:end], pattern[end:]

    def identity(self, split: str) -> object:
        """What the cells depend on. The fixed folder is left out, so that a project can move."""
        parts = self._parts(split)
        return self.name, parts and parts[1]

    def file_set(self, split: str, context: Context) -> NamedFiles | None:
        if (parts := self._parts(split)) is None:
            return None
        if context.one_split and "{split}" in str(self.pattern):
            raise OptionError(f"the pattern of {self.name!r} has {{split}}, but new data has none.", "Name the folder.")
        folder = storage.resolve(context.base, parts[0])
        if any(map(is_archive, folder.split("/"))) and storage.at(folder).kind(folder) != "folder":
            return NamedFiles(list_path(parts[0], split, context, (), "image").tree)
        is_web = re.match(r"https?://[^/]+/", parts[0])  # a web server need not list its folders
        if parts[0].endswith("://") or not (is_web or storage.at(folder).kind(folder) == "folder"):
            remedy = f"The pattern of {self.name!r} starts there. Paths are relative to the pipeline."
            raise ZeromeanError("there is no such folder.", remedy, place=storage.shown(folder))
        return NamedFiles(Tree(folder))

    def added(self, batch: Batch, split: str) -> tuple[dict[str, Cells], dict[int, BadInput]]:
        """The column, and the rows whose cells name no file below the fixed folder."""
        import pyarrow.compute as pc  # slow to import, and a plain folder of pictures never needs it

        if (parts := self._parts(split)) is None:
            return {}, {}
        pieces = [
            _as_typed(batch, part) if number % 2 else arrow.strings([part])[0]
            for number, part in enumerate(FIELD.split(parts[1]))
        ]
        names = pc.binary_join_element_wise(*pieces, arrow.strings([""])[0])
        names = pc.replace_substring_regex(pc.replace_substring(names, "\\", "/"), r"^(\./)+", "")
        bad = arrow.flags(names.is_null()) | arrow.flags(pc.match_substring_regex(names, _LEADS_OUT))
        faults = {row: self._fault(names[row].as_py()) for row in np.flatnonzero(bad).tolist()}
        return {self.name: names.cast(pa.binary())}, faults

    def _fault(self, name: str | None) -> BadInput:
        if name is None:
            return BadInput(f"names no {self.name}: a cell of {', '.join(self.keys)} is empty.", "Fill it in.")
        remedy = "Write the cell relative to the fixed folder, or start the pattern higher up."
        return BadInput(f"its {self.name} {name!r} leads out of the pattern's fixed folder.", remedy)


def _as_typed(batch: Batch, field: str) -> Cells:
    name = AS_TYPED if field == "label" and AS_TYPED in batch.columns else field
    return arrow.text(batch.columns.get(name, pa.nulls(len(batch))))
