"""The options and the engine that several commands share."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

import click

from zeromean.cli.terminal import bar
from zeromean.core.errors import Mistakes, ZeromeanError

if TYPE_CHECKING:
    from zeromean.engines import Runner


def _settings_have_values(
    context: click.Context, option: click.Parameter, settings: tuple[str, ...]
) -> tuple[str, ...]:
    if any("=" not in setting for setting in settings):
        raise click.BadParameter("give KEY=VALUE, as in normalize.method=min-max")
    return settings


def engine_options(command: Callable[..., Any]) -> Callable[..., Any]:
    command = click.option("--quiet", "-q", is_flag=True, help="No progress bars and no summary.")(command)
    command = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler.")(command)
    return click.option(
        "--workers", type=click.IntRange(1), metavar="N", help="The most cores to use. By default all."
    )(command)


pipeline_argument = click.argument("pipeline", default="pipeline.yaml")
plugins_option = click.option("--plugins", metavar="FOLDER", help="The folder of the plug-in stages that you trust.")
settings_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_settings_have_values,
    help="Override an option, as in write.format=npz.",
)


def engine(
    workers: int | None = None, scheduler: str | None = None, quiet: bool = False
) -> "AbstractContextManager[Runner]":
    from zeromean.api import engine_for
    from zeromean.engines import silent

    return engine_for(workers, scheduler, silent if quiet else bar, owns_process=True)


@contextmanager
def without_yaml() -> Iterator[None]:
    """For commands with no YAML file: if an error names an option of `load`, adds how to give it."""
    try:
        yield
    except ZeromeanError as error:
        if not error.names_option:
            raise
        raise Mistakes([error], "Here an option is given as `--set load.OPTION=VALUE`.") from None


def build_folder(build: str) -> str:
    """The location of the build that an argument names, either by its folder or by the pipeline that writes it."""
    from zeromean.record.journal import locate_build

    if build.endswith((".yaml", ".yml")):
        from zeromean.api import build_path  # it imports the runner, which `diff` and `export` do not need

        build = build_path(build)
    return locate_build(build)
