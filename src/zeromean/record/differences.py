"""What differs between two builds, from their records alone."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import msgspec

from zeromean.record import files
from zeromean.record.manifest import LISTED, Manifest
from zeromean.record.params import Params, StageRecord
from zeromean.system import storage

_SHOWN = 20


def differences(first: str, second: str) -> list[str]:
    """One line each, as `section: what: old -> new`. None if the builds are the same."""
    (old, new), params = (Manifest.read(first), Manifest.read(second)), (Params.read(first), Params.read(second))
    inputs = old.inputs.hashes, new.inputs.hashes
    if old.inputs.hash != new.inputs.hash and max(old.inputs.count, new.inputs.count) > LISTED:
        if all(
            storage.digest(f"{build}/{files.INPUTS}") == each.inputs.hash
            for build, each in ((first, old), (second, new))
        ):
            inputs = _all_inputs(first), _all_inputs(second)
        elif min(old.inputs.count, new.inputs.count) <= LISTED:
            inputs = {"all": old.inputs.hash}, {"all": new.inputs.hash}  # one lists files and the other folders
    stages = [_by_name(each.stages) for each in params]
    shared = [name for name in stages[0] if name in stages[1]]
    sections = {
        "library": _changes(old.libraries, new.libraries),
        "plug-in": _changes(old.plugins, new.plugins, values=False),
        "inputs": _changes({"count": old.inputs.count}, {"count": new.inputs.count}),
        "input": _changes(*inputs, values=False),
        "stages": iter([f"{', '.join(stages[0])} -> {', '.join(stages[1])}"] * (list(stages[0]) != list(stages[1]))),
        "option": _changes(
            *({f"{n}.{key}": v for n in shared for key, v in (own[n].options | own[n].found).items()} for own in stages)
        ),
        "column": _changes(*(msgspec.to_builtins(each.loaded) for each in params)),
        "fitted": _changes(
            *(
                {
                    f"{n}: {column}: {key}": v
                    for n in shared[::-1]
                    for column, fit in own[n].fitted.items()
                    for key, v in fit.items()
                }
                for own in stages
            )
        ),
        "rows": _changes(*({name or "all": split.rows for name, split in each.splits.items()} for each in (old, new))),
        "output": _changes(
            *({name: file.hash for name, file in each.outputs.items()} for each in (old, new)), values=False
        ),
    }
    lines = []
    for section, changes in sections.items():
        lines += [f"{section}: {change}" for change in islice(changes, _SHOWN)]
        if more := sum(1 for _ in changes):
            lines.append(f"{section}: and {more:,} more")
    return lines or ([f"{files.MANIFEST}: differs in its other entries"] if old != new else [])


def _by_name(stages: list[StageRecord]) -> dict[str, StageRecord]:
    named: dict[str, StageRecord] = {}
    for stage in stages:
        number = sum(each.stage == stage.stage for each in named.values())
        named[f"{stage.stage}[{number + 1}]" if number else stage.stage] = stage
    return named


def _all_inputs(build: str) -> dict[str, str]:
    rows = (line.split("\t") for line in storage.read(f"{build}/{files.INPUTS}").decode().split("\n") if line)
    return {f"{split}:{name}": digest for digest, split, name in rows}


def _changes(old: Mapping[str, Any], new: Mapping[str, Any], *, values: bool = True) -> Iterator[str]:
    for key in {**old, **new}:
        if key not in old or key not in new:
            yield f"{key}: {'added' if key in new else 'removed'}"
        elif old[key] != new[key]:
            yield f"{key}: {_short(old[key])} -> {_short(new[key])}" if values else f"{key}: changed"


def _short(value: Any) -> str:
    text = msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    return text if len(text) <= 100 else f"{text[:97]}..."
