"""The commands that use a build's fit: `apply`, `drift` and `export`."""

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
@click.argument("build")
@click.argument("source", metavar="INPUT")
@click.option("--out", required=True, metavar="FOLDER", help="The folder for the transformed rows.")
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
    """Transform the new data in INPUT with the fit of BUILD. Nothing is learned."""
    from zeromean.cli.comparison import apply_summary
    from zeromean.run import apply as applying

    with shared.engine(workers, scheduler, quiet) as runner:
        params, pipeline = _for_new_data(shared.build_folder(build), source, out, plugins, settings)
        with shared.without_yaml():
            result = applying.apply(params, pipeline, runner)
    if not quiet:
        say(apply_summary(result))


def _for_new_data(
    location: str, source: str, out: str, plugins: str | None, settings: tuple[str, ...]
) -> "tuple[ParamsFile, Pipeline]":
    """The saved fit, and its pipeline with a `load` of `source` and a `write` to `out`."""
    from zeromean.pipeline.settings import overridden
    from zeromean.record.params import ParamsFile
    from zeromean.record.restore import restore
    from zeromean.run.apply import for_new_data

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
@_threshold("--max-missing", 0.05, "Limit on the change in the share of missing values.")
@_threshold("--max-unseen", 0.05, "Limit on the share of unseen categories, or of numbers outside train's range.")
@_threshold("--max-shift", 0.25, "Limit on the change of the mean in train's stds, or of a category's share.")
@_threshold("--max-spread", 1.5, "Limit on the factor by which the std grows or shrinks.", least=1)
@_threshold("--false-alarms", 0.01, "How often data with no drift may fail. With 1, the limits alone decide.", most=1)
@click.option("--except", "ignored", multiple=True, metavar="COLUMN", help="A name or glob to leave out.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@shared.plugins_option
@shared.settings_option
@shared.engine_options
def drift(
    build: str,
    source: str,
    ignored: tuple[str, ...],
    as_json: bool,
    plugins: str | None,
    settings: tuple[str, ...],
    workers: int | None,
    scheduler: str | None,
    quiet: bool,
    **thresholds: float,
) -> int:
    """Compare new data with train. The status is 1 if a column is past a threshold, and chance cannot explain it."""
    from zeromean.cli.comparison import drift_summary
    from zeromean.inspect import drift as drifting
    from zeromean.record import files

    limits = drifting.Thresholds(**thresholds)
    with shared.engine(workers, scheduler, quiet) as runner:
        location = shared.build_folder(build)
        params, pipeline = _for_new_data(location, source, "", plugins, settings)
        with shared.without_yaml():
            result = drifting.drift(location, params, pipeline, runner, limits, ignored)
    if as_json:
        say(files.encoded(result).decode().rstrip())
    elif not (quiet and result.passed):
        say(drift_summary(result))
    return int(not result.passed)


@click.command()
@click.argument("build")
@click.option(
    "--to", "target", required=True, type=click.Choice(["torchvision", "huggingface", "onnx"]), help="The runtime."
)
@click.option("--out", required=True, metavar="PATH", help="A file, or the folder to put it in.")
@shared.plugins_option
def export(build: str, target: str, out: str, plugins: str | None) -> None:
    """Write a build's transform for another runtime, and say how the two differ."""
    from zeromean.export.targets import save
    from zeromean.serve.transform import Transform
    from zeromean.system import storage

    location, notes = save(Transform.load(shared.build_folder(build), plugins), target, out)
    say("\n".join([f"Wrote {storage.shown(location)}", *(f"  {note}" for note in notes)]))
