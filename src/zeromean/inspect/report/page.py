"""The report's page. The template escapes every name."""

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
from zeromean.inspect.report.measuring import Measured
from zeromean.inspect.report.samples import samples
from zeromean.pipeline.names import STAGES
from zeromean.record.params import StageRecord, stage_of
from zeromean.run.space import in_units
from zeromean.system import storage

_FITTED_ROWS, _TABLE_COLUMNS, _FEW_CLASSES, _DRIFT_ROWS = 50, 12, 20, 200


def page(measured: Measured) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"figure": _figure, "near": _near, "thousands": "{:,}".format, "counted": counted}
    environment.filters |= {"svg": lambda data: _uri("svg+xml", data), "png": lambda own: _uri("png", charts.png(own))}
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
        stages=[_stage(measured, at, record) for at, record in enumerate(measured.params.stages)],
        distributions={name: _distribution(measured, name) for name in measured.charted},
        overview=_overview(measured) if len(measured.features) > len(measured.charted) else None,
        caveats=list(_caveats(measured)),
        samples=list(samples(measured, measured.train)) if measured.has_images else [],
        rows=[_row(measured, each.written) for each in measured.train.examples if _has_cells(measured)],
        classes=_classes([split.classes for split in measured.splits.values()], "rows"),
        boxes=_classes([split.boxes for split in measured.splits.values()], "boxes"),
        has_boxes=any(column.kind == "boxes" for column in measured.written.values()),
        dropped={
            "count": sum(sum(split.dropped.values()) for split in manifest.splits.values()),
            "conflicts": sum(split.conflicts.count for split in manifest.splits.values() if split.conflicts),
        },
        drifting=sorted(measured.features, key=measured.drift, reverse=True)[:_DRIFT_ROWS],
        figures={name: figures[name] for name in measured.features} | figures,
        constant=[name for name, own in as_loaded.items() if own.values and own.min == own.max],
        empty=[name for name, own in as_loaded.items() if not own.values],
    )


def _uri(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _figure(value: Any) -> str:
    if isinstance(value, list | tuple):
        return abridged(value, _figure)
    if isinstance(value, dict):
        return _figure([f"{key}: {_figure(each)}" for key, each in value.items()])
    if value is None or isinstance(value, float | np.floating):
        return number(None if value is None else float(value), 5)
    return f"{value:,}" if type(value) is int else str(value).lower() if type(value) is bool else str(value)


def _near(mean: float, std: float) -> str:
    """A mean to the digits that its spread makes meaningful, so that rounding's 3e-09 reads as 0."""
    return number(round(mean, 5 - math.floor(math.log10(std))) if 0 < std < math.inf else mean, 5)


def _stage(measured: Measured, at: int, record: StageRecord) -> dict[str, Any]:
    fitted = record.fitted if at else {}  # load's is in the table of figures
    for image in (name for name in measured.images if name in fitted):
        if by_channel := _by_channel(fitted[image], measured.entries(image)):
            fitted = {name: figures for name, figures in fitted.items() if name != image} | by_channel
    return {
        "word": record.stage.rpartition("/")[2],
        "formula": _formula(measured, at, record),
        "options": _chosen_options(record),
        "keys": list(dict.fromkeys(key for own in fitted.values() for key in own if key != "rank-error")),
        "fitted": dict(islice(fitted.items(), _FITTED_ROWS)),
        "more": max(len(fitted) - _FITTED_ROWS, 0),
    }


def _formula(measured: Measured, at: int, record: StageRecord) -> str:
    """With its constants, where the transform could be loaded."""
    steps = (*measured.transform.plan.early, *measured.transform.plan.steps) if measured.transform else ()
    if rules := dict.fromkeys(filter(None, (step.formula() for step in steps if at and step.at == at))):
        return "; ".join(rules)
    if record.stage not in STAGES:
        return "A project's own stage."
    return stage_of(record, STAGES[record.stage]).formula()


def _chosen_options(record: StageRecord) -> dict[str, Any]:
    """Those that are not at their defaults. What stands among the options, as shares do, is in the formula."""
    fields = msgspec.structs.fields(STAGES[record.stage]) if record.stage in STAGES else ()
    usual = {each.encode_name: list(own) if isinstance(own := each.default, tuple) else own for each in fields}
    in_formula = STAGES[record.stage].rest if record.stage in STAGES else None
    return {
        key: value for key, value in record.options.items() if key != in_formula and value not in (None, usual.get(key))
    }


def _by_channel(fitted: dict[str, Any], channels: list[str]) -> dict[str, dict[str, Any]]:
    """Empty unless the stage has one value for each channel."""
    lists = {key: own for key, own in fitted.items() if np.shape(own) == (len(channels),)}
    whole = lists.keys() >= fitted.keys() - {"rank-error"}
    return {name: {key: own[at] for key, own in lists.items()} for at, name in enumerate(channels) if whole}


def _distribution(measured: Measured, name: str) -> bytes:
    splits, nothing = measured.splits.values(), np.empty(0)
    panels = {"after": [split.after.get(name, nothing) for split in splits]}
    if name in measured.train.before and not measured.no_before:
        panels = {"before": [split.before.get(name, nothing) for split in splits]} | panels
    return charts.distributions(panels, cuts_spike=_has_fill(measured))


def _overview(measured: Measured) -> bytes:
    figures = [[split.figures.get(name) for name in measured.features] for split in measured.splits.values()]
    means = [[each.mean if each else math.nan for each in split] for split in figures]
    return charts.overview(means, [[each.std if each else math.nan for each in split] for split in figures])


def _caveats(measured: Measured) -> Iterator[str]:
    if measured.no_before:
        yield measured.no_before
    elif measured.transform and (lost := measured.transform.irreversible):
        yield f"“Before” is what was written, with the scaling undone. It still shows the effect of {listed(lost)}."
    if _has_fill(measured):
        yield "Any padding and nodata count here at their fill value, as a model sees them. The fit left them out."


def _has_fill(measured: Measured) -> bool:
    """Whether the images may have padding or nodata."""
    steps = (*measured.transform.plan.early, *measured.transform.plan.steps) if measured.transform else ()
    may_pad = any(isinstance(step.stage, Geometry) and step.stage.pads() for step in steps)
    return may_pad or any(measured.written[name].gaps for name in measured.images)


def _has_cells(measured: Measured) -> bool:
    """Whether there is more to a row than its pictures' captions show."""
    features = (column for column in measured.written.values() if column.role not in ("id", "target"))
    return not measured.has_images or any(len(column.shape) < 2 for column in features)


def _row(measured: Measured, row: dict[str, Any]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    flat = {name for name, column in measured.written.items() if not (column.is_dense or column.is_ragged)}
    for name, cell in islice(((name, cell) for name, cell in row.items() if name in flat), _TABLE_COLUMNS):
        cells |= dict(zip(measured.entries(name), cell, strict=True)) if measured.written[name].shape else {name: cell}
    return dict(islice(cells.items(), _TABLE_COLUMNS))


def _classes(splits: list[dict[str, int]], noun: str) -> dict[str, Any] | None:
    """`splits` has each one's count of `noun` by class."""
    if not (names := list(dict.fromkeys(name for split in splits for name in split))):
        return None
    names.sort(key=lambda name: -splits[0].get(name, 0))
    counts: list[list[float]] = [[split.get(name, 0) for name in names] for split in splits]
    return {
        "counts": dict(zip(names, zip(*counts, strict=True), strict=True)),
        "largest": [max(split) or 1 for split in counts],
        "chart": charts.class_sizes(counts, noun) if len(names) > _FEW_CLASSES else None,
    }
