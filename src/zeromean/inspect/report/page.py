"""Fills the report's template, page.html, which escapes every name."""

import base64
import math
from collections.abc import Iterator
from importlib.resources import files
from itertools import cycle, islice
from typing import Any

import jinja2
import msgspec
import numpy as np

from zeromean.core.errors import listed
from zeromean.core.stage import Geometry
from zeromean.core.wording import abridged, counted, number
from zeromean.inspect.report import charts
from zeromean.inspect.report.measurements import Measurements
from zeromean.inspect.report.samples import samples
from zeromean.pipeline.names import STAGES
from zeromean.record.params import StageRecord, stage_of
from zeromean.run.space import in_units
from zeromean.system import storage

_FITTED_ROWS, _TABLE_COLUMNS, _FEW_CLASSES, _DRIFT_ROWS = 50, 12, 20, 200


def page(measured: Measurements) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"figure": _as_text, "near": _rounded_mean, "thousands": "{:,}".format, "counted": counted}
    environment.filters |= {
        "svg": lambda data: _uri("svg+xml", data),
        "png": lambda image: _uri("png", charts.png(image)),
    }
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    manifest, figures = measured.manifest, measured.train.figures
    as_loaded = figures | measured.loaded
    return template.render(
        build=measured,
        title=storage.shown(measured.location).rpartition("/")[2],
        size=in_units(sum(file.bytes for file in manifest.outputs.values())),
        unit="channel" if measured.has_images else "column",
        colours=dict(zip(measured.splits, cycle(charts.COLOURS))),
        first=next(iter(measured.splits)),
        stages=[_stage(measured, position, record) for position, record in enumerate(measured.params.stages)],
        distributions={name: _distribution(measured, name) for name in measured.charted},
        overview=_overview(measured) if len(measured.features) > len(measured.charted) else None,
        caveats=list(_caveats(measured)),
        samples=list(samples(measured, measured.train)) if measured.has_images else [],
        rows=[_row(measured, example.written) for example in measured.train.examples if _has_cells(measured)],
        classes=_classes([split.classes for split in measured.splits.values()], "rows"),
        boxes=_classes([split.boxes for split in measured.splits.values()], "boxes"),
        has_boxes=any(column.kind == "boxes" for column in measured.written.values()),
        dropped={
            "count": sum(sum(split.dropped.values()) for split in manifest.splits.values()),
            "conflicts": sum(split.conflicts.count for split in manifest.splits.values() if split.conflicts),
        },
        drifting=sorted(measured.features, key=measured.drift, reverse=True)[:_DRIFT_ROWS],
        figures={name: figures[name] for name in measured.features} | figures,
        constant=[name for name, stats in as_loaded.items() if stats.values and stats.min == stats.max],
        empty=[name for name, stats in as_loaded.items() if not stats.values],
    )


def _uri(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return abridged(value, _as_text)
    if isinstance(value, dict):
        return _as_text([f"{key}: {_as_text(item)}" for key, item in value.items()])
    if value is None or isinstance(value, float | np.floating):
        return number(None if value is None else float(value), 5)
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:,}" if isinstance(value, int) else str(value)


def _rounded_mean(mean: float, std: float) -> str:
    """A mean to the digits that its spread makes meaningful, so that rounding's 3e-09 reads as 0."""
    return number(round(mean, 5 - math.floor(math.log10(std))) if 0 < std < math.inf else mean, 5)


def _stage(measured: Measurements, position: int, record: StageRecord) -> dict[str, Any]:
    fitted = record.fitted if position else {}  # load's is in the table of figures
    for image in (name for name in measured.images if name in fitted):
        if by_channel := _by_channel(fitted[image], measured.entries(image)):
            fitted = {name: figures for name, figures in fitted.items() if name != image} | by_channel
    return {
        "word": record.stage.rpartition("/")[2],
        "formula": _formula(measured, position, record),
        "options": _chosen_options(record),
        "keys": list(dict.fromkeys(key for values in fitted.values() for key in values if key != "rank-error")),
        "fitted": dict(islice(fitted.items(), _FITTED_ROWS)),
        "more": max(len(fitted) - _FITTED_ROWS, 0),
    }


def _formula(measured: Measurements, position: int, record: StageRecord) -> str:
    """A stage's formula, with its constants if the transform could be loaded."""
    formulas = [step.formula() for step in measured.steps if step.stage_index == position] if position else []
    if any(formulas):
        return "; ".join(dict.fromkeys(filter(None, formulas)))
    if record.stage not in STAGES:
        return "A project's own stage."
    return stage_of(record, STAGES[record.stage]).formula()


def _chosen_options(record: StageRecord) -> dict[str, Any]:
    """The options that are not at their defaults."""
    options = {key: value for key, value in record.options.items() if value is not None}
    kind = STAGES.get(record.stage)
    if kind is None:
        return options
    options.pop(kind.rest or "", None)  # such as the shares of `split`, which its formula shows
    for field in msgspec.structs.fields(kind):
        default = list(field.default) if isinstance(field.default, tuple) else field.default
        if options.get(field.encode_name) == default:
            options.pop(field.encode_name, None)
    return options


def _by_channel(fitted: dict[str, Any], channels: list[str]) -> dict[str, dict[str, Any]]:
    """An image's parameters as a row for each channel. Empty unless each parameter has one value for each."""
    lists = {key: values for key, values in fitted.items() if np.shape(values) == (len(channels),)}
    if not lists.keys() >= fitted.keys() - {"rank-error"}:
        return {}
    return {name: {key: values[index] for key, values in lists.items()} for index, name in enumerate(channels)}


def _distribution(measured: Measurements, name: str) -> bytes:
    splits, nothing = measured.splits.values(), np.empty(0)
    panels = {"after": [split.after.get(name, nothing) for split in splits]}
    if name in measured.train.before and not measured.no_before:
        panels = {"before": [split.before.get(name, nothing) for split in splits]} | panels
    return charts.distributions(panels, cuts_spike=_has_fill(measured))


def _overview(measured: Measurements) -> bytes:
    figures = [[split.figures.get(name) for name in measured.features] for split in measured.splits.values()]
    means = [[stats.mean if stats else math.nan for stats in split] for split in figures]
    stds = [[stats.std if stats else math.nan for stats in split] for split in figures]
    return charts.overview(means, stds)


def _caveats(measured: Measurements) -> Iterator[str]:
    if measured.no_before:
        yield measured.no_before
    elif measured.transform and (lost := measured.transform.irreversible):
        yield f"“Before” is what was written, with the scaling undone. It still shows the effect of {listed(lost)}."
    if _has_fill(measured):
        yield "Any padding and nodata count here at their fill value, as a model sees them. The fit left them out."


def _has_fill(measured: Measurements) -> bool:
    """Whether the images may have padding or nodata."""
    may_pad = any(isinstance(step.stage, Geometry) and step.stage.pads() for step in measured.steps)
    return may_pad or any(measured.written[name].gaps for name in measured.images)


def _has_cells(measured: Measurements) -> bool:
    """Whether there is more to a row than its pictures' captions show."""
    features = (column for column in measured.written.values() if column.role not in ("id", "target"))
    return not measured.has_images or any(len(column.shape) < 2 for column in features)


def _row(measured: Measurements, row: dict[str, Any]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    flat = {name for name, column in measured.written.items() if not (column.is_dense or column.is_ragged)}
    for name, cell in islice(((name, cell) for name, cell in row.items() if name in flat), _TABLE_COLUMNS):
        cells |= dict(zip(measured.entries(name), cell, strict=True)) if measured.written[name].shape else {name: cell}
    return dict(islice(cells.items(), _TABLE_COLUMNS))


def _classes(splits: list[dict[str, int]], noun: str) -> dict[str, Any] | None:
    """The table of class sizes. `splits` has each split's count of rows or boxes by class."""
    names = list(dict.fromkeys(name for split in splits for name in split))
    if not names:
        return None
    names.sort(key=lambda name: -splits[0].get(name, 0))
    counts: list[list[float]] = [[split.get(name, 0) for name in names] for split in splits]
    return {
        "counts": dict(zip(names, zip(*counts, strict=True), strict=True)),
        "largest": [max(split) or 1 for split in counts],
        "chart": charts.class_sizes(counts, noun) if len(names) > _FEW_CLASSES else None,
    }
