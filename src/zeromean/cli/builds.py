"""The commands that make builds and check them: `build`, `verify` and `diff`."""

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
@click.option("--rebuild", metavar="PIPELINE", help="Build this pipeline afresh, elsewhere, and compare the two.")
@shared.engine_options
def verify(build: str, rebuild: str | None, workers: int | None, scheduler: str | None, quiet: bool) -> int:
    """Check a build's files against its manifest, or against a fresh build."""
    from zeromean.api import saved_fit
    from zeromean.pipeline.reader import read_pipeline
    from zeromean.record.manifest import Manifest
    from zeromean.run import integrity
    from zeromean.system import storage

    with shared.engine(workers, scheduler, quiet) as runner:
        path = shared.build_folder(build)
        manifest = Manifest.read(path)
        if rebuild is None:
            problems = integrity.problems(path, manifest, runner)
        else:
            from zeromean.run.rebuild import against_fresh

            pipeline = read_pipeline(rebuild)
            problems = against_fresh(path, manifest, pipeline, saved_fit(pipeline), runner)
        problems += integrity.strays(path, manifest)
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
