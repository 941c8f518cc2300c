"""The conformance kit: the promises that the runner relies on, checked for any stage."""

import os
import pickle
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch
from zeromean.core.picture import Picture
from zeromean.core.schema import Column, Schema, pixels
from zeromean.core.stage import ColumnStage, ImageStage, Stage, ValueStage
from zeromean.pipeline.plugins import Plugin
from zeromean.plan import learning
from zeromean.plan.inverse import inverted
from zeromean.plan.planner import Plan, plan
from zeromean.plan.program import Program
from zeromean.plan.step import Fits, add_fits, upstream
from zeromean.routing.load import Load
from zeromean.routing.pipeline import Entry, Pipeline
from zeromean.routing.write import Write
from zeromean.stages.fit_stats import FitStats

_ROWS = 60


def check_stage(stage: Stage | str | os.PathLike[str], **options: Any) -> None:
    """Raises AssertionError, with the promise that is broken, unless the stage keeps them all.

    `stage` is a stage, or a plug-in's file with its `options`. A table has the columns a, b and c, with values
    from 0 to 1, and the text column kind. Images are 8-bit RGB.
    """
    if not isinstance(stage, Stage):
        stage = Plugin.read(Path(stage)).stage()(**options)
    assert type(stage).__doc__, "a stage says in its docstring what it does"
    as_json = msgspec.json.decode(msgspec.json.encode(stage), type=type(stage))
    assert as_json == stage, "its options come back from JSON as they were"
    assert pickle.loads(pickle.dumps(stage)) == stage, "it can be sent to a worker"
    if isinstance(stage, ImageStage):
        _check_geometry(stage)
        return
    assert isinstance(stage, ColumnStage), "it is a ValueStage, a TableStage or an ImageStage"
    checked = [_check_columns(stage, schema, batch) for schema, batch in _samples()]
    assert any(checked), "it works on images or on the sample table's columns"


def _samples() -> Iterator[tuple[Schema, Batch]]:
    random = np.random.default_rng(0)
    numbers = random.uniform(0.05, 0.95, (3, _ROWS))
    numbers[1, ::7] = np.nan
    kinds = arrow.without(arrow.strings(random.choice(["x", "y", "z"], _ROWS).tolist()), np.arange(_ROWS) % 11 == 3)
    table = dict.fromkeys("abc", Column(kind="number", gaps=True)) | {"kind": Column(kind="text", gaps=True)}
    yield table, Batch({**dict(zip("abc", map(_frozen, numbers), strict=True)), "kind": kinds})
    images = _frozen(random.integers(256, size=(_ROWS, 4, 5, 3), dtype=np.uint8))
    valid = _frozen(random.random(images.shape) > 0.1)
    yield {"image": pixels("uint8", (4, 5, 3)).but(range=None)}, Batch({"image": images}, {"image": valid})


def _frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _fitted(pipeline: Pipeline, schema: Schema, batches: Sequence[Batch]) -> Plan:
    """Learns from each batch alone and merges, as workers do. The parameters go through JSON, as in serving."""
    current = plan(pipeline, schema, profiled=False)
    while step := next((step for step in current.steps if step.wave), None):
        steps, _ = upstream(current.steps, [step])
        summaries = [pickle.loads(pickle.dumps(learning.summarize(steps, [batch])[0])) for batch in batches]
        fits = learning.fitted([step], [reduce(partial(learning.merged, step), summaries)])
        add_fits(current.fits, msgspec.json.decode(msgspec.json.encode(fits), type=Fits))
        current = plan(pipeline, schema, current.fits, profiled=False)
    return current


def _assert_same(first: Batch, second: Batch, promise: str, tolerance: float = 0.0) -> None:
    assert first.columns.keys() == second.columns.keys(), promise
    for name, cells in first.columns.items():
        if isinstance(cells, np.ndarray):
            assert_allclose(first.floats([name]), second.floats([name]), tolerance, tolerance, err_msg=promise)
        else:
            assert cells.to_pylist() == second.columns[name].to_pylist(), promise


def _check_columns(stage: ColumnStage, schema: Schema, batch: Batch) -> bool:
    """Returns whether the stage takes any of these columns."""
    usable = [name for name, column in schema.items() if any(part.accepts(column) for part in stage.parts())]
    if stage.columns is None:
        usable = [name for name in usable if stage.by_default(schema[name])]
    elif "image" in schema:
        usable = []
    if not usable or (stage.pooling() == "pixel" and "image" not in schema):
        return False
    before = [FitStats(columns=stage.columns)] if stage.needs_stats() else []
    stages = [Load(path=""), *before, stage, Write(path="")]
    pipeline = Pipeline(tuple(Entry(each.word(), each, "check_stage") for each in stages))
    whole = _fitted(pipeline, schema, [batch])
    program = Program(whole.steps)
    result = program(batch)
    assert result.columns.keys() == whole.written.keys(), "it gives the columns that `outputs` declares"
    for name, cells in result.columns.items():
        shape = (_ROWS, *whole.written[name].shape)
        assert getattr(cells, "shape", (len(cells),)) == shape, f"it keeps the rows, and {name!r} has its shape"
    _assert_same(program(batch), result, "the same input gives the same result")
    for rows in (slice(0, 1), slice(17, 40)):
        _assert_same(program(batch.take(rows)), result.take(rows), "a row's result ignores the other rows", 1e-12)
    in_pieces = _fitted(pipeline, schema, [batch.take(slice(*ends)) for ends in ((0, 1), (1, 25), (25, _ROWS))])
    _assert_same(Program(in_pieces.steps)(batch), result, "a fit does not depend on how the rows are cut", 1e-9)
    if isinstance(stage, ValueStage) and not stage.measures:
        _check_values(stage, whole, batch, result)
    if stage.invertible():
        _assert_same(batch, inverted(whole, result), "`invert` undoes `apply`", 1e-7)
    return True


def _check_values(stage: ValueStage, fitted: Plan, batch: Batch, result: Batch) -> None:
    for step in fitted.steps:
        if step.stage is not stage:
            continue
        values = batch.floats(step.names)
        direct = stage.apply(values.copy(), **step.arguments)
        assert_array_equal(result.floats(step.names), direct, "a lookup table gives what `apply` does")
        assert np.isfinite(direct[~np.isnan(values)]).all(), "a value stays a finite number"
        if stage.keeps_order:
            rising = np.sort(values, 0)
            rises = np.diff(stage.apply(rising, **step.arguments), axis=0) >= 0
            assert rises[~np.isnan(rising[1:])].all(), "`keeps_order` is true"
        if not stage.fills:
            assert np.isnan(direct[np.isnan(values)]).all(), "a missing value stays missing, or `fills` is true"
        if stage.elementwise() and not step.column.shape:
            alone = step.narrowed(step.names[:1])
            one = stage.apply(values[:, :1].copy(), **alone.arguments)
            assert_array_equal(one, direct[:, :1], "it works value by value, or `elementwise` returns False")


def _check_geometry(stage: ImageStage) -> None:
    random = np.random.default_rng(0)
    for dtype, channels in (("uint8", 3), ("uint8", 1), ("uint16", 5), ("float64", 3)):
        image = _frozen(random.integers(1, 200, (12, 10, channels)).astype(dtype))
        valid = _frozen(np.broadcast_to(random.random((12, 10, 1)) > 0.2, image.shape).copy())
        mask = _frozen(random.choice(np.array([0, 10], np.uint8), (12, 10, 1)))
        results = list(stage.apply(Picture(image, valid, mask)))
        assert len({each.place for each in results}) == len(results) > 0, "each picture has a place of its own"
        changed = stage.apply(Picture(_frozen(np.where(valid, image, 255).astype(dtype)), valid, mask))
        for result, other in zip(results, changed, strict=True):
            kept = np.ones(result.image.shape, bool) if result.valid is None else result.valid
            assert (result.image.dtype, result.image.shape[2]) == (image.dtype, channels), "type and channels stay"
            sizes = zip(stage.size_after(12, 10), result.size, strict=True)
            assert all(declared in (None, real) for declared, real in sizes), "`size_after` tells the size"
            assert result.mask is not None and result.mask.shape[:2] == result.size, "the mask follows the image"
            assert kept.shape == result.image.shape, "validity follows the image"
            assert np.isin(result.mask, [0, 10]).all(), "a mask gains no new values"
            assert_array_equal(result.image[kept], other.image[kept], "nodata never bleeds into valid pixels")
            assert not stage.keeps_values or np.isin(result.image[kept], image).all(), "`keeps_values` is true"
