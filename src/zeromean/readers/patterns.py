"""Patterns with `{fields}`, as in `leftImg8bit/{split}/{city}/{frame}.png`. `{000..009}` is a range, and no field."""

import re

from zeromean.routing.load import FIELD

#: The text of a `{label}`, which other patterns take in place of its class number.
AS_TYPED = "\x1flabel"


def fields_in(pattern: str) -> list[str]:
    """
    >>> fields_in("{split}/{city}/{city}_{000..009}.png")
    ['split', 'city']
    """
    return list(dict.fromkeys(FIELD.findall(pattern)))


def as_glob(pattern: str) -> str:
    return re.sub(rf"(?:{FIELD.pattern})+", "*", pattern)


class FieldMatcher:
    """Reads the fields out of names. A field lies within one folder level, and takes as little as it can.

    >>> FieldMatcher("{label}.{number}.png").fields_of("cat.1.5.png")
    ('cat', '1.5')
    """

    def __init__(self, pattern: str) -> None:
        self.fields = fields_in(pattern)
        #: The levels of the path that have a field.
        self.field_levels = [
            level for level, part in enumerate(pattern.partition("**")[0].split("/")) if FIELD.search(part)
        ]
        expression, seen = "", set()
        for number, part in enumerate(FIELD.split(pattern)):
            if number % 2 == 0:
                expression += _fixed(part)
                continue
            group = f"field{self.fields.index(part)}"
            expression += f"(?P={group})" if part in seen else f"(?P<{group}>[^/]+?)"
            seen.add(part)
        # Like a glob, a pattern that ends at a folder takes all that lies in it.
        self._expression = re.compile(f"{expression}(?:/.*)?", re.S)

    def matches(self, name: str) -> bool:
        return self.fields_of(name) is not None

    def fields_of(self, name: str) -> tuple[str, ...] | None:
        found = self._expression.fullmatch(name)
        return found.groups() if found else None


def _fixed(text: str) -> str:
    """The glob has checked the wildcards already, so here they need only stay within their folder level."""
    parts = re.split(r"(\*\*/|\*|\?|\{\d+\.\.\d+\}|\[[^]/]+\])", text)
    return "".join(_wildcard(part) if number % 2 else re.escape(part) for number, part in enumerate(parts))


def _wildcard(part: str) -> str:
    if part.startswith("["):  # one of these letters, or a part of a real folder's name
        return f"(?:{re.escape(part)}|[^/])"
    return {"**/": "(?:[^/]+/)*", "*": "[^/]*", "?": "[^/]"}.get(part, r"\d+")
