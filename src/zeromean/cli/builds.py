"""The commands that make builds and check them."""

from dataclasses import replace

import click

from zeromean.cli import shared
from zeromean.cli.terminal import say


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
    from zeromean.cli.summary import applied
    from zeromean.pipeline.settings import overridden
    from zeromean.record.params import ParamsFile
    from zeromean.record.restore import restore
    from zeromean.run import apply as applying

    with shared.engine(workers, scheduler, quiet) as runner:
        location = shared.build_folder(build)
        params = ParamsFile.read(location)
        pipeline, _ = restore(params, ParamsFile.location(location), plugins)
        pipeline = applying.for_new_data(pipeline, source, out)
        first, *fitted, last = pipeline.entries
        load, write = overridden([first.stage, last.stage], settings)
        pipeline = replace(pipeline, entries=(first._replace(stage=load), *fitted, last._replace(stage=write)))
        with shared.without_yaml():
            result = applying.apply(params, pipeline, runner)
    if not quiet:
        say(applied(result, result.rates))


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
