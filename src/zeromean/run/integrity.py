"""Checks a build's files against its manifest."""

from zeromean.core.source import Engine
from zeromean.record import files
from zeromean.record.manifest import APPLIED, Manifest
from zeromean.system import storage


def problems(path: str, manifest: Manifest, engine: Engine) -> list[str]:
    found = [] if manifest == manifest.sealed() else [f"{files.MANIFEST}: was edited"]
    digests = engine.map("verify", storage.digest, [f"{path}/{name}" for name in manifest.outputs])
    for (name, file), digest in zip(manifest.outputs.items(), digests, strict=True):
        if digest != file.hash:
            found.append(f"{name}: {'is missing' if digest is None else 'differs from the manifest'}")
    return found


def strays(path: str, manifest: Manifest) -> list[str]:
    """Parts that the manifest does not list. A reader that takes a whole folder would read them too."""
    folders = {split or APPLIED for split in manifest.splits}
    names = storage.at(path).walk(path, lambda folder: folder in folders)
    parts = (name for name in names if name.rpartition("/")[2].startswith("part-") and name not in manifest.outputs)
    return [f"{name}: is not in the manifest" for name in sorted(parts)]
