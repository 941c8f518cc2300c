"""Names the cells that do not have their column's type, with the options of `load` that would mend them."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeromean.core import arrow
from zeromean.core.batch import Cells, Flags
from zeromean.core.stage import several
from zeromean.readers.layouts import yaml_line
from zeromean.readers.tables.cells import Typed
from zeromean.readers.tables.evidence import TypeRequest
from zeromean.readers.tables.numbers import is_number
from zeromean.routing.load import Load

#: More different words than this among numbers are neither flags nor the marks of gaps.
_MOST_WORDS = 12
#: The text before and after a number. Signs, brackets and magnitudes such as 3K are a part of its value.
_AFFIXED = re.compile(r"-?([^-+(<>\d\s.,]*) *-?\d[\d.,]* *(?![kKMB]$)([^-+)\d\s.,]*)")


def faults_by_row(
    parsed: Mapping[str, Cells], typed: Mapping[str, Typed], requests: Mapping[str, TypeRequest], load: Load, most: int
) -> dict[int, tuple[str, str]]:
    """The fact and the remedy for the first bad cell of each row, for the `most` first rows of each column."""
    bad = {name: _texts(parsed[name], column.bad, most) for name, column in typed.items() if column.bad is not None}
    if not bad:
        return {}
    among_numbers = {name: set(cells.values()) for name, cells in bad.items() if requests[name].type != "boolean"}
    wider = {name: "number" if requests[name].type == "integer" else "text" for name in among_numbers}
    text_columns = [column.cells for column in typed.values() if column.cells.type == pa.string()]
    mendings = _mendings(among_numbers, text_columns, load)
    retyping = yaml_line("types", (load.types or {}) | wider)
    shared_remedy = f"Add it to `missing`, or set `{retyping}`."
    if mendings:
        shared_remedy = "\n  ".join([*mendings, f"Otherwise set `{retyping}`."])

    faults: dict[int, tuple[str, str]] = {}
    for name, cells in bad.items():
        holds, remedy = "integers" if requests[name].type == "integer" else "numbers", shared_remedy
        if requests[name].type == "boolean":
            holds, remedy = "true or false", "Mend it, or add it to `missing`."
        for row, cell in cells.items():
            if row not in faults:
                has_other_mark = holds == "numbers" and is_number(cell) and ("," in cell or "." in cell)
                hint = "Check `decimal` and `thousands`. " if has_other_mark else ""
                faults[row] = f"column {name!r} holds {holds}, but this cell is {cell[:80]!r}.", hint + remedy
    return faults


def _texts(cells: Cells, chosen: Flags, most: int) -> dict[int, str]:
    rows = np.flatnonzero(chosen)[:most]
    return dict(zip(rows.tolist(), map(str, cells.take(arrow.from_numpy(rows)).to_pylist()), strict=True))


def affixes_in(cells: Iterable[str]) -> list[str]:
    """What `strip` would have to remove from those of the cells that hold a number.

    >>> affixes_in(["$5", "2850 d", "44.6#", "3K", "(5)", "none"])
    ['#', '$', 'd']
    """
    matches = filter(None, map(_AFFIXED.fullmatch, cells))
    return sorted({affix for match in matches for affix in match.groups() if affix})


def _words_in(cells: Iterable[str]) -> set[str]:
    return {cell for cell in cells if not re.search(r"\d", cell)}


def can_be_mended(cells: set[str]) -> bool:
    """Whether each is one of a few words, or a number with one of a few affixes."""
    words = _words_in(cells)
    are_few = max(len(words), len(affixes_in(cells))) <= _MOST_WORDS
    return are_few and all(affixes_in([cell]) for cell in cells - words)


def _mendings(bad: dict[str, set[str]], text_columns: list[Cells], load: Load) -> list[str]:
    """The options that together mend all the cells, if any do. A file with several flags is then asked about once."""
    cells = set[str]().union(*bad.values())
    if not can_be_mended(cells):
        return []
    words, affixes = _words_in(cells), affixes_in(cells)
    remedies = []
    if words:
        missing = _missing({name: found & words for name, found in bad.items()}, text_columns, load)
        remedies.append(f"If these mark gaps, give load `{yaml_line('missing', missing)}`.")
    if affixes:
        strip = yaml_line("strip", [*load.affixes, *affixes])
        remedies.append(f"If these leave a number's value as it is, give load `{strip}`.")
    return remedies


def _missing(words: dict[str, set[str]], text_columns: list[Cells], load: Load) -> list[str] | dict[str, list[str]]:
    """The markers that `load` has, and these. They go by column if a text column has one of them as a value."""
    every = sorted(set[str]().union(*words.values()))
    is_text_too = any(arrow.flags(pc.is_in(cells, arrow.strings(every))).any() for cells in text_columns)
    if isinstance(load.missing, dict) or (is_text_too and not load.missing):
        names = [*load.missing, *(name for name in words if words[name])]
        return {name: [*load.markers(name), *sorted(words.get(name, ()))] for name in names}
    return [*several(load.missing), *every]
