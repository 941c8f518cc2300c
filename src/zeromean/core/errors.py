"""Errors that a user can act on. Each gives the place, the fact and the remedy."""

import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, Self

PLUGIN_PACKAGE = "zeromean_plugin_"


class ZeromeanError(Exception):
    """A fault in the pipeline, the data or the surroundings, and not in zeromean.

    Args:
        fact: What is wrong.
        remedy: What to do about it.
        place: The file, line or stage that it is about.
        cure: Options of `load` that fix it, if there is only one way to. `zeromean init` writes them.
        names_option: Whether the remedy is to give an option of `load`. A command with no YAML file then says how.

    >>> print(ZeromeanError("is empty.", "Remove it.", place="a.csv"))
    a.csv: is empty.
      Remove it.
    """

    def __init__(
        self,
        fact: str,
        remedy: str = "",
        *,
        place: str = "",
        cure: dict[str, Any] | None = None,
        names_option: bool = False,
    ) -> None:
        super().__init__(fact)
        self.names_option = names_option
        self.fact, self.remedy, self.place, self.cure = fact, remedy, place, cure

    def __str__(self) -> str:
        statement = f"{self.place}: {self.fact}" if self.place else self.fact
        return f"{statement}\n  {self.remedy}" if self.remedy else statement

    def __reduce__(self) -> tuple[Any, ...]:
        # An error from a worker is rebuilt from its fields, whatever arguments its class takes.
        return _bare_error, (type(self), self.args), vars(self)

    def cured_by(self, cure: dict[str, Any] | None) -> Self:
        self.cure = cure
        return self


def _bare_error(kind: type[ZeromeanError], args: tuple[Any, ...]) -> ZeromeanError:
    return kind.__new__(kind, *args)


class Mistakes(ZeromeanError):
    """Several errors, reported at once. Its own `remedy` is for all of them, and is printed last."""

    def __init__(self, errors: Iterable[ZeromeanError], remedy: str = "", *, names_option: bool = False) -> None:
        self.errors = list(errors)
        names_option = names_option or any(error.names_option for error in self.errors)
        super().__init__("there are several mistakes.", remedy, names_option=names_option)

    def __str__(self) -> str:
        listing = "\n".join(map(str, self.errors))
        return f"{listing}\n{self.remedy}" if self.remedy else listing


class OptionError(ZeromeanError):
    """An option of `load` does not fit the input. A reader does not know the option's line, so the runner adds it."""

    def __init__(self, fact: str, remedy: str = "", *, cure: dict[str, Any] | None = None) -> None:
        super().__init__(fact, remedy, place="load", cure=cure, names_option=True)


class BadInput(ZeromeanError):
    """One file or row cannot be used. `on-error: skip` may leave it out."""

    def __str__(self) -> str:
        """On one line, since it stands in lists of bad input."""
        return f"{self.place}: {self.fact} {self.remedy}".removeprefix(": ").strip()


class BadValues(ZeromeanError):
    """Raised by a value stage that cannot take some values. zeromean adds the column's name to the message.

    Args:
        channel: The index of the offending values along the last axis.
        fact: What is wrong, worded to follow the column's name.
        remedy: What to do about it.

    >>> from zeromean import BadValues
    >>> print(BadValues(0, "has negative values.", "Put `clip` first."))
    has negative values.
      Put `clip` first.
    """

    def __init__(self, channel: int, fact: str, remedy: str = "") -> None:
        super().__init__(fact, remedy)
        self.channel = channel


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few names, quoted, and a count of the rest."""
    names = list(names)
    shown = ", ".join(map(repr, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that a mistyped one resembles, in any letter case."""
    from difflib import get_close_matches

    by_plain_form = {name.casefold(): name for name in known}
    close = get_close_matches(word.casefold(), by_plain_form, 1, cutoff)
    return by_plain_form[close[0]] if close else None


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a mistyped one, or else lists them all."""
    names = list(dict.fromkeys(known))
    if close := nearest(word, names):
        return f"Did you mean {close!r}?"
    return f"Choose from {listed(names, 24)}." if names else "There are none."


def extra(module: str, name: str, purpose: str) -> ModuleType:
    """Imports an optional dependency, or says that `purpose` needs the extra `name` installed."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ZeromeanError(
            f"{purpose} needs the extra zeromean[{name}].", f"In zeromean's folder, run: pip install '.[{name}]'"
        ) from None


def in_plugin(error: BaseException) -> str | None:
    """One line for an error that arose in a project's own stage, or None if it did not."""
    import traceback

    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if str(frame.f_globals.get("__name__")).startswith(PLUGIN_PACKAGE):
            return f"{frame.f_code.co_filename}:{line}: {type(error).__name__}: {error}"
    return in_plugin(error.__cause__) if isinstance(error.__cause__, StopIteration) else None


@contextmanager
def plugin_faults() -> Iterator[None]:
    """Turns an exception in a plug-in stage into a ZeromeanError that gives its file and line."""
    try:
        yield
    except ZeromeanError:
        raise
    except (Exception, SystemExit) as error:
        if message := in_plugin(error):
            raise ZeromeanError(message) from error
        raise
