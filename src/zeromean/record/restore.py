"""From params.json back to a pipeline and its plan. No code runs that the caller did not name."""

import os
import warnings
from pathlib import Path, PurePosixPath

import msgspec
import numpy as np

from zeromean.config.names import STAGES
from zeromean.core.errors import ZeromeanError
from zeromean.core.stage import ImageStage, Stage, ValueStage
from zeromean.plan.planner import Plan, plan
from zeromean.plan.step import Fits
from zeromean.record import files
from zeromean.record.params import Params, StageRecord, options_of
from zeromean.routing.pipeline import Entry, Pipeline
from zeromean.system import storage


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
    if len(entries) < 2 or (entries[0].word, entries[-1].word) != ("load", "write"):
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
            if step.fitted is None:
                raise ValueError(f"{pipeline.entries[step.at].word} lacks a parameter")
            for key, value in step.fitted.items() if isinstance(step.stage, ValueStage) and step.column.shape else ():
                if value.ndim == 0 or value.shape[-1] not in (1, step.column.shape[-1]):
                    raise ValueError(f"{key} has {value.size} values for {step.column.shape[-1]} channels")
        _check_values(result, fits)
        if result.written.keys() != params.written.keys():
            raise ValueError("its stages do not give the columns that it lists")
    except (ValueError, TypeError, KeyError, IndexError, ZeromeanError) as error:
        raise files.damaged(location, error) from None
    for entry, record in zip(
        pipeline.early, (each for each in params.stages[1:] if each.stage not in ("split", "shuffle")), strict=False
    ):
        if isinstance(entry.stage, ImageStage) and (facts := entry.stage.facts()) != record.found:
            warnings.warn(
                f"{entry.word} was built with {record.found} and runs here with {facts}. "
                "Pixels may differ by 2 levels in 255.",
                stacklevel=4,
            )
    return result


def _check_values(result: Plan, fits: Fits) -> None:
    for at, columns in result.fits.items():
        for name, own in columns.items():
            saved = fits[at].get(name, {})
            for key, value in own.items():
                # What follows from the options and the statistics is saved too, so damage to either shows.
                if key not in saved:
                    raise ValueError(f"{name!r} lacks its {key}")
                if value != saved[key] and not np.allclose(
                    np.array(value, float), np.array(saved[key], float), 1e-12, 0, True
                ):
                    raise ValueError(f"the {key} of {name!r} does not follow from the statistics")


def kept_fits(pipeline: Pipeline, params: Params, location: str) -> Fits:
    """The fits of an earlier build, by this pipeline's indices. Both must compute the same."""
    theirs = [each for each in params.stages if each.stage not in ("load", "split", "shuffle", "write")]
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
