"""The few lines that end a build."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from zeromean.core.errors import listed
from zeromean.record.manifest import Listed
from zeromean.record.params import Params
from zeromean.run.drift import Rates
from zeromean.run.result import Build
from zeromean.run.space import in_units
from zeromean.system import storage

_COLUMNS = 8
_UNSHOWN = ("rank-error", "counts", "count")


def summary(build: Build) -> str:
    manifest = build.manifest
    size = in_units(sum(file.bytes for file in manifest.outputs.values()))
    lines = [
        f"{storage.shown(build.path)} is up to date ({size})"
        if build.up_to_date
        else f"Built {storage.shown(build.path)} ({size})"
    ]
    for label, text in _facts(build):
        lines.append(f"  {label:13} {text}")
    return "\n".join(lines)


def _facts(build: Build) -> Iterator[tuple[str, str]]:
    manifest, params = build.manifest, build.params
    for name, split in manifest.splits.items():
        classes = [f"{label} {count:,}" for label, count in split.classes.items()]
        more = f" and {len(classes) - _COLUMNS:,} more classes" if len(classes) > _COLUMNS else ""
        yield (
            name or "written",
            f"{split.rows:,} rows" + (f": {', '.join(classes[:_COLUMNS])}{more}" if classes else ""),
        )
    if scaled := [name for name, column in params.written.items() if column.scaled and column.role != "category"]:
        yield "scaled", listed(scaled)
    plain = {name: column for name, column in params.written.items() if not column.scaled and column.role == "feature"}
    for label, kind in (("unscaled", "number"), ("text", "text"), ("as it was", "other")):
        if names := [name for name, column in plain.items() if column.kind == kind]:
            yield label, listed(names)
    for stage in params.stages[1:]:
        if stage.stage == "normalize" and stage.options.get("method") != "robust":
            continue  # it follows from fit-stats or from the options
        for at, (name, values) in enumerate(stage.fitted.items()):
            if at == _COLUMNS:
                yield "", f"and {len(stage.fitted) - at:,} more columns in params.json"
                break
            figures = "  ".join(f"{key} {figure(value)}" for key, value in values.items() if key not in _UNSHOWN)
            yield "" if at else stage.stage.rpartition("/")[2], f"{name}: {figures}"
    yield from _degenerate(params)
    yield from _listed("skipped", manifest.skipped, "", lambda each: f"{each['input']} {each['reason']}")
    yield from _listed(
        "duplicates",
        manifest.duplicates,
        " with the same content in different splits",
        lambda each: " = ".join(f"{name} ({split})" for split, name in each.items()),
    )
    if build.ignored:
        yield "ignored", f"{len(build.ignored):,} with no data to load: {listed(build.ignored, 3)}"
    yield from (("note", note) for note in manifest.notes)
    noun = "images" if "image" in params.loaded and params.loaded["image"].is_image else "rows"
    if build.up_to_date:
        yield "work", "reused everything: the inputs, options and libraries are the same, and the files are whole"
    else:
        yield (
            "work",
            f"reused {build.reused:,} {noun}, decoded {build.decoded:,}"
            + (f" ({build.reason})" if build.decoded else ""),
        )


def _degenerate(params: Params) -> Iterator[tuple[str, str]]:
    """The columns and channels that have one value in train, or none."""
    constant, empty = dict[str, None](), dict[str, None]()
    for stage in params.stages:
        for name, own in stage.fitted.items():
            if np.ndim(own.get("count", 0)) == 3 and (unseen := np.count_nonzero(np.equal(own["count"], 0))):
                empty[f"{name} at {unseen:,} places"] = None
            if {"count", "min", "max"} <= own.keys() and np.ndim(own["count"]) < 2:
                names = params.written.get(name) or params.loaded.get(name)
                counts, lows, highs = (
                    own[key] if isinstance(own[key], list) else [own[key]] for key in ("count", "min", "max")
                )
                for at, (count, low, high) in enumerate(zip(counts, lows, highs, strict=True)):
                    label = (
                        name
                        if len(counts) == 1
                        else names.names[at]
                        if names and len(names.names) == len(counts)
                        else f"{name}[{at}]"
                    )
                    if not count:
                        empty[label] = None
                    elif low == high:
                        constant[label] = None
    if constant:
        yield "constant", f"{listed(constant, 20)} in train"
    if empty:
        yield "empty", f"{listed(empty, 20)}: missing in all of train, so written as missing"


def _listed(label: str, entries: Listed, what: str, line: Any) -> Iterator[tuple[str, str]]:
    if entries.count:
        yield label, f"{entries.count:,}{what}, listed in the manifest"
        yield from (("", line(each)) for each in entries.first[:5])


def figure(value: Any) -> str:
    """A fitted value, short enough for a line."""
    if isinstance(value, list):
        if value and isinstance(value[0], list):
            return "(" + " x ".join(map(str, np.shape(value))) + " values)"
        return (
            "[" + ", ".join(map(figure, value[:13])) + (f", and {len(value) - 13:,} more]" if len(value) > 13 else "]")
        )
    return "none" if value is None else f"{value:.6g}" if isinstance(value, float) else repr(value)


def applied(build: Build, rates: Mapping[str, Rates]) -> str:
    """The end of `apply`: the columns that differ most from train come first."""

    def share(value: float | None) -> str:
        return "-" if value is None else "<0.01%" if 0 < value < 0.00005 else f"{value:.2%}"

    def drift(name: str) -> float:
        own = rates[name]
        return -abs(own.missing - (own.missing_in_train or 0)) - (own.unseen or 0) - (own.out_of_range or 0)

    names = sorted(rates, key=drift)[:40]
    width = max(map(len, ["column", *names]))
    lines = [f"Wrote {sum(build.rows.values()):,} rows to {storage.shown(build.path)}"]
    if names:
        lines.append(f"  {'column':{width}}  {'missing (train)':>18}  {'unseen (train 0)':>16}  out of range (train 0)")
    for name in names:
        own = rates[name]
        missing = f"{share(own.missing)} ({share(own.missing_in_train)})"
        lines.append(f"  {name:{width}}  {missing:>18}  {share(own.unseen):>16}  {share(own.out_of_range):>22}")
    lines += [f"  and {len(rates) - len(names):,} columns that differ less"] * (len(rates) > len(names))
    lines += [f"  ignored {len(build.ignored):,} with no data: {listed(build.ignored, 3)}"] * bool(build.ignored)
    return "\n".join([*lines, *(f"  {note}" for note in build.manifest.notes)])
