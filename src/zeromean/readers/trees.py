"""Named files in a folder or in archives, and how to read them."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from zeromean.core.errors import BadInput
from zeromean.readers.archives.members import Member, MemberStream, read_members
from zeromean.system import storage


@dataclass(frozen=True)
class Tree:
    """The files below `root`, or with `members`, those of the archives there."""

    root: str
    members: dict[str, Member] | None = None

    def only(self, names: Sequence[str]) -> "Tree":
        """The same tree, with no more than it needs to read `names`."""
        return self if self.members is None else Tree(self.root, {name: self.members[name] for name in names})

    def location(self, name: str) -> str | None:
        """Where the file is, unless it is in an archive."""
        return f"{self.root}/{name}" if self.members is None else None

    def size(self, name: str) -> int:
        return self.members[name].size if self.members else storage.at(self.root).stamp(f"{self.root}/{name}")[0]

    def read_each(self, names: Sequence[str]) -> Iterator[bytes | BadInput]:
        if self.members is None:
            return map(_or_fault, storage.at(self.root).read_each([f"{self.root}/{name}" for name in names]))
        return read_members([self.members[name] for name in names])

    def open(self, name: str) -> BinaryIO:
        """A stream of the file's content."""
        if self.members is None:
            return storage.at(self.root).open(f"{self.root}/{name}")
        return io.BufferedReader(MemberStream(self.members[name]))


def _or_fault(data: bytes | OSError) -> bytes | BadInput:
    if isinstance(data, bytes):
        return data
    is_absent = isinstance(data, FileNotFoundError)
    remedy = "Check its name, folder and suffix, or put the file there." if is_absent else "Mend or remove it."
    return BadInput(f"cannot be read: {data.strerror}.", remedy)
