"""The commands that look at data, pipelines and builds."""

import json
import os
from typing import TYPE_CHECKING, cast

import click

from zeromean.cli import shared
from zeromean.cli.terminal import say
from zeromean.core.errors import ZeromeanError, suggestion

if TYPE_CHECKING:
    from zeromean.routing.load import Load

_PIPELINE = "pipeline.yaml"


def _load(path: str, settings: tuple[str, ...]) -> "Load":
    from zeromean.pipeline.settings import overridden
    from zeromean.routing.load import Load

    return cast(Load, overridden([Load(path=path)], settings)[0])


@click.command()
@click.argument("path")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as fit-stats records them.")
@shared.settings_option
@shared.engine_options
def stats(
    path: str, as_json: bool, settings: tuple[str, ...], workers: int | None, scheduler: str | None, quiet: bool
) -> None:
    """Print the mean and std of images or tables, with no pipeline."""
    from zeromean.inspect.stats import measure

    load = _load(path, settings)
    with shared.engine(workers, scheduler, quiet) as runner, shared.without_yaml():
        result = measure(load, runner)
    if as_json and not quiet:
        say("\n".join(result.notes), error=True)
    say(json.dumps(result.fitted, indent=1) if as_json else result.text())


@click.command()
@click.argument("path", required=False)
@click.option("--like", metavar="CONFIG", help="Prepare images as a Hugging Face preprocessor_config.json says.")
@click.option("--makefile", "with_makefile", is_flag=True, help="Also write a Makefile. With no PATH, only that.")
@shared.settings_option
@shared.engine_options
def init(
    path: str | None,
    like: str | None,
    with_makefile: bool,
    settings: tuple[str, ...],
    workers: int | None,
    scheduler: str | None,
    quiet: bool,
) -> None:
    """Look at the data in PATH, and write a commented pipeline.yaml here."""
    from zeromean.inspect.init import draft_for, makefile
    from zeromean.inspect.init.like import read_like

    if path is None and (like or settings or not with_makefile):
        raise click.UsageError("Missing argument 'PATH'.")
    texts = {}
    if with_makefile:
        _refuse_existing(*makefile.NAMES)
        texts["Makefile"] = makefile.TEXT
    if path is not None:
        _refuse_existing(_PIPELINE)
        load = _load(path, settings)
        with shared.engine(workers, scheduler, quiet) as runner, shared.without_yaml():
            texts[_PIPELINE] = draft_for(load, runner, read_like(like) if like else None).yaml()
    for name, text in texts.items():
        with open(name, "x", encoding="utf-8") as file:
            file.write(text)
    if not quiet and path is not None:
        say(f"{texts[_PIPELINE]}\nWrote {_PIPELINE}. Read it, and then run `zeromean build`.")
    if not quiet and with_makefile:
        say("Wrote Makefile, with the targets build, check, verify and report.")


def _refuse_existing(*names: str) -> None:
    for name in names:
        if os.path.lexists(name):
            remedy = "Move it, or work in another folder."
            raise ZeromeanError("exists already, and is left as it is.", remedy, place=name)


@click.command()
@shared.pipeline_argument
@shared.settings_option
def check(pipeline: str, settings: tuple[str, ...]) -> None:
    """Find a pipeline's mistakes, and show its formulas, passes and disk cost."""
    from zeromean.inspect import check as checking
    from zeromean.pipeline.reader import read_pipeline

    with shared.engine() as runner:
        text = checking.check(read_pipeline(pipeline, settings), runner)
    say(text)


@click.command()
@click.argument("build")
@click.option("--out", default="report.html", show_default=True, metavar="FILE.html", help="Where the page goes.")
@click.option("--tensorboard", metavar="FOLDER", help="Also write the samples and histograms as TensorBoard events.")
@shared.plugins_option
def report(build: str, out: str, tensorboard: str | None, plugins: str | None) -> None:
    """Write one HTML page with pictures of a build, before and after."""
    from zeromean.inspect.report import write_report

    with shared.engine():
        notes = write_report(shared.build_folder(build), out, tensorboard, plugins)
    say("\n".join([f"Wrote {out}" + (f" and the events in {tensorboard}" if tensorboard else ""), *notes]))


@click.command()
@click.argument("names", nargs=-1, metavar="[STAGE]...")
@click.option("--schema", is_flag=True, help="Print the JSON Schema of pipeline.yaml, for editors.")
@click.option("--markdown", is_flag=True, help="Print the reference page.")
def stages(names: tuple[str, ...], schema: bool, markdown: bool) -> None:
    """List every stage with its options."""
    from zeromean.inspect import reference
    from zeromean.inspect.schema import json_schema
    from zeromean.pipeline.names import STAGES

    if unknown := [name for name in names if name not in STAGES]:
        raise click.UsageError(f"unknown stage {unknown[0]!r}. {suggestion(unknown[0], STAGES)}")
    if schema:
        say(json.dumps(json_schema(), indent=1))
    else:
        say(reference.as_markdown() if markdown else reference.as_text(names))
