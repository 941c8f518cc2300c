"""What differs between two builds, from their manifest.json and params.json alone."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import msgspec

from zeromean.record import files
from zeromean.record.manifest import LISTED, Inputs, Manifest
from zeromean.record.params import ParamsFile, StageRecord
from zeromean.system import storage

_SHOWN = 20
#: These sections hold hashes, which tell a reader nothing.
_HASHED = ("plug-in", "input", "output")


def differences(first: str, second: str) -> list[str]:
    """One line for each, as `section: what: old -> new`. Empty if the builds are the same."""
    old_manifest, new_manifest = Manifest.read(first), Manifest.read(second)
    old_params, new_params = ParamsFile.read(first), ParamsFile.read(second)
    old_stages, new_stages = _by_name(old_params.stages), _by_name(new_params.stages)
    shared = [name for name in old_stages if name in new_stages]
    old_inputs, new_inputs = _inputs((first, second), old_manifest.inputs, new_manifest.inputs)
    old = _sections(old_manifest, old_params, old_inputs, {name: old_stages[name] for name in shared})
    new = _sections(new_manifest, new_params, new_inputs, {name: new_stages[name] for name in shared})

    lines = []
    for section in old:
        if section == "option" and list(old_stages) != list(new_stages):
            lines.append(f"stages: {', '.join(old_stages)} -> {', '.join(new_stages)}")
        changes = _changes(old[section], new[section], show_values=section not in _HASHED)
        lines += [f"{section}: {change}" for change in islice(changes, _SHOWN)]
        if more := sum(1 for _ in changes):
            lines.append(f"{section}: and {more:,} more")
    if not lines and old_manifest != new_manifest:
        return [f"{files.MANIFEST}: differs in its other entries"]
    return lines


def _sections(
    manifest: Manifest, params: ParamsFile, inputs: dict[str, str], stages: dict[str, StageRecord]
) -> dict[str, Mapping[str, Any]]:
    """What is compared of one build, as a flat mapping for each section."""
    return {
        "library": manifest.libraries,
        "plug-in": manifest.plugins,
        "inputs": {"count": manifest.inputs.count},
        "input": inputs,
        "option": {
            f"{name}.{key}": value
            for name, stage in stages.items()
            for key, value in (stage.options | stage.found).items()
        },
        "column": msgspec.to_builtins(params.loaded),
        "fitted": {
            f"{name}: {column}: {key}": value
            for name, stage in reversed(stages.items())
            for column, fit in stage.fitted.items()
            for key, value in fit.items()
        },
        "rows": {name or "all": split.rows for name, split in manifest.splits.items()},
        "output": {name: file.hash for name, file in manifest.outputs.items()},
    }


def _inputs(builds: Sequence[str], old: Inputs, new: Inputs) -> list[dict[str, str]]:
    """The hashes of each build's inputs. With very many, the manifest has folders only, and inputs.tsv the files."""
    if old.hash != new.hash and max(old.count, new.count) > LISTED:
        lists = [f"{build}/{files.INPUTS}" for build in builds]
        if list(map(storage.digest, lists)) == [old.hash, new.hash]:
            return list(map(_read_input_list, lists))
        if min(old.count, new.count) <= LISTED:  # one lists files and the other folders
            return [{"all": old.hash}, {"all": new.hash}]
    return [old.hashes, new.hashes]


def _by_name(stages: list[StageRecord]) -> dict[str, StageRecord]:
    """A stage that occurs again is numbered, as in `clip[2]`."""
    named: dict[str, StageRecord] = {}
    for stage in stages:
        number = sum(earlier.stage == stage.stage for earlier in named.values())
        named[f"{stage.stage}[{number + 1}]" if number else stage.stage] = stage
    return named


def _read_input_list(location: str) -> dict[str, str]:
    rows = (line.split("\t") for line in storage.read(location).decode().split("\n") if line)
    return {f"{split}:{name}": digest for digest, split, name in rows}


def _changes(old: Mapping[str, Any], new: Mapping[str, Any], *, show_values: bool) -> Iterator[str]:
    for key in {**old, **new}:
        if key not in old or key not in new:
            yield f"{key}: {'added' if key in new else 'removed'}"
        elif old[key] != new[key]:
            yield f"{key}: {_short(old[key])} -> {_short(new[key])}" if show_values else f"{key}: changed"


def _short(value: Any) -> str:
    text = msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    return text if len(text) <= 100 else f"{text[:97]}..."
