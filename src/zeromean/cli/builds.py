"""The commands that make builds and check them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from zeromean.cli import shared
from zeromean.cli.terminal import say

if TYPE_CHECKING:
    from zeromean.record.params import ParamsFile
    from zeromean.routing.pipeline import Pipeline


@click.command()
@shared.pipeline_argument
@shared.settings_option
@shared.engine_options
def build(pipeline: str, settings: tuple[str, ...], workers: int | None, scheduler: str | None, quiet: bool) -> None:
    """Build a pipeline, doing only the work that is out of date."""
    from zeromean.api import saved_fit
    from zeromean.cli.summary import summary
    from zeromean.pipeline.reader import read_pipeline
    from zeromean.run import build as building

    with shared.engine(workers, scheduler, quiet) as runner:
        checked = read_pipeline(pipeline, settings)
        result = building.build(checked, runner, saved_fit(checked))
    if not quiet:
        say(summary(result))


@click.command()
@click.argument("build")
@click.argument("source", metavar="INPUT")
@click.option("--out", required=True, metavar="FOLDER", help="Where the parts go.")
@shared.plugins_option
@shared.settings_option
@shared.engine_options
def apply(
    build: str,
    source: str,
    out: str,
    plugins: str | None,
    settings: tuple[str, ...],
    workers: int | None,
    scheduler: str | None,
    quiet: bool,
) -> None:
    """Apply a build's saved transform to new data."""
    from zeromean.cli.comparison import applied
    from zeromean.run import apply as applying

    with shared.engine(workers, scheduler, quiet) as runner:
        params, pipeline = _for_new_data(build, source, out, plugins, settings)
        with shared.without_yaml():
            result = applying.apply(params, pipeline, runner)
    if not quiet:
        say(applied(result))


def _for_new_data(
    build: str, source: str, out: str, plugins: str | None, settings: tuple[str, ...]
) -> "tuple[ParamsFile, Pipeline]":
    from zeromean.pipeline.settings import overridden
    from zeromean.record.params import ParamsFile
    from zeromean.record.restore import restore
    from zeromean.run.apply import for_new_data

    location = shared.build_folder(build)
    params = ParamsFile.read(location)
    fitted, _ = restore(params, location, plugins)
    pipeline = for_new_data(fitted, source, out)
    first, *between, last = pipeline.entries
    load, write = overridden([first.stage, last.stage], settings)
    return params, replace(pipeline, entries=(first._replace(stage=load), *between, last._replace(stage=write)))


def _threshold(name: str, default: float, help: str, least: float = 0, most: float | None = None) -> Callable[..., Any]:
    def is_a_number(context: click.Context, option: click.Parameter, value: float) -> float:
        if math.isnan(value):  # it would let everything pass
            raise click.BadParameter("give a number")
        return value

    bounds = click.FloatRange(least, most)
    return click.option(
        name, type=bounds, default=default, show_default=True, metavar="X", callback=is_a_number, help=help
    )


@click.command()
@click.argument("build")
@click.argument("source", metavar="INPUT")
@_threshold("--max-missing", 0.05, "The change in the share of missing values.")
@_threshold("--max-unseen", 0.05, "The share of unseen categories, or of numbers outside train's range.")
@_threshold("--max-shift", 0.25, "The change of the mean in train's stds, or of a category's share.")
@_threshold("--max-spread", 1.5, "The factor by which the std grows or shrinks.", least=1)
@_threshold("--false-alarms", 0.01, "How often a fresh sample may fail. With 1, the thresholds alone decide.", most=1)
@click.option("--except", "ignored", multiple=True, metavar="COLUMN", help="A name or glob to leave out.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@shared.plugins_option
@shared.settings_option
@shared.engine_options
def drift(
    build: str,
    source: str,
    max_missing: float,
    max_unseen: float,
    max_shift: float,
    max_spread: float,
    false_alarms: float,
    ignored: tuple[str, ...],
    as_json: bool,
    plugins: str | None,
    settings: tuple[str, ...],
    workers: int | None,
    scheduler: str | None,
    quiet: bool,
) -> int:
    """Compare new data with train. The status is 1 if a column is past a threshold, and chance cannot explain it."""
    from zeromean.cli.comparison import drifted
    from zeromean.inspect import drift as drifting
    from zeromean.record import files

    limits = drifting.Thresholds(max_missing, max_unseen, max_shift, max_spread, false_alarms)
    with shared.engine(workers, scheduler, quiet) as runner:
        params, pipeline = _for_new_data(build, source, "", plugins, settings)
        with shared.without_yaml():
            result = drifting.drift(shared.build_folder(build), params, pipeline, runner, limits, ignored)
    if as_json:
        say(files.encoded(result).decode().rstrip())
    elif not (quiet and result.passed):
        say(drifted(result))
    return int(not result.passed)


@click.command()
@click.argument("build")
@click.option("--rebuild", metavar="PIPELINE", help="Build this pipeline afresh, elsewhere, and compare the two.")
@shared.engine_options
def verify(build: str, rebuild: str | None, workers: int | None, scheduler: str | None, quiet: bool) -> int:
    """Check a build's files against its manifest, or against a fresh build."""
    from zeromean.api import saved_fit
    from zeromean.pipeline.reader import read_pipeline
    from zeromean.record.manifest import Manifest
    from zeromean.run import verifying
    from zeromean.system import storage

    with shared.engine(workers, scheduler, quiet) as runner:
        path = shared.build_folder(build)
        manifest = Manifest.read(path)
        if rebuild is None:
            problems = verifying.problems(path, manifest, runner)
        else:
            from zeromean.run.rebuilding import against_fresh

            pipeline = read_pipeline(rebuild)
            problems = against_fresh(path, manifest, pipeline, saved_fit(pipeline), runner)
        problems += verifying.strays(path, manifest)
    against = "a fresh build" if rebuild else "its manifest"
    if problems:
        say("\n".join([f"{storage.shown(path)} does not match {against}:", *(f"  {line}" for line in problems)]))
    elif not quiet:
        say(f"{storage.shown(path)} matches {against}: {len(manifest.outputs):,} files.")
    return int(bool(problems))


@click.command()
@click.argument("first", metavar="BUILD")
@click.argument("second", metavar="BUILD")
def diff(first: str, second: str) -> int:
    """Show what differs in the inputs, options, fitted values and outputs of two builds."""
    from zeromean.record.differences import differences

    lines = differences(shared.build_folder(first), shared.build_folder(second))
    say("\n".join(lines) or "The builds are the same.")
    return int(bool(lines))
