"""`check_stage`: tests a stage against the rules that zeromean relies on when it runs it."""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import msgspec
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from zeromean.core import arrow
from zeromean.core.batch import KEYS, Array, Batch
from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import mixed
from zeromean.core.schema import Column, Schema, mask_of, pixels
from zeromean.core.source import Result, Source, Task
from zeromean.core.stage import ColumnStage, DerivingStage, Geometry, RowStage, Stage, ValueStage
from zeromean.geometry.chain import Chain
from zeromean.geometry.sample import Sample
from zeromean.pipeline.plugins import Plugin
from zeromean.plan.inverse import inverted
from zeromean.plan.planner import Plan, plan
from zeromean.plan.program import Program
from zeromean.plan.step import Fits, as_json, as_saved
from zeromean.routing.load import Load
from zeromean.routing.pipeline import Entry, Pipeline
from zeromean.routing.write import Write
from zeromean.run import chunks, fit, in_memory
from zeromean.run.cache import Cache
from zeromean.run.job import Job
from zeromean.stages.fit_stats import FitStats
from zeromean.system.in_memory import STORE

_ROWS = 60


def check_stage(stage: Stage | str | os.PathLike[str], **options: Any) -> None:
    """Tests that a stage keeps the contract of its base class, as scikit-learn's `check_estimator` does.

    The stage runs on sample data: 8-bit RGB images, and a table with the columns a, b and c (numbers from 0 to 1),
    kind (text) and the target y.

    Args:
        stage: A stage, or the path of a plug-in's file.
        **options: The options of the stage in that file.

    Raises:
        AssertionError: Its message names the rule that the stage breaks.

    >>> from pathlib import Path
    >>> from zeromean.testing import check_stage
    >>> _ = Path("negate.py").write_text('''
    ... from zeromean import ValueStage
    ... class Negate(ValueStage, frozen=True):
    ...     "Changes the sign."
    ...     def apply(self, values):
    ...         return -values
    ... ''')
    >>> check_stage("negate.py")
    """
    if not isinstance(stage, Stage):
        stage = Plugin.read(Path(stage)).stage()(**options)
    assert type(stage).__doc__, "it must have a docstring that says what it does"
    from_json = msgspec.json.decode(msgspec.json.encode(stage), type=type(stage))
    assert from_json == stage, "its options must survive a round trip through JSON"
    assert pickle.loads(pickle.dumps(stage)) == stage, "it must survive pickling, to be sent to a worker"
    if isinstance(stage, Geometry):
        _check_geometry(stage)
    elif isinstance(stage, RowStage):
        _check_row_stage(stage)
    elif isinstance(stage, DerivingStage):
        _check_results(stage, _pipeline_with(stage), *next(_sample_data()))
    else:
        assert isinstance(stage, ColumnStage), "it must derive from one of the kinds of stage, such as ValueStage"
        suitable = [(schema, batch) for schema, batch in _sample_data() if _works_on(stage, schema)]
        assert suitable, "it must work on images, or on the sample table's columns a, b, c or kind"
        before = [FitStats(columns=stage.columns)] if stage.needs_stats() else []
        for schema, batch in suitable:
            _check_results(stage, _pipeline_with(*before, stage), schema, batch)


def _sample_data() -> Iterator[tuple[Schema, Batch]]:
    """A table, and then images. The arrays are read-only, so a stage that writes to its input fails."""
    random = np.random.default_rng(0)
    a, b, c = random.uniform(0.05, 0.95, (3, _ROWS))
    b[::7] = np.nan
    kinds = arrow.without(arrow.strings(random.choice(["x", "y", "z"], _ROWS).tolist()), np.arange(_ROWS) % 11 == 3)
    target = random.uniform(0.05, 0.95, _ROWS)
    schema = dict.fromkeys("abc", Column(kind="number", gaps=True))
    schema |= {"kind": Column(kind="text", gaps=True), "y": Column(kind="number", role="target")}
    columns = {"a": _read_only(a), "b": _read_only(b), "c": _read_only(c), "kind": kinds, "y": _read_only(target)}
    yield schema, Batch(columns | dict.fromkeys(KEYS, mixed(np.arange(_ROWS, dtype=np.uint64))))

    images = _read_only(random.integers(256, size=(_ROWS, 4, 5, 3), dtype=np.uint8))
    valid = _read_only(random.random(images.shape) > 0.1)
    yield {"image": pixels("uint8", (4, 5, 3)).but(range=None)}, Batch({"image": images}, {"image": valid})


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _pipeline_with(*stages: Stage) -> Pipeline:
    stages = Load(path=""), *stages, Write(path="")
    return Pipeline(tuple(Entry(stage.word(), stage, "check_stage") for stage in stages))


class _PicklingEngine(in_memory.Threads):
    """Pickles each result, as a worker process would."""

    def map(self, label: str, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        return (pickle.loads(pickle.dumps(work(task))) for task in tasks)


def _fitted(pipeline: Pipeline, schema: Schema, batches: Sequence[Batch]) -> Plan:
    """A build's own fit, with a task for each batch. The parameters go through JSON, as in serving."""
    source = cast(Source, SimpleNamespace(lacking={}))
    with STORE.folder() as folder:
        job = Job(
            pipeline, source, plan(pipeline, schema), _PicklingEngine(), folder, Cache(folder, ""), most_task_bytes=0
        )
        stored = (chunks.store(folder, str(number), [batch])[0] for number, batch in enumerate(batches))
        job.splits["train"] = [chunks.whole(folder, chunk) for chunk in stored]
        fit.run(job, len(pipeline.entries))
    saved = as_json({position: as_saved(columns) for position, columns in job.plan.fits.items()})
    return plan(pipeline, schema, msgspec.json.decode(saved, type=Fits), profiled=False)


def _assert_same(first: Batch, second: Batch, rule: str, tolerance: float = 0.0) -> None:
    assert first.columns.keys() == second.columns.keys(), rule
    for name, cells in first.columns.items():
        if isinstance(cells, np.ndarray):
            assert_allclose(first.floats([name]), second.floats([name]), tolerance, tolerance, err_msg=rule)
        else:
            assert cells.to_pylist() == second.columns[name].to_pylist(), rule


def _works_on(stage: ColumnStage, schema: Schema) -> bool:
    try:
        parts = stage.parts(schema)
    except ValueError:  # it needs a column that this sample lacks, such as a target
        return False
    if not schema.keys() >= set(stage.key_columns()):
        return False
    if "image" in schema and stage.columns is not None:  # named columns are those of the table
        return False
    if "image" not in schema and stage.pooling() == "pixel":
        return False
    accepted = [column for column in schema.values() if any(part.accepts(column) for part in parts)]
    return any(stage.columns is not None or stage.by_default(column) for column in accepted)


def _check_results(stage: Stage, pipeline: Pipeline, schema: Schema, batch: Batch) -> None:
    whole = _fitted(pipeline, schema, [batch])
    program = Program(whole.steps)
    try:
        result = program(batch)
    except ZeromeanError as error:  # the runner checks some rules itself
        raise AssertionError(str(error)) from None
    dropped = {name for step in whole.steps if step.drops for name in step.names}
    assert result.columns.keys() - {*KEYS, *dropped} == whole.written.keys(), (
        "it must give the columns that `outputs` declares"
    )
    for name, cells in result.only(whole.written).columns.items():
        shape = (_ROWS, *whole.written[name].shape)
        assert getattr(cells, "shape", (len(cells),)) == shape, (
            f"it must keep every row, and give {name!r} the shape {shape}"
        )
    _assert_same(program(batch), result, "the same input must give the same result")
    for rows in (slice(0, 1), slice(17, 40)):
        _assert_same(
            program(batch.take(rows)), result.take(rows), "a row's result must not depend on other rows", 1e-12
        )
    in_pieces = _fitted(pipeline, schema, [batch.take(slice(*ends)) for ends in ((0, 1), (1, 25), (25, _ROWS))])
    _assert_same(Program(in_pieces.steps)(batch), result, "its fit must not depend on the batching", 1e-9)
    if isinstance(stage, ValueStage) and not stage.measures:
        _check_value_stage(stage, whole, batch, result)
    if isinstance(stage, ColumnStage) and stage.invertible():
        _assert_same(batch, inverted(whole, result), "`invert` must undo `apply`", 1e-7)


def _check_value_stage(stage: ValueStage, fitted: Plan, batch: Batch, result: Batch) -> None:
    for step in fitted.steps:
        if step.stage is not stage:
            continue
        values = batch.floats(step.names)
        direct = stage.apply(values.copy(), **step.arguments)
        assert_array_equal(result.floats(step.names), direct, "`apply` must match its own lookup table")
        assert np.isfinite(direct[~np.isnan(values)]).all(), "finite values must stay finite"
        if stage.keeps_order:
            rising = np.sort(values, 0)
            rises = np.diff(stage.apply(rising, **step.arguments), axis=0) >= 0
            assert rises[~np.isnan(rising[1:])].all(), "it sets `keeps_order`, but changes the order"
        if not stage.fills:
            assert np.isnan(direct[np.isnan(values)]).all(), "NaN must stay NaN, unless it sets `fills`"
        if stage.elementwise() and not step.column.shape:
            alone = step.narrowed(step.names[:1])
            one = stage.apply(values[:, :1].copy(), **alone.arguments)
            assert_array_equal(one, direct[:, :1], "it is `elementwise`, so must work value by value")


def _check_row_stage(stage: RowStage) -> None:
    schema, batch = next(_sample_data())
    [step] = plan(_pipeline_with(stage), schema, profiled=False).steps
    batch = batch.only(step.reads or batch.columns)

    def kept(edges: Sequence[int]) -> Array:
        runs = (batch.take(slice(start, stop)) for start, stop in pairwise(edges))
        return np.concatenate(list(stage.choose(("train", stage.describe(rows)) for rows in runs)))

    whole = kept([0, _ROWS])
    assert whole.dtype == bool and whole.shape == (_ROWS,), "it must give one boolean for each row"
    assert_array_equal(kept([0, 1, 25, _ROWS]), whole, "its choice must not depend on the batching")


def _check_geometry(stage: Geometry) -> None:
    random = np.random.default_rng(0)
    schema = {"image": pixels("uint8", (None, None, None)), "mask": mask_of("image")}
    chain = Chain(plan(_pipeline_with(stage), schema, profiled=False).early)

    def results_of(image: Array, valid: Array, mask: Array) -> list[Sample]:
        try:
            return list(chain(Sample({"image": image, "mask": mask}, {"image": valid})))
        except ZeromeanError as error:  # the runner checks some rules itself
            raise AssertionError(str(error)) from None

    for dtype, channels in (("uint8", 3), ("uint8", 1), ("uint16", 5), ("float64", 3)):
        image = _read_only(random.integers(1, 200, (12, 10, channels)).astype(dtype))
        valid = _read_only(np.broadcast_to(random.random((12, 10, 1)) > 0.2, image.shape).copy())
        mask = _read_only(random.choice(np.array([0, 10], np.uint8), (12, 10, 1)))
        results = results_of(image, valid, mask)
        assert len({result.place for result in results}) == len(results) > 0, "each picture must have its own `place`"
        changed = results_of(_read_only(np.where(valid, image, 255).astype(dtype)), valid, mask)
        for result, other in zip(results, changed, strict=True):
            pixels_after, kept = result.values["image"], result.valid["image"]
            assert (pixels_after.dtype, pixels_after.shape[2]) == (image.dtype, channels), "type and channels must stay"
            sizes = zip(stage.size_after(12, 10), pixels_after.shape[:2], strict=True)
            assert all(declared in (None, real) for declared, real in sizes), "`size_after` must give the real size"
            assert np.isin(result.values["mask"], [0, 10]).all(), "a mask must gain no new values"
            assert_array_equal(pixels_after[kept], other.values["image"][kept], "nodata must not affect valid pixels")
            assert not stage.keeps_values or np.isin(pixels_after[kept], image).all(), (
                "it sets `keeps_values`, but makes new pixel values"
            )
