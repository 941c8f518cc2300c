"""manifest.json: what went in and what came out."""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import groupby, islice

import msgspec
from msgspec import Struct

from zeromean.core.hashing import ALGORITHM, Hasher, digest_of
from zeromean.core.source import Fault, Input
from zeromean.record import files
from zeromean.system import storage

#: The most inputs, skipped rows or duplicates that the manifest itself lists.
LISTED = 1000


class File(Struct, omit_defaults=True):
    hash: str
    bytes: int
    rows: int | None = None


class Inputs(Struct):
    count: int
    hash: str
    #: By file where there are few, else by folder, else by split.
    hashes: dict[str, str]


class Split(Struct, omit_defaults=True):
    rows: int
    classes: dict[str, int] = {}


class Listed(Struct):
    count: int
    first: list[dict[str, str]]


class Manifest(Struct, rename="kebab", kw_only=True):
    format: int = files.FORMAT
    made_by: str = "zeromean"
    hash: str = ALGORITHM
    #: Covers all that the build depends on, so a run with the same one has nothing to do.
    fingerprint: str
    libraries: dict[str, str]
    plugins: dict[str, str]
    inputs: Inputs
    splits: dict[str, Split]
    skipped: Listed
    #: Files with the same content in different splits.
    duplicates: Listed
    notes: list[str]
    outputs: dict[str, File]
    #: The hash of the rest of this record.
    seal: str = ""

    @classmethod
    def read(cls, build: str) -> "Manifest":
        return files.read(f"{build}/{files.MANIFEST}", cls)

    def sealed(self) -> "Manifest":
        return msgspec.structs.replace(self, seal=digest_of(msgspec.structs.replace(self, seal="")))

    def parts(self, split: str) -> dict[str, File]:
        """In row order. `apply` writes one split, with no folder and the name ""."""
        return {
            name: file
            for name, file in self.outputs.items()
            if file.rows is not None and name.rpartition("/")[0] == split
        }


def digest_inputs(inputs: Iterable[Input], location: str | None = None) -> tuple[Inputs, File]:
    """Sums up the inputs, and lists them all at `location` if there is one."""
    whole, count, size = Hasher(), 0, 0
    by_file: dict[str, str] = {}
    by_folder: dict[tuple[str, str], Hasher] = {}
    by_split: dict[str, Hasher] = {}

    def blocks() -> Iterable[bytes]:
        nonlocal count, size
        for (split, folder), alike in groupby(inputs, lambda each: (each[0], each[1].rpartition("/")[0])):
            while some := list(islice(alike, 4096)):
                names = "".join([name for _, name, _ in some])
                plain = names.isprintable() and "\\" not in names
                lines = [
                    f"{digest}\t{split}\t{name}\n" if plain else files.tsv(digest, split, name)
                    for _, name, digest in some
                ]
                block = "".join(lines).encode(errors="backslashreplace")
                hashers = [whole, by_split.setdefault(split, Hasher())]
                if len(by_folder) <= LISTED:
                    hashers.append(by_folder.setdefault((split, folder), Hasher()))
                for hasher in hashers:
                    hasher.update(block)
                if (count := count + len(some)) <= LISTED:
                    by_file.update(
                        (f"{split}:{name}".encode(errors="backslashreplace").decode(), digest)
                        for _, name, digest in some
                    )
                size += len(block)
                yield block

    if location:
        with storage.create(location) as file:
            file.writelines(blocks())
    else:
        deque(blocks(), 0)
    if count > LISTED:
        groups = (
            {f"{s}:{folder}/": each for (s, folder), each in by_folder.items()}
            if len(by_folder) <= LISTED
            else by_split
        )
        by_file = {name: hasher.hexdigest() for name, hasher in groups.items()}
    return Inputs(count, whole.hexdigest(), by_file), File(whole.hexdigest(), size)


def list_skipped(faults: Sequence[tuple[str, Fault]], build: str) -> tuple[Listed, dict[str, File]]:
    """The manifest's entry for the faults of each split, and the file of them all if they are too many for it."""
    first = [{"split": split, "input": fault.place(), "reason": fault.fact} for split, fault in faults[:LISTED]]
    if len(faults) <= LISTED:
        return Listed(len(faults), first), {}
    with storage.create(f"{build}/{files.SKIPPED}") as file:
        for split, fault in faults:
            file.write(files.tsv(split, fault.place(), fault.fact).encode())
    return Listed(len(faults), first), {files.SKIPPED: File(file.digest, file.size)}
