"""Works out how a folder is meant to be read.

The rule: each candidate reading gives options of `load`, and says which files it leaves out. If exactly one leaves out
nothing, it is taken. Otherwise we stop, and print every reading with its YAML. A pattern with fields is the user's own
reading, and is never questioned.

`kinds`, `splits` and `classes` have one candidate each, which needs no options. `masks`, `boxes` and `tables` propose
options for what lies beside the pictures, and `open_source` applies them for `build`, `stats` and `init` alike.
`unread` asks about the annotations and splits that are left, `figures` about a README's pictures among the data, and
`versions` about tables that may hold the same rows.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from zeromean.core.errors import ZeromeanError, listed
from zeromean.system import storage

Options = dict[str, Any]


class Reading(NamedTuple):
    """One way to read the input: what it gives, the options of `load` for it, and the files that it leaves out."""

    gives: str
    options: Options
    left_out: Sequence[str] = ()


def choose(place: str, fact: str, candidates: Sequence[Reading], fallbacks: Iterable[Reading] = ()) -> Reading:
    """Applies the rule. Nothing in the input speaks for the `fallbacks`, so they are printed but never taken."""
    complete = [reading for reading in candidates if not reading.left_out]
    if complete and all(reading.options == complete[0].options for reading in complete):
        return complete[0]
    raise question(place, fact, [*sorted(candidates, key=lambda reading: len(reading.left_out)), *fallbacks])


def question(place: str, fact: str, readings: Iterable[Reading]) -> ZeromeanError:
    """The error that leaves the choice to the user.

    >>> print(question("in", "holds two.", [Reading("one", {"path": {"train": "in/{label}/*"}}, ["b.png"])]))
    in: holds two.
      For one, without 'b.png', give `load`:
        path: {train: 'in/{label}/*'}
    """
    return ZeromeanError(fact, remedy_of(readings), place=storage.redacted(place), names_option=True)


def remedy_of(readings: Iterable[Reading]) -> str:
    """What each reading gives, with its lines of YAML."""
    lines, printed = [], []
    for gives, options, left_out in readings:
        if options not in printed:
            printed.append(options)
            without = f", without {listed(left_out, 1)}" if left_out else ""
            lines.append(f"For {gives}{without}, give `load`:")
            lines += [f"  {yaml_line(option, value)}" for option, value in options.items()]
    return storage.redacted("\n  ".join(lines))


def skipping(count: int, rows: int) -> Options:
    """The options that let so many of the rows be bad."""
    return {"on-error": "skip", "max-skipped": math.ceil(100 * count / rows) / 100} if count else {}


def yaml_line(option: str, value: object) -> str:
    import yaml

    mapping = yaml.safe_dump({option: value}, default_flow_style=True, sort_keys=False, allow_unicode=True, width=1e9)
    return mapping.strip().removeprefix("{").removesuffix("}")
