"""The `zeromean` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import gc
import os
import signal
import sys
import warnings
from contextlib import suppress
from typing import Any, NoReturn

import click

from zeromean.cli import builds, inspection, serving
from zeromean.cli.terminal import say
from zeromean.core.errors import ZeromeanError
from zeromean.core.version import __version__
from zeromean.system import signals


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="zeromean")
def commands() -> None:
    """Turn raw images and tables into normalized, reproducible training data."""


for _command in (
    *(builds.build, builds.verify, builds.diff),
    *(serving.apply, serving.drift, serving.export),
    *(inspection.stats, inspection.init, inspection.check, inspection.report, inspection.stages),
):
    commands.add_command(_command)


def _interrupt(number: int, frame: Any) -> NoReturn:
    for stop in signals.STOPS:
        signal.signal(stop, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
    sys.unraisablehook = _after_interrupt
    raise KeyboardInterrupt


def _after_interrupt(unraisable: Any) -> None:
    """Gets the errors in finalizers. Those of half-closed files are dropped, and a Ctrl-C is raised again."""
    if unraisable.exc_type is KeyboardInterrupt:
        signals.call_soon(_interrupt)


def _stopped() -> int:
    say("Stopped. The last finished build is as it was.", error=True)
    return 130


def run(arguments: list[str]) -> int:
    """Runs one command, and returns its exit status."""
    try:
        return int(commands.main(arguments, "zeromean", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt) as error:
        if isinstance(error.__cause__, EOFError):  # click takes any EOFError for Ctrl-D, but nothing here prompts
            raise error.__cause__ from None
        return _stopped()
    except ZeromeanError as error:
        say(str(error), error=True)
    except OSError as error:
        say(f"{error.filename or 'zeromean'}: {error.strerror or error}.", error=True)
    except Exception:
        if sys.unraisablehook is _after_interrupt:  # a library that is interrupted may raise an error of its own
            return _stopped()
        raise
    return 1


def main() -> NoReturn:
    from zeromean.system import platform, quiet

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here uses its threads, and they are slow to start
    platform.keep_freed_memory()
    quiet.silence_codecs()
    gc.set_threshold(100_000)
    warnings.showwarning = lambda message, *where, **more: say(f"warning: {message}", error=True)
    for stop in signals.STOPS:
        signal.signal(stop, _interrupt)
    status = run(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    gc.freeze()  # collecting at exit would only free what the system is about to
    sys.exit(status)
