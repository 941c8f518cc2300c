"""What every target makes, and how it reaches the disk."""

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
    return ZeromeanError(
        f"cannot be exported to {target}: {reason}.", "Serve with zeromean.Transform instead.", place=word
    )


def save(transform: Transform, target: str, out: str) -> tuple[str, list[str]]:
    """Where the export went, and its notes. A target's module has `export`, `FILE_NAME` and `MARK`."""
    module = import_module(f"zeromean.export.{target}")
    content, notes = module.export(transform)
    location = storage.resolve(".", out)
    store, suffix = storage.at(location), module.FILE_NAME[module.FILE_NAME.index(".") :]
    kind = store.kind(location)
    names_folder = out.endswith("/") or (target == "huggingface" and not location.endswith(suffix))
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
