"""The rule for all layouts: a reading is taken only if it accounts for all of the input and no other reading does.

Where two remain, the error says what each would give, with its options of `load`. A pattern with fields is the user's
own word, and is never questioned. `choosing.py` applies the rule to kinds of data, `splits.py` to splits,
`layout.py` to classes, `images/partners.py` to masks and pairs, and `images/metadata.py` to tables among pictures.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from zeromean.core.errors import ZeromeanError
from zeromean.system import storage


class Reading(NamedTuple):
    """One way to read the input."""

    gives: str
    #: The options of `load` that say so.
    options: dict[str, Any]


def question(place: str, fact: str, readings: Iterable[Reading]) -> ZeromeanError:
    """It has no `cure`, since the choice is the user's.

    >>> print(question("in", "holds two.", [Reading("one", {"path": {"train": "in/{label}/*"}})]))
    in: holds two.
      For one, give `load`:
        path: {train: 'in/{label}/*'}
    """
    lines = []
    for gives, options in readings:
        lines.append(f"For {gives}, give `load`:")
        lines += [f"  {_yaml_line(option, value)}" for option, value in options.items()]
    return ZeromeanError(fact, storage.redacted("\n  ".join(lines)), place=storage.redacted(place))


def _yaml_line(option: str, value: object) -> str:
    import yaml

    mapping = yaml.safe_dump({option: value}, default_flow_style=True, sort_keys=False, allow_unicode=True, width=1e9)
    return mapping.strip().removeprefix("{").removesuffix("}")
