"""From params.json back to a pipeline and its plan. No code runs that the caller did not name."""

import os
import warnings
from collections import ChainMap
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import msgspec
import numpy as np

from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column
from zeromean.core.stage import ColumnStage, DerivingStage, Geometry, Stage
from zeromean.pipeline.names import STAGES
from zeromean.plan.planner import Plan, plan
from zeromean.plan.step import Fits
from zeromean.record import files
from zeromean.record.params import ParamsFile, StageRecord, options_of, stage_of
from zeromean.routing.pipeline import Entry, Pipeline
from zeromean.system import storage

#: The options of `load` that change what a fitted value means.
_LOAD_OPTIONS = "id", "target", "bands", "depth", "color", "background"


def restore(params: ParamsFile, build: str, plugins: str | os.PathLike[str] | None) -> tuple[Pipeline, Plan]:
    """The pipeline and the fitted plan that `params` records. `build` is where it was read, for messages."""
    location = ParamsFile.location(build)
    entries = []
    for record in params.stages:
        kind = _plugin(record, plugins) if record.stage.endswith(".py") else STAGES.get(record.stage)
        if kind is None:
            raise ZeromeanError(
                f"has the unknown stage {record.stage!r}.", "Upgrade zeromean.", place=storage.shown(location)
            )
        entries.append(_entry(record, kind, location))
    ends = [(position, entry.word) for position, entry in enumerate(entries) if entry.word in ("load", "write")]
    if ends != [(0, "load"), (len(entries) - 1, "write")]:
        raise files.damaged(location, "its stages do not run from load to write")
    _check_seal(params, location)
    pipeline = Pipeline(tuple(entries), plugins={record.stage: record.code for record in params.stages if record.code})
    return pipeline, _fitted_plan(pipeline, params, params.fits, location)


def kept_fits(pipeline: Pipeline, params: ParamsFile, location: str) -> Fits:
    """The fits of an earlier build, by the positions of this pipeline's stages, which must compute the same."""
    _check_seal(params, location)
    _check_same(pipeline.entries[0], params.stages[0], location, _LOAD_OPTIONS)
    fits = {0: params.stages[0].fitted}
    # Both lists end in `write`, so a stage too many or too few shows as a mismatch with it.
    current = [*pipeline.computing, (len(pipeline.entries) - 1, pipeline.entries[-1])]
    saved = [*_computing(params, pipeline), params.stages[-1]]
    for (position, entry), record in zip(current, saved, strict=False):
        if entry.word != record.stage:
            raise _mismatch(entry, location, f"has {record.stage} here")
        if entry.word.endswith(".py") and record.code != pipeline.plugins[entry.word]:
            raise _mismatch(entry, location, "was fitted with other code")
        if entry.word != "write":
            _check_same(entry, record, location, options_of(entry))
            fits[position] = record.fitted
    _fitted_plan(pipeline, params, fits, location)
    return fits


def _check_same(entry: Entry, record: StageRecord, location: str, keys: Iterable[str]) -> None:
    current, saved = options_of(entry), options_of(_entry(record, type(entry.stage), location))
    for key in keys:
        if current[key] != saved.get(key):
            raise _mismatch(entry, location, f"was fitted with `{key}: {msgspec.json.encode(saved.get(key)).decode()}`")


def _mismatch(entry: Entry, location: str, fact: str) -> ZeromeanError:
    return ZeromeanError(
        f"{storage.shown(location)} {fact}.", "Match it, or remove `params` to fit anew.", place=str(entry)
    )


def _entry(record: StageRecord, kind: type[Stage], location: str) -> Entry:
    try:
        entry = Entry(record.stage, stage_of(record, kind), files.PARAMS)
    except msgspec.ValidationError as error:
        raise files.damaged(location, f"{record.stage}: {error}") from None
    # Format 1 did not seal the options. A plug-in's hash pins its own, but not those that it inherits.
    declared = ("columns", *kind.__annotations__) if record.code else ()
    required = {field.encode_name for field in msgspec.structs.fields(kind) if field.name in declared}
    if lost := required - record.options.keys():
        raise files.damaged(location, f"{record.stage} lacks its option {min(lost)!r}")
    return entry


def _plugin(record: StageRecord, folder: str | os.PathLike[str] | None) -> type[Stage]:
    from zeromean.pipeline.plugins import Plugin

    name = PurePosixPath(record.stage.replace("\\", "/")).name
    if folder is None:
        raise ZeromeanError(
            f"this transform has the plug-in stage {name!r}, which is code.",
            "If you trust that code, name its folder: `--plugins stages`, or `plugins='stages'` in Python.",
        )
    if not (path := Path(folder, name)).is_file():
        raise ZeromeanError(
            f"has no {name!r}.", "Name the folder that holds the transform's plug-ins.", place=str(folder)
        )
    if (plugin := Plugin.read(path)).digest != record.code:
        raise ZeromeanError(
            "its hash differs from that of the code that was fitted.", "Restore it, or build again.", place=str(path)
        )
    return plugin.stage()


def _check_seal(params: ParamsFile, location: str) -> None:
    if params.seal != params.sealed().seal:
        raise files.damaged(location, "a stage, an option or a fitted value is lost or changed")


def _fitted_plan(pipeline: Pipeline, params: ParamsFile, fits: Fits, location: str) -> Plan:
    """Plans with the saved fits, and checks that they agree with the options, which format 1 did not seal."""
    try:
        result = plan(pipeline, params.loaded, fits, profiled=False)
        for step in result.steps:
            if step.fitted is None:
                raise ValueError(f"{pipeline.entries[step.stage_index].word} lacks a parameter")
        _check_derived(result, fits)
        if list(map(_signature, result.written.items())) != list(map(_signature, params.written.items())):
            raise ValueError("its stages do not give the columns that it lists")
    except (ValueError, TypeError, LookupError, OverflowError, msgspec.ValidationError, ZeromeanError) as error:
        raise files.damaged(location, error) from None
    for (_, entry), record in zip(pipeline.computing, _computing(params, pipeline), strict=True):
        if (facts := entry.stage.facts()) != record.found:
            warnings.warn(
                f"{entry.word} was built with {record.found} and runs here with {facts}. "
                "Pixels may differ by 2 levels in 255.",
                stacklevel=4,
            )
    return result


def _computing(params: ParamsFile, pipeline: Pipeline) -> list[StageRecord]:
    """The records of the stages that change or measure values. An unknown stage counts as one."""
    kinds = ChainMap({entry.word: type(entry.stage) for entry in pipeline.entries}, STAGES)  # type: ignore[arg-type]
    return [
        record
        for record in params.stages
        if issubclass(kinds.get(record.stage, ColumnStage), ColumnStage | DerivingStage | Geometry)
    ]


def _signature(named: tuple[str, Column]) -> tuple[object, ...]:
    """The traits of a written column that depend on the stages alone, and not on the data."""
    name, column = named
    return name, column.scaled, column.names, column.range is None, column.is_image and column.shape[-1]


def _check_derived(result: Plan, fits: Fits) -> None:
    """Parameters that are derived from options and statistics are saved too. Deriving them again shows damage."""
    for position, columns in result.fits.items():
        for name, derived in columns.items():
            saved = fits[position].get(name, {})
            for key, value in derived.items():
                if key not in saved:
                    raise ValueError(f"{name!r} lacks its {key}")
                if value != saved[key] and not _is_close(value, saved[key]):
                    raise ValueError(f"the {key} of {name!r} does not follow from the statistics")


def _is_close(first: object, second: object) -> bool:
    return np.allclose(np.array(first, float), np.array(second, float), rtol=1e-12, atol=0, equal_nan=True)
