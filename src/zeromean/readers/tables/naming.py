"""Which columns a build has, and what each file calls them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from zeromean.core.errors import Mistakes, OptionError, ZeromeanError, listed, suggestion
from zeromean.core.source import Context
from zeromean.core.stage import several
from zeromean.readers.layouts import Reading, remedy_of
from zeromean.routing.load import Load

UNNAMED = "unnamed-"
DROPS_ALL = "`drop` removes every column. Keep some."


def kept(names: Iterable[str], load: Load) -> list[str]:
    """An entry of `drop` that is a column's very name, such as `paid?`, is not a pattern."""
    names, drop = list(names), several(load.drop)
    patterns = set(drop).difference(names)
    return [name for name in names if name not in drop and not any(fnmatchcase(name, glob) for glob in patterns)]


def matches_any(entry: str, names: Iterable[str]) -> bool:
    """Whether an entry of `drop` is one of the names, or a pattern for one."""
    return any(name == entry or fnmatchcase(name, entry) for name in names)


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def known_header(load: Load, context: Context) -> frozenset[str]:
    """The cells by which the header of new data is known, in lower case: those of the data that was fitted."""
    cells = context.found.get("header", ()) if load.names else context.expected or ()
    return frozenset(cell.casefold() for cell in cells)


def check_options(load: Load, names: Sequence[str], has_header: bool) -> None:
    """Without a header, `names` has only the columns that were kept, so `drop` cannot be checked."""
    named: dict[str, Iterable[str]] = {
        "id": several(load.id),
        "target": load.targets,
        "types": load.types or (),
        "missing": load.missing if isinstance(load.missing, dict) else (),
        "drop": several(load.drop) if has_header else (),
    }
    known, remaining, mistakes = set(names), kept(names, load), []
    for option, wanted in named.items():
        for name in wanted:
            if option in ("id", "target") and name not in kept([*names, name], load):
                mistakes.append(OptionError(f"{name!r} is the `{option}`, but `drop` removes it.", "Keep it."))
            elif name not in known and not (option == "drop" and matches_any(name, names)):
                mistakes.append(
                    OptionError(f"`{option}` names {name!r}, which is not a column.", suggestion(name, names))
                )
    if names and not remaining:
        mistakes.append(OptionError(DROPS_ALL))
    if mistakes:
        raise Mistakes(mistakes)


class Matcher:
    """The build's columns are those of the saved fit, or else those of the first file.

    `apart` are the readings to offer if the files' columns differ.
    """

    def __init__(
        self, load: Load, context: Context, first_names: Sequence[str], first_file: str, apart: Sequence[Reading] = ()
    ) -> None:
        self._load, self._context, self._first_file, self._apart = load, context, first_file, apart
        self.columns = list(context.expected or kept(first_names, load))
        if first_names and not self.columns:
            raise OptionError(DROPS_ALL)
        self._by_lower_case = {name.casefold(): name for name in self.columns}
        #: The columns that a saved fit does not know.
        self.left_out: dict[str, None] = {}

    def match(self, header: Sequence[str], file: str, split: str) -> dict[str, str | None]:
        """Each of a file's columns with its name in the build, in any letter case, or None if it is left out."""
        if not header:  # JSON Lines, whose pieces match the keys that they find
            return {**self._by_lower_case, **{name: name for name in self.columns}}
        wanted = kept(header, self._load)
        names: dict[str, str | None] = dict.fromkeys(header)
        if not self.columns:
            return names | {name: name for name in wanted}
        unmatched = set(self.columns) - set(header)
        names |= {name: name for name in set(header) & set(self.columns)}
        extra = []
        for key in wanted:
            if names[key] is None and (name := self._by_lower_case.get(key.casefold())) in unmatched:
                names[key] = name
                unmatched.remove(name)
            elif names[key] is None:
                extra.append(key)
        self._check(unmatched, extra, file, split)
        self.left_out |= dict.fromkeys(extra)
        return names

    def _check(self, absent: set[str], extra: list[str], file: str, split: str) -> None:
        context = self._context
        if split != "train" or context.one_split:
            absent = absent - set(self._load.targets)
        if context.one_split and context.expected:
            absent = absent & context.required
        if needed := [name for name in self.columns if name in absent and not name.startswith(UNNAMED)]:
            remedy = "Add it." if context.expected else "Add it, or `drop` it in load."
            remedy = f"It has {listed(extra)}: rename, or add what is missing." if extra else remedy
            cure = None
            if split != "train" and not (extra or context.expected or self._load.target):
                cure = {"target": needed[0] if len(needed) == 1 else needed}
                remedy = f"If that is what to predict, set `target: {needed}`. Otherwise add it, or `drop` it in load."
            fact = f"has no column {listed(needed)}."
            raise ZeromeanError(fact, self._or_apart(remedy), place=file, cure=cure, names_option=not context.expected)
        if extra and context.expected is None:
            fact = f"has {listed(extra)}, unlike {self._first_file}."
            raise ZeromeanError(
                fact, self._or_apart("Leave that out with `drop` in load."), place=file, names_option=True
            )

    def _or_apart(self, remedy: str) -> str:
        if not self._apart:
            return remedy
        return f"The files may be different tables.\n  {remedy_of(self._apart)}\n  Or they are parts of one. {remedy}"


def free_name(name: str, taken: Sequence[str]) -> str:
    """A column that comes along is named `NAME_2` if its name is taken."""
    return free_name(f"{name}_2", taken) if name in taken else name


def told_apart(names: Sequence[str]) -> list[str]:
    """
    >>> told_apart(["x", "x", "x_2", "x"])
    ['x', 'x_3', 'x_2', 'x_4']
    """
    taken, numbers, result = set(names), Counter[str](), []
    for name in names:
        numbers[name] += 1
        while numbers[name] > 1 and f"{name}_{numbers[name]}" in taken:
            numbers[name] += 1
        result.append(name if numbers[name] == 1 else f"{name}_{numbers[name]}")
    return result
