"""Whether the listed files are the parts of a build, and what its records say of them."""

from dataclasses import replace
from typing import NamedTuple

from zeromean.core.errors import OptionError, ZeromeanError, listed
from zeromean.core.schema import Schema
from zeromean.readers.listing import PART, Listing
from zeromean.readers.names import Names
from zeromean.readers.trees import Tree
from zeromean.record import files
from zeromean.record.manifest import File, Manifest
from zeromean.record.params import ParamsFile
from zeromean.system import storage


class Build(NamedTuple):
    """What a build's records say of its parts."""

    #: The columns as they were written, with their channels last.
    schema: Schema
    channels_first: bool
    #: The type of the scaled columns.
    dtype: str
    parts: dict[str, File]


def find_builds(listings: list[Listing], one_split: bool) -> tuple[list[Listing], dict[str, Build]] | None:
    """One listing for each split, whose root is its build, and the builds by root. None unless all are builds."""
    splits, builds = [], {}
    for listing in listings:
        if (root := _root_of(listing)) is None:
            return None
        manifest = Manifest.read(root)
        splits += _by_split(listing, root, manifest, one_split)
        builds[root] = _read_build(root, manifest)
    return splits, builds


def _root_of(listing: Listing) -> str | None:
    """The build's folder, if the listing is of a build or of one of its splits."""
    if listing.tree.members is not None or listing.tree.root.startswith(("http://", "https://")):
        return None
    folder = listing.tree.root.replace("\\", "/")
    for root in (folder, folder.rpartition("/")[0]):
        records = (f"{root}/{name}" for name in (files.MANIFEST, files.PARAMS, files.INPUTS))
        if root and not root.endswith(":/") and all(storage.at(root).kind(name) == "file" for name in records):
            return root
    return None


def _by_split(listing: Listing, root: str, manifest: Manifest, one_split: bool) -> list[Listing]:
    """One listing for each of the build's splits that `listing` covers."""
    prefix = f"{listing.tree.root[len(root) :]}/".replace("\\", "/").lstrip("/")
    is_folder = listing.shown == storage.shown(listing.tree.root)
    found = {prefix + name for name in (*listing.names, *listing.ignored) if PART.search(name)}
    if strays := sorted(found - manifest.outputs.keys()):
        fact = f"is a build, but its manifest does not list {listed(strays)}."
        raise ZeromeanError(fact, "Remove that, or build it again.", place=storage.shown(root))
    by_split = {split: list(manifest.parts(split)) for split in manifest.splits}
    if is_folder:  # the manifest decides, so that a lost part is an error
        by_split = {split: parts for split, parts in by_split.items() if parts and parts[0].startswith(prefix)}
    else:
        by_split = {split: [part for part in parts if part in found] for split, parts in by_split.items()}
        by_split = {split: parts for split, parts in by_split.items() if parts}
    if listing.split and len(by_split) > 1 and not one_split:
        fact = f"the path of {listing.split} holds the splits {listed(by_split)}."
        raise OptionError(fact, f"Name the folder of one, as in {storage.shown(root)}/{next(iter(by_split))}.")
    return [
        replace(
            listing,
            split=listing.split or ("train" if prefix or not split else split),
            tree=Tree(root),
            names=Names.of(parts),
            kind="table",
        )
        for split, parts in by_split.items()
    ]


def _read_build(root: str, manifest: Manifest) -> Build:
    params = ParamsFile.read(root)
    write = params.options("write")
    if write.get("scale") == "on-read":
        fact = "was written with `scale: on-read`, so its parts do not hold its values."
        raise ZeromeanError(
            fact, "Build it again without that, or load what it was built from.", place=storage.shown(root)
        )
    return Build(params.written, write["layout"] == "chw", write["dtype"], manifest.outputs)
