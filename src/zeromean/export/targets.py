"""What the export targets share. Each target is a module of this package, with:

export      a function from a Transform to an Export
FILE_NAME   the name of the file, if `--out` names a folder
MARK        bytes near the start of the file. Only a file that has them is overwritten.
"""

from importlib import import_module
from typing import NamedTuple

from zeromean.core.errors import ZeromeanError
from zeromean.serve.transform import Transform
from zeromean.system import storage


class Export(NamedTuple):
    content: bytes
    #: How to call it, and how its result differs from the build's.
    notes: list[str]


def refusal(word: str, target: str, reason: str) -> ZeromeanError:
    """The error for a stage that the target has no equivalent of."""
    return ZeromeanError(
        f"cannot be exported to {target}: {reason}.", "Serve with zeromean.Transform instead.", place=word
    )


def save(transform: Transform, target: str, out: str) -> tuple[str, list[str]]:
    """Writes the export, and returns its location and its notes."""
    module = import_module(f"zeromean.export.{target}")
    content, notes = module.export(transform)
    location = storage.resolve(".", out)
    store = storage.at(location)
    kind = store.kind(location)
    # Hugging Face loads a processor by its folder.
    names_folder = out.endswith("/") or (target == "huggingface" and not location.endswith(".json"))
    if kind == "folder" or (kind is None and names_folder):
        location = f"{location}/{module.FILE_NAME}"
        kind = store.kind(location)
    if kind == "folder" or (kind == "file" and module.MARK not in storage.read(location, 0, 64)):
        raise ZeromeanError(
            f"exists, and is not an export to {target}.",
            "Move it, or choose another --out.",
            place=storage.shown(location),
        )
    storage.write(location, content)
    return location, notes
