"""manifest.json: what went in and what came out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import groupby, islice

import msgspec
from msgspec import Struct

from zeromean.core.hashing import ALGORITHM, Hasher, digest_of
from zeromean.core.source import Fault, Input
from zeromean.record import files
from zeromean.system import storage

#: The most inputs, skipped rows or duplicates that the manifest itself lists.
LISTED = 1000
#: The folder of the parts that `apply` writes. With no JSON file beside them, they open as a Parquet data set.
APPLIED = "rows"


class File(Struct, omit_defaults=True):
    hash: str
    bytes: int
    rows: int | None = None


class Inputs(Struct):
    count: int
    hash: str
    #: The hashes by file if there are few, else by folder, else by split.
    hashes: dict[str, str]


class Listed(Struct):
    """A count of findings, with the first few."""

    count: int
    first: list[dict[str, str]]


class Split(Struct, omit_defaults=True, rename="kebab"):
    rows: int
    classes: dict[str, int] = {}
    #: The rows that each stage left out.
    dropped: dict[str, int] = {}
    #: The boxes of each class.
    boxes: dict[str, int] = {}
    #: The first rows that each stage left out, each with its original if it is a copy.
    dropped_rows: list[dict[str, str]] = []
    #: The copies that were left out and had another label than their original.
    conflicts: Listed | None = None


class Manifest(Struct, rename="kebab", kw_only=True):
    format: int = files.FORMAT
    made_by: str = "zeromean"
    hash: str = ALGORITHM
    #: A hash of all that the build depends on. A run with the same fingerprint has nothing to do.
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

    @property
    def split_names(self) -> list[str]:
        """In the order to show them: train first, and test last."""
        return sorted(self.splits, key=lambda name: (name != "train", name == "test"))

    def parts(self, split: str) -> dict[str, File]:
        """A split's data files, in row order. The one split of `apply` has the name "", and gets all parts."""
        return {
            name: file
            for name, file in self.outputs.items()
            if file.rows is not None and split in ("", name.rpartition("/")[0])
        }


def digest_inputs(inputs: Iterable[Input], location: str | None = None) -> tuple[Inputs, File]:
    """The manifest's entries for the inputs and their full list, which is written to any `location`."""
    whole, count, size = Hasher(), 0, 0
    by_file: dict[str, str] = {}
    by_folder: dict[str, Hasher] = defaultdict(Hasher)
    by_split: dict[str, Hasher] = defaultdict(Hasher)
    with storage.create(location) if location else nullcontext() as file:
        for (split, folder), in_folder in groupby(inputs, _split_and_folder):
            while chunk := list(islice(in_folder, 4096)):
                lines = _lines(chunk)
                count, size = count + len(chunk), size + len(lines)
                whole.update(lines)
                by_split[split].update(lines)
                if len(by_folder) <= LISTED:
                    by_folder[f"{split}:{folder}/"].update(lines)
                if count <= LISTED:
                    by_file |= {f"{split}:{name}": digest for _, name, digest in chunk}
                if file:
                    file.write(lines)
    groups = by_folder if len(by_folder) <= LISTED else by_split
    hashes = by_file if count <= LISTED else {name: hasher.hexdigest() for name, hasher in groups.items()}
    hashes = {name.encode(errors="backslashreplace").decode(): digest for name, digest in hashes.items()}
    return Inputs(count, whole.hexdigest(), hashes), File(whole.hexdigest(), size)


def _split_and_folder(input: Input) -> tuple[str, str]:
    split, name, _ = input
    return split, name.rpartition("/")[0]


def _lines(inputs: list[Input]) -> bytes:
    names = "".join([name for _, name, _ in inputs])
    plain = names.isprintable() and "\\" not in names  # then nothing needs escaping, which is slow
    lines = [
        f"{digest}\t{split}\t{name}\n" if plain else files.tsv(digest, split, name) for split, name, digest in inputs
    ]
    return "".join(lines).encode(errors="backslashreplace")


def list_skipped(faults: Sequence[tuple[str, Fault]], build: str) -> tuple[Listed, dict[str, File]]:
    """The manifest's entry for the skipped input. If there is too much to list, also writes skipped.tsv."""
    first = [{"split": split, "input": fault.place(), "reason": fault.fact} for split, fault in faults[:LISTED]]
    if len(faults) <= LISTED:
        return Listed(len(faults), first), {}
    with storage.create(f"{build}/{files.SKIPPED}") as file:
        for split, fault in faults:
            file.write(files.tsv(split, fault.place(), fault.fact).encode())
    return Listed(len(faults), first), {files.SKIPPED: File(file.digest, file.size)}
