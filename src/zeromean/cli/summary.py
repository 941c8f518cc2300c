"""The summary that `zeromean build` prints."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from zeromean.core.errors import listed
from zeromean.core.stage import ColumnStage
from zeromean.pipeline.names import STAGES
from zeromean.record.overview import fitted_lines
from zeromean.record.params import ParamsFile, StageRecord, stage_of
from zeromean.run.result import Build
from zeromean.run.space import in_units
from zeromean.system import storage

_CLASSES, _EXAMPLES = 8, 5


#: Lines, each with the label that goes before it.
Lines = Iterator[tuple[str, str]]


def summary(build: Build) -> str:
    path, size = storage.shown(build.path), in_units(sum(file.bytes for file in build.manifest.outputs.values()))
    headline = f"{path} is up to date ({size})" if build.up_to_date else f"Built {path} ({size})"
    fitted = fitted_lines(filter(_shows_fit, build.params.stages[1:]))
    lines = (*_written(build), *fitted, *_constant_and_empty(build.params), *_findings(build), _work(build))
    return "\n".join([headline, *(f"  {label:13} {text}" for label, text in lines)])


def _written(build: Build) -> Lines:
    for name in build.manifest.split_names:
        split = build.manifest.splits[name]
        yield name or "written", f"{split.rows:,} rows{_by_class(split.classes)}"
        if split.boxes:
            yield "", f"{sum(split.boxes.values()):,} boxes{_by_class(split.boxes)}"
        yield from (("", f"{word} dropped {count:,}") for word, count in split.dropped.items())
        if split.conflicts:
            copies = f"{split.conflicts.count:,} of the copies"
            yield "", f"{copies} had another label than the row that stays: see the report"
    columns = build.params.written.items()
    if scaled := [name for name, column in columns if column.scaled and column.role != "category"]:
        yield "scaled", listed(scaled)
    plain = {name: column for name, column in columns if not column.scaled and column.role in ("feature", "key")}
    for label, kind in (("unscaled", "number"), ("text", "text"), ("as it was", "other")):
        if names := [name for name, column in plain.items() if column.kind == kind]:
            yield label, listed(names)


def _by_class(counts: Mapping[str, int]) -> str:
    shown = ", ".join(f"{label} {count:,}" for label, count in islice(counts.items(), _CLASSES))
    more = f" and {len(counts) - _CLASSES:,} more classes" if len(counts) > _CLASSES else ""
    return f": {shown}{more}" if counts else ""


def _shows_fit(record: StageRecord) -> bool:
    stage = stage_of(record, STAGES[record.stage]) if record.stage in STAGES else None
    return not isinstance(stage, ColumnStage) or stage.shows_fit()


def _constant_and_empty(params: ParamsFile) -> Lines:
    """The columns and channels that have only one value in train, or none."""
    keys = "count", "min", "max"
    constant, empty = dict[str, None](), dict[str, None]()  # as ordered sets
    for stage in params.stages:
        for name, fitted in stage.fitted.items():
            if not fitted.keys() >= set(keys):
                continue
            counts, lows, highs = (fitted[key] if isinstance(fitted[key], list) else [fitted[key]] for key in keys)
            if isinstance(counts[0], list):  # measured pixel by pixel
                if unseen := np.count_nonzero(np.equal(counts, 0)):
                    empty[f"{name} at {unseen:,} places"] = None
                continue
            for label, count, low, high in zip(_labels(params, name, len(counts)), counts, lows, highs, strict=True):
                if not count:
                    empty[label] = None
                elif low == high:
                    constant[label] = None
    if constant:
        yield "constant", f"{listed(constant, 20)} in train"
    if empty:
        yield "empty", f"{listed(empty, 20)}: missing in all of train, so written as missing"


def _labels(params: ParamsFile, name: str, count: int) -> Sequence[str]:
    """A name for each of a column's `count` channels."""
    if count == 1:
        return [name]
    column = params.written.get(name) or params.loaded.get(name)
    return column.names if column and len(column.names) == count else [f"{name}[{index}]" for index in range(count)]


def _findings(build: Build) -> Lines:
    skipped, duplicates = build.manifest.skipped, build.manifest.duplicates
    if skipped.count:
        yield "skipped", f"{skipped.count:,}, listed in the manifest"
        yield from (("", f"{entry['input']} {entry['reason']}") for entry in skipped.first[:_EXAMPLES])
    if duplicates.count:
        yield "duplicates", f"{duplicates.count:,} with the same content in different splits, listed in the manifest"
        for copies in duplicates.first[:_EXAMPLES]:
            yield "", " = ".join(f"{name} ({split})" for split, name in copies.items())
    if build.ignored:
        yield "ignored", f"{len(build.ignored):,} beside the data: {listed(build.ignored, 3)}"
    yield from (("note", note) for note in build.manifest.notes)


def _work(build: Build) -> tuple[str, str]:
    if build.up_to_date:
        return "work", "reused everything: the inputs, options and libraries are the same, and the files are whole"
    noun = "images" if any(column.is_image for column in build.params.loaded.values()) else "rows"
    reason = f" ({build.reason})" if build.decoded else ""
    return "work", f"reused {build.reused:,} {noun}, decoded {build.decoded:,}{reason}"
