"""`zeromean report`: pictures of a build, from its folder alone."""

from zeromean.core.errors import ZeromeanError, extra
from zeromean.inspect.report.measuring import Measured
from zeromean.system import storage


def write_report(build: str, out: str, tensorboard: str | None = None, plugins: str | None = None) -> list[str]:
    """Returns notes on what the page cannot show. A plug-in stage runs only from the folder `plugins`."""
    if tensorboard:
        extra("tensorboard", "tensorboard", "--tensorboard")
    target = storage.resolve(".", out)
    kind = storage.at(target).kind(target)
    if kind == "folder" or (kind == "file" and not _is_report(target)):
        raise ZeromeanError(
            f"is a {kind}, and no page that zeromean wrote.",
            "Name a new page, as in `--out new-report.html`.",
            place=out,
        )
    measured = Measured(build, plugins)
    from zeromean.inspect.report.page import page  # only now, so that Matplotlib is not in memory beside a huge row

    storage.write(target, page(measured).encode(errors="backslashreplace"))
    if tensorboard:
        from zeromean.inspect.report.events import write_events

        write_events(measured, tensorboard)
    return [measured.no_before] if measured.no_before else []


def _is_report(location: str) -> bool:
    """By the title, which every release has written. An empty file, as `mktemp` makes, has nothing to lose."""
    start = storage.read(location, 0, 8192)
    return not start or b": zeromean report</title>" in start
