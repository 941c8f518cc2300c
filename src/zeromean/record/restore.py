"""From params.json back to a pipeline and its plan. No code runs that the caller did not name."""

import os
import warnings
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import numpy as np

from zeromean.config.names import STAGES
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column
from zeromean.core.stage import ImageStage, Stage, ValueStage
from zeromean.plan.planner import Plan, plan
from zeromean.plan.step import Fits, Step
from zeromean.record import files
from zeromean.record.params import Params, StageRecord, options_of, seal_of
from zeromean.routing.pipeline import Entry, Pipeline
from zeromean.system import storage

_ROUTING = ("load", "split", "shuffle", "write")


def restore(params: Params, location: str, plugins: str | os.PathLike[str] | None) -> tuple[Pipeline, Plan]:
    entries = []
    for record in params.stages:
        kind = _plugin(record, plugins) if record.stage.endswith(".py") else STAGES.get(record.stage)
        if kind is None:
            raise ZeromeanError(f"{storage.shown(location)}: has the unknown stage {record.stage!r}. Upgrade zeromean.")
        options = record.options | ({"path": ""} if record.stage in ("load", "write") else {})
        try:
            entries.append(Entry(record.stage, msgspec.convert(options, kind, strict=False), files.PARAMS))
        except msgspec.ValidationError as error:
            raise files.damaged(location, f"{record.stage}: {error}") from None
        # A default must not stand in for what was lost.
        if record.stage not in _ROUTING and (lost := options_of(entries[-1]).keys() - options.keys()):
            raise files.damaged(location, f"{record.stage} lacks its option {min(lost)!r}")
    ends = [(at, entry.word) for at, entry in enumerate(entries) if entry.word in ("load", "write")]
    if ends != [(0, "load"), (len(entries) - 1, "write")]:
        raise files.damaged(location, "its stages do not run from load to write")
    pipeline = Pipeline(tuple(entries), plugins={each.stage: each.code for each in params.stages if each.code})
    return pipeline, fitted_plan(pipeline, params, params.fits, location)


def _plugin(record: StageRecord, folder: str | os.PathLike[str] | None) -> type[Stage]:
    from zeromean.config.plugins import Plugin

    name = PurePosixPath(record.stage.replace("\\", "/")).name
    if folder is None:
        raise ZeromeanError(
            f"this transform has the plug-in stage {name!r}, which is code. If you trust that code, name its folder: "
            "`--plugins stages`, or `plugins='stages'` in Python."
        )
    if not (path := Path(folder, name)).is_file():
        raise ZeromeanError(f"{folder}: has no {name!r}. Name the folder that holds the transform's plug-ins.")
    if (plugin := Plugin.read(path)).digest != record.code:
        raise ZeromeanError(
            f"{path}: its hash differs from that of the code that was fitted. Restore it, or build again."
        )
    return plugin.stage()


def fitted_plan(pipeline: Pipeline, params: Params, fits: Fits, location: str) -> Plan:
    """The plan of a saved fit, which must be complete and agree with itself."""
    try:
        result = plan(pipeline, params.loaded, fits, profiled=False)
        for step in result.steps:
            _check_step(step, pipeline.entries[step.at].word, fits[0])
        _check_derived(result, fits)
        _check_first_stats(result, fits[0])
        if list(map(_essence, result.written.items())) != list(map(_essence, params.written.items())):
            raise ValueError("its stages do not give the columns that it lists")
        if params.seal != seal_of(params.stages):
            raise ValueError("a fitted value was changed")
    except (ValueError, TypeError, LookupError, OverflowError, msgspec.ValidationError, ZeromeanError) as error:
        raise files.damaged(location, error) from None
    for (_, entry), record in zip(pipeline.computing, _computing(params), strict=True):
        if isinstance(entry.stage, ImageStage) and (facts := entry.stage.facts()) != record.found:
            warnings.warn(
                f"{entry.word} was built with {record.found} and runs here with {facts}. "
                "Pixels may differ by 2 levels in 255.",
                stacklevel=4,
            )
    return result


def _computing(params: Params) -> list[StageRecord]:
    return [record for record in params.stages if record.stage not in _ROUTING]


def _essence(named: tuple[str, Column]) -> tuple[object, ...]:
    """What the stages alone decide about a column, so that a lost stage shows."""
    name, column = named
    return name, column.scaled, column.names, column.range is None


def _check_step(step: Step, word: str, profile: dict[str, dict[str, Any]]) -> None:
    if step.fitted is None:
        raise ValueError(f"{word} lacks a parameter")
    if word == "encode":
        msgspec.convert(step.fitted["categories"], list[str])
    if not isinstance(step.stage, ValueStage):
        return
    is_plugin = word.endswith(".py")
    width = step.column.shape[-1] if step.column.shape else len(step.names)
    has_values = [np.all(profile.get(name, {}).get("count", 0)) for name in step.names]
    for key, value in step.fitted.items():
        if value.shape[-1:] not in ((1,), (width,)) or not (is_plugin or value.ndim in (1, len(step.column.shape))):
            raise ValueError(f"the {key} of {word} has the shape {value.shape}")
        if is_plugin or step.measures or value.ndim > 1:
            continue
        # Only a column with no value in train has no parameters.
        if (~np.isfinite(value) & has_values).any() or (key == "scale" and (value <= 0).any()):
            raise ValueError(f"the {key} of {word} is no usable number")


def _check_first_stats(result: Plan, profile: dict[str, dict[str, Any]]) -> None:
    """Statistics of values that no stage has changed are those of train as loaded, unless a stage was lost."""
    unchanged = set(profile)
    for step in result.steps:
        if not step.measures:
            unchanged -= step.inputs.keys()
        elif type(step.stage) is STAGES["fit-stats"] and step.pooling == "channel":
            for name in unchanged & step.inputs.keys():
                if result.fits[step.at][name]["max"] != profile[name]["max"]:
                    raise ValueError(f"the statistics of {name!r} do not follow from the stages before them")


def _check_derived(result: Plan, fits: Fits) -> None:
    """What follows from the options and the statistics is saved too, so damage to either shows."""
    for at, columns in result.fits.items():
        for name, own in columns.items():
            saved = fits[at].get(name, {})
            for key, value in own.items():
                if key not in saved:
                    raise ValueError(f"{name!r} lacks its {key}")
                if value != saved[key] and not np.allclose(
                    np.array(value, float), np.array(saved[key], float), rtol=1e-12, atol=0, equal_nan=True
                ):
                    raise ValueError(f"the {key} of {name!r} does not follow from the statistics")


def kept_fits(pipeline: Pipeline, params: Params, location: str) -> Fits:
    """The fits of an earlier build, by this pipeline's indices. Both must compute the same."""
    ours, saved = options_of(pipeline.entries[0]), params.stages[0].options
    for key in ("id", "target", "bands", "depth", "color", "background"):  # they decide what each figure stands for
        if ours[key] != saved.get(key):
            fact = f"was fitted with `{key}: {msgspec.json.encode(saved.get(key)).decode()}`"
            raise ZeromeanError(
                f"{pipeline.entries[0]}: {storage.shown(location)} {fact}. Match it, or remove `params`."
            )
    theirs = _computing(params)
    fits = {0: params.stages[0].fitted}
    for index in range(max(len(theirs), len(pipeline.computing))):
        at, entry = pipeline.computing[index] if index < len(pipeline.computing) else (0, pipeline.entries[-1])
        record = theirs[index] if index < len(theirs) else params.stages[-1]
        if entry.word != record.stage:
            fact = f"has {record.stage} here"
        elif differing := [key for key, value in options_of(entry).items() if record.options.get(key, value) != value]:
            fact = f"has `{differing[0]}: {record.options[differing[0]]}`"
        elif record.code != (pipeline.plugins[entry.word] if entry.word.endswith(".py") else ""):
            fact = "was fitted with other code"
        else:
            fits[at] = record.fitted
            continue
        raise ZeromeanError(
            f"{entry}: {storage.shown(location)} {fact}. Match its stages, or remove `params` to fit anew."
        )
    fitted_plan(pipeline, params, fits, location)
    return fits
