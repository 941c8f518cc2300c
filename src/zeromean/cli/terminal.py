"""Results go to standard output; progress and errors go to standard error."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def say(text: str, error: bool = False) -> None:
    """Prints with control characters escaped, so that a name in the data cannot move the cursor or change colours."""
    stream = sys.stderr if error else sys.stdout
    plain = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    click.echo(plain.encode(encoding, "backslashreplace").decode(encoding), err=error)


@contextmanager
def bar(label: str, total: int) -> Iterator[Callable[[], object]]:
    """A progress bar for one pass. It shows only on a terminal."""
    if not sys.stderr.isatty() or total < 2:
        yield lambda: None
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # its thread would rule out forking
    with tqdm(desc=label.ljust(7), total=total, unit="task", leave=False) as shown:
        yield shown.update
