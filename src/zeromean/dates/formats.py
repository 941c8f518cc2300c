"""Formats, in strftime's notation, and the shapes of text that they match.

A text's shape is the text with every digit as 0. A million dates have a handful of shapes, so a regular expression
runs once for each shape, and says where the fields lie in all the texts that have it.
"""

import re
from functools import lru_cache
from typing import TypeAlias

#: Where each directive's field lies in a shape, in bytes.
Layout: TypeAlias = dict[str, slice]

#: The earliest year that two digits stand for, as in POSIX: 69 is 1969, and 68 is 2068.
FIRST_YEAR = 1969
MONTHS = (b"jan", b"feb", b"mar", b"apr", b"may", b"jun", b"jul", b"aug", b"sep", b"oct", b"nov", b"dec")
_MONTH_NAME = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?"
)
_WEEKDAY_NAME = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?"
_ZONE = "z|utc|gmt|(?:utc|gmt)?[-+]00(?::?00)?"
_DIRECTIVES = {
    "Y": "(?P<Y>0000)",
    "y": "(?P<y>00)",
    "m": "(?P<m>00?)",
    "b": rf"(?P<b>{_MONTH_NAME})\.?",
    "d": "(?P<d>00?)(?:st|nd|rd|th)?",
    "j": "(?P<j>0{1,3})",
    "a": _WEEKDAY_NAME,
    "H": "(?P<H>00?)",
    "M": "(?P<M>00)",
    "S": "(?P<S>00)",
    "f": "(?P<f>0{1,6})0*",
    "p": r"(?P<p>[ap])\.?m\.?",
    "z": f"(?P<z>{_ZONE})",
    "s": r"(?P<s>0{1,11})(?:\.(?P<f>0{1,6})0*)?",
    "%": "%",
}
_SYNONYMS = {"B": "b", "A": "a", "I": "H", "Z": "z", "e": "d"}
_SPACE = "(?: |\u00a0|\u202f)"
#: Any usual time of day: 14:05, 2:05 PM, 2pm, 14:05:09.123+02:00, T140509Z.
_CLOCK = (
    f"(?:(?:[t_:]|,?{_SPACE}+(?:at )?)(?P<H>00?)(?=[:0]|{_SPACE}?[ap])"
    "(?::?(?P<M>00)(?::?(?P<S>00)(?:[.,](?P<f>0{1,6})0*)?)?)?"
    f"(?:{_SPACE}?{_DIRECTIVES['p']})?(?: ?{_DIRECTIVES['z']})?)?"
)

#: The unambiguous formats, which are read without being named.
PLAIN = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y-%m", "%Y/%m", "%Y-%b-%d", "%Y年%m月%d日"),
    *("%d %b %Y", "%d. %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%d%b%Y", "%b %d %Y", "%b-%d-%Y", "%b %Y", "%b-%Y"),
    "%b %d %H:%M:%S %z %Y",
    "%b %d %H:%M:%S %Y",
)
#: All that inference tries: `PLAIN`, those whose order of day and month is ambiguous, and those with two-digit years.
KNOWN = (
    *PLAIN,
    *(separator.join(order) for separator in "/-." for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *(
        separator.join(order)
        for separator in "/-."
        for order in (("%d", "%m", "%y"), ("%m", "%d", "%y"), ("%y", "%m", "%d"))
    ),
    *("%d-%b-%y", "%d %b %y", "%b %d %y"),
)


def check_format(format: str) -> None:
    """Raises ValueError if the format is not valid."""
    _pattern(format)


@lru_cache(256)
def _pattern(format: str) -> re.Pattern[bytes]:
    """The regular expression for the shapes that a format matches.

    Any date may start with a weekday's name. If the format has no time of day, any usual one may follow the date.
    """
    tokens = re.findall(r"%-?.?|,? +|.", format, re.DOTALL)
    directives = [_directive(token) for token in tokens if token.startswith("%")]
    fields = [directive for directive in directives if directive != "%"]
    if len(set(fields)) < len(fields) or ("s" in fields and len(fields) > 1):
        raise ValueError(f"the format {format!r} gives a field twice. Remove one.")
    if not {"Y", "y", "s"} & set(fields):
        raise ValueError(f"the format {format!r} has no year. Write it as strftime does, such as '%d/%m/%Y'.")
    if "M" in fields and "H" not in fields:
        raise ValueError(f"the format {format!r} has minutes but no hour. The month is %m.")

    pieces = [f"(?:{_WEEKDAY_NAME},? +)?"]
    for token in tokens:
        if token.startswith("%"):
            piece = _DIRECTIVES[_directive(token)]
            # Between fields that touch, only a fixed width tells where one ends.
            touches = re.search(f"%[YymdHMS]{re.escape(token)}|{re.escape(token)}%[YymdHMS]", format)
            pieces.append(piece.replace("00?", "00") if touches and "b" not in fields else piece)
        else:
            pieces.append(f",?{_SPACE}+" if token.endswith(" ") else re.escape(re.sub("[0-9]", "0", token)))
    if not {"H", "S", "f", "p", "z", "s"} & set(fields):
        pieces.append(_CLOCK)
    return re.compile(rf"\s*{''.join(pieces)}\s*".encode(), re.IGNORECASE)


def _directive(token: str) -> str:
    letter = token[1:].removeprefix("-")
    letter = _SYNONYMS.get(letter, letter)
    if letter not in _DIRECTIVES:
        known = " ".join(f"%{name}" for name in sorted([*_DIRECTIVES, *_SYNONYMS], key=str.lower))
        raise ValueError(f"a format cannot hold {token!r}. Choose from {known}.")
    return letter


@lru_cache(4096)
def layout(format: str, shape: bytes) -> Layout | None:
    """Where the format's fields lie in the shape, or None if it does not match.

    >>> layout("%d/%m/%Y", b"0/00/0000")
    {'d': slice(0, 1, None), 'm': slice(2, 4, None), 'Y': slice(5, 9, None)}
    """
    # Compiling a pattern takes a millisecond, and most formats are ruled out by what the shape lacks.
    lacks_separator = any(mark in format and mark.encode() not in shape for mark in "/.年")
    lacks_month = "%b" in re.findall("%.", format) and not any(month in shape.lower() for month in MONTHS)
    if lacks_separator or lacks_month:
        return None
    match = _pattern(format).fullmatch(shape)
    if match is None:
        return None
    return {name: slice(*match.span(name)) for name, text in match.groupdict().items() if text}
