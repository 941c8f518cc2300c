"""`zeromean report`: pictures of a build, from its folder alone."""

from zeromean.core.errors import ZeromeanError, extra
from zeromean.inspect.report.measurements import Measurements
from zeromean.system import storage


def write_report(build: str, out: str, tensorboard: str | None = None, plugins: str | None = None) -> list[str]:
    """Writes the page, and returns notes on what it cannot show. A plug-in runs only from the folder `plugins`."""
    if tensorboard:
        extra("tensorboard", "tensorboard", "--tensorboard")
    target = storage.resolve(".", out)
    kind = storage.at(target).kind(target)
    if kind == "folder" or (kind == "file" and not _is_report(target)):
        raise ZeromeanError(
            f"is a {kind}, and not a report that zeromean wrote.",
            "Name a new page, as in `--out new-report.html`.",
            place=out,
        )
    measured = Measurements(build, plugins)
    from zeromean.inspect.report.page import page  # only now, so that Matplotlib is not in memory beside a huge row

    storage.write(target, page(measured).encode(errors="backslashreplace"))
    if tensorboard:
        from zeromean.inspect.report.events import write_events

        write_events(measured, tensorboard)
    return [measured.no_before] if measured.no_before else []


def _is_report(location: str) -> bool:
    """Judges by the page's title. An empty file, as `mktemp` makes, may be overwritten too."""
    start = storage.read(location, 0, 8192)
    return not start or b": zeromean report</title>" in start
