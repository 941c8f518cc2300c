"""What differs between two builds, from their records alone."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import msgspec

from zeromean.record import files
from zeromean.record.manifest import LISTED, Manifest
from zeromean.record.params import ParamsFile, StageRecord
from zeromean.system import storage

_SHOWN = 20
#: These sections hold hashes, which tell a reader nothing.
_HASHED = ("plug-in", "input", "output")


def differences(first: str, second: str) -> list[str]:
    """One line each, as `section: what: old -> new`. None if the builds are the same."""
    builds = first, second
    manifests, params = [Manifest.read(build) for build in builds], [ParamsFile.read(build) for build in builds]
    stages = [_by_name(each.stages) for each in params]
    shared = [{name: own[name] for name in stages[0] if name in stages[1]} for own in stages]
    old, new = map(_sections, manifests, params, _inputs(builds, manifests), shared)
    lines = []
    for section in old:
        if section == "option" and list(stages[0]) != list(stages[1]):
            lines.append(f"stages: {', '.join(stages[0])} -> {', '.join(stages[1])}")
        changes = _changes(old[section], new[section], values=section not in _HASHED)
        lines += [f"{section}: {change}" for change in islice(changes, _SHOWN)]
        if more := sum(1 for _ in changes):
            lines.append(f"{section}: and {more:,} more")
    return lines or ([] if manifests[0] == manifests[1] else [f"{files.MANIFEST}: differs in its other entries"])


def _sections(
    manifest: Manifest, params: ParamsFile, inputs: dict[str, str], stages: dict[str, StageRecord]
) -> dict[str, Mapping[str, Any]]:
    return {
        "library": manifest.libraries,
        "plug-in": manifest.plugins,
        "inputs": {"count": manifest.inputs.count},
        "input": inputs,
        "option": {f"{name}.{key}": v for name, own in stages.items() for key, v in (own.options | own.found).items()},
        "column": msgspec.to_builtins(params.loaded),
        "fitted": {
            f"{name}: {column}: {key}": value
            for name, own in reversed(stages.items())
            for column, fit in own.fitted.items()
            for key, value in fit.items()
        },
        "rows": {name or "all": split.rows for name, split in manifest.splits.items()},
        "output": {name: file.hash for name, file in manifest.outputs.items()},
    }


def _inputs(builds: Sequence[str], manifests: Sequence[Manifest]) -> list[dict[str, str]]:
    """The hashes of each build's inputs. A manifest of very many lists only their folders."""
    old, new = (each.inputs for each in manifests)
    if old.hash != new.hash and max(old.count, new.count) > LISTED:
        lists = [f"{build}/{files.INPUTS}" for build in builds]
        if list(map(storage.digest, lists)) == [old.hash, new.hash]:
            return list(map(_listed, lists))
        if min(old.count, new.count) <= LISTED:  # one lists files and the other folders
            return [{"all": old.hash}, {"all": new.hash}]
    return [old.hashes, new.hashes]


def _by_name(stages: list[StageRecord]) -> dict[str, StageRecord]:
    named: dict[str, StageRecord] = {}
    for stage in stages:
        number = sum(each.stage == stage.stage for each in named.values())
        named[f"{stage.stage}[{number + 1}]" if number else stage.stage] = stage
    return named


def _listed(location: str) -> dict[str, str]:
    rows = (line.split("\t") for line in storage.read(location).decode().split("\n") if line)
    return {f"{split}:{name}": digest for digest, split, name in rows}


def _changes(old: Mapping[str, Any], new: Mapping[str, Any], *, values: bool) -> Iterator[str]:
    for key in {**old, **new}:
        if key not in old or key not in new:
            yield f"{key}: {'added' if key in new else 'removed'}"
        elif old[key] != new[key]:
            yield f"{key}: {_short(old[key])} -> {_short(new[key])}" if values else f"{key}: changed"


def _short(value: Any) -> str:
    text = msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    return text if len(text) <= 100 else f"{text[:97]}..."
