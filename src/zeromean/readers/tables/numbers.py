"""What counts as a number in a cell, and as a missing one."""

import re
from itertools import product

#: In any letter case, and only in a column of numbers.
MARKERS = ("", "na", "n/a", "nan", "null", "?", "#n/a")
SPELLED_MARKERS = sorted(
    {"".join(letters) for marker in MARKERS for letters in product(*({c, c.upper()} for c in marker))}
)
#: Marks between thousands that no one uses for decimals.
NEUTRAL_MARKS = " '\u00a0\u202f\u2019"
SIGN = "[-+\u2212]?"
WHOLE = f"^{SIGN}[0-9]+$"


def pattern(decimal: str, thousands: str | None = None) -> str:
    """Numbers with this decimal mark, in a syntax that both Python and Arrow take."""
    marks = NEUTRAL_MARKS + ("," if decimal == "." else ".")
    marks = marks if thousands is None else NEUTRAL_MARKS if thousands in NEUTRAL_MARKS else thousands
    grouped = f"[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}})+"
    if "," in marks:
        grouped += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # as in India: 12,34,567
    digits = f"(?:(?:[0-9]+|{grouped})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return f"^{SIGN}(?:{digits}|(?i:inf|infinity))$"


_ANY = re.compile(f"{pattern('.')}|{pattern(',')}")


def is_number(cell: str) -> bool:
    return bool(_ANY.match(cell))


def value(cell: str, decimal: str) -> float:
    """The number under this decimal mark if it is one, and else under the other. Raises ValueError for text."""
    for mark in (decimal, ".", ","):
        if re.match(pattern(mark), cell):
            return float(re.sub(f"[^-+0-9a-zA-Z{mark}]", "", cell.replace("\u2212", "-")).replace(",", "."))
    raise ValueError(cell)


#: A number with a currency or a unit: $5, 12 kg, 3,5 %.
WITH_UNIT = f"^{SIGN}(?:[$€£¥₹] ?{SIGN}[0-9][0-9., ]*|[0-9][0-9.,]*(?: ?[%$€£¥₹]| [a-zA-Zµ°]{{1,3}}))$"
