"""`zeromean drift`: whether new data has moved away from train by more than a threshold, and by more than chance."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple

from msgspec import Struct, structs

from zeromean.core.errors import ZeromeanError, suggestion
from zeromean.core.stage import RowStage
from zeromean.engines import Runner
from zeromean.inspect import scanning
from zeromean.plan.step import upstream
from zeromean.record import files
from zeromean.record.comparison import Figures
from zeromean.record.manifest import Manifest
from zeromean.record.params import ParamsFile
from zeromean.routing.pipeline import Pipeline
from zeromean.run import choose, chunks, compare, p_values
from zeromean.run.apply import kept_fit
from zeromean.run.build import run_pass
from zeromean.run.job import Job, open_job
from zeromean.system import storage

#: The name of a pseudo-column, for the share of rows that the pipeline's filters leave out.
FILTERED = "(filtered rows)"


class Thresholds(NamedTuple):
    max_missing: float
    max_unseen: float
    max_shift: float
    max_spread: float
    #: How often a fresh sample of train's distribution may fail, over all columns.
    false_alarms: float


class Drift(Struct, rename="kebab"):
    passed: bool
    #: The figures that are past their thresholds, by column.
    drifted: dict[str, list[str]]
    #: The rows that were compared.
    rows: int
    columns: dict[str, Figures]
    #: The columns that no stage reads, of which nothing was recorded.
    not_compared: list[str]


def drift(
    build: str, params: ParamsFile, pipeline: Pipeline, engine: Runner, limits: Thresholds, ignored: Sequence[str]
) -> Drift:
    """`pipeline` comes from `for_new_data`. `ignored` has names and globs of columns."""
    for pattern in ignored:
        if not any(_matches(name, [pattern]) for name in params.loaded):
            raise ZeromeanError(
                f"there is no column {pattern!r}.", suggestion(pattern, params.loaded), place="--except"
            )
    job = _run_comparison(params, pipeline, engine)
    assert job.comparison is not None
    columns = {name: figures for name, figures in job.comparison.columns.items() if not _matches(name, ignored)}
    if not columns:
        raise ZeromeanError(
            "there is no column to compare.", "A build has statistics only of the columns that its stages read."
        )
    if job.dropped.get("train"):
        columns[FILTERED] = _filtered(build, job)
    tests = sum(len(figures.chance) for figures in columns.values())
    # Bonferroni's correction, so that `false_alarms` holds for all figures together.
    significance = limits.false_alarms / max(tests, 1) if limits.false_alarms < 1 else 1.0
    past = {name: list(_drifted_figures(figures, limits, significance)) for name, figures in columns.items()}
    drifted = {name: figures for name, figures in past.items() if figures}
    features = [name for name, column in params.loaded.items() if column.role == "feature"]
    unknown = [name for name in features if name not in job.comparison.columns]
    return Drift(not drifted, drifted, job.comparison.rows, columns, unknown)


def _filtered(build: str, job: Job) -> Figures:
    """The rows that filters left out count as missing, or a filter of gaps would hide them."""
    dropped = job.dropped["train"]
    rows = chunks.count(job.splits["train"]) + sum(dropped.values())
    share = sum(dropped.values()) / rows
    if not storage.at(build).kind(f"{build}/{files.MANIFEST}"):  # a saved fit alone does not tell train's share
        return Figures(missing=share)
    splits = Manifest.read(build).splits.values()
    built_rows = sum(split.rows + sum(split.dropped.values()) for split in splits)
    built_share = sum(split.dropped.get(word, 0) for split in splits for word in dropped) / built_rows
    chances = {"missing": p_values.of_shares(built_share, built_rows, share, rows)}
    return Figures(missing=share, missing_in_train=built_share, chance=chances)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _drifted_figures(figures: Figures, limits: Thresholds, significance: float) -> Iterator[str]:
    spread = 1.0 if figures.spread is None else figures.spread
    is_large = {
        "missing": abs(figures.missing - (figures.missing_in_train or 0)) > limits.max_missing,
        "unseen": (figures.unseen or 0) > limits.max_unseen,
        "out-of-range": (figures.out_of_range or 0) > limits.max_unseen,
        "shift": abs(figures.shift or 0) > limits.max_shift,
        "spread": not 1 / limits.max_spread <= spread <= limits.max_spread,
    }
    return (name for name, likelihood in figures.chance.items() if is_large[name] and likelihood <= significance)


def _run_comparison(params: ParamsFile, pipeline: Pipeline, engine: Runner) -> Job:
    """Runs the passes of `apply` up to its comparison, in a temporary folder."""
    with scanning.surroundings(engine) as context:
        write = pipeline.entries[-1]._replace(stage=structs.replace(pipeline.write, path=f"{context.scratch}/out"))
        pipeline = replace(pipeline, entries=(*pipeline.entries[:-1], write))
        engine.check_reach(context.scratch)
        job = open_job(pipeline, engine, context.scratch, kept_fit(params))
        if pipeline.plugins:
            engine.isolate(len(job.source.pieces))
        for step in takewhile(lambda step: step.kind != "compare", job.passes()):
            run_pass(job, step)
        _filter(job)
        compare.run(job)
        return job


def _filter(job: Job) -> None:
    """Train was measured after the filters before its first fit, so new rows must pass through them too."""
    lacking = job.lacking("train")
    for step in takewhile(lambda step: not step.learns, job.plan.steps):
        stage = step.stage
        # A stage that defines `choose` compares rows, as `dedupe` and `sample` do, and is not repeated.
        if not isinstance(stage, RowStage) or type(stage).choose is not RowStage.choose:
            continue
        _, needed = upstream(job.remaining, [step])
        if set(stage.acts_on()) <= {"train"} and lacking.isdisjoint(needed):
            _choose_unless_none_stays(job, step.stage_index)


def _choose_unless_none_stays(job: Job, position: int) -> None:
    """If a filter would drop every row, such as for want of a target, it is skipped."""
    rows, dropped = job.splits["train"], dict(job.dropped.get("train", {}))
    try:
        choose.run(job, position)
    except ZeromeanError:
        newly_dropped = sum(job.dropped.get("train", {}).values()) - sum(dropped.values())
        if newly_dropped < chunks.count(rows):
            raise
        job.splits["train"], job.dropped["train"] = rows, dropped
