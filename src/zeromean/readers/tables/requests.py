"""How outside values are brought to the schema of a saved fit. `build`, `apply` and `Transform` all ask here."""

import re
from collections.abc import Collection, Mapping, Sequence

import pyarrow.compute as pc

from zeromean.core import arrow
from zeromean.core.batch import Cells
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Column, Schema
from zeromean.readers.tables.cells import Typer
from zeromean.readers.tables.evidence import TypeRequest

_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
#: The default `na_values` of `pandas.read_csv`, besides the empty cell.
_MISSING_TO_PANDAS = frozenset(
    "NA N/A n/a #NA #N/A <NA> None NULL null NaN nan -NaN -nan 1.#IND -1.#IND 1.#QNAN -1.#QNAN".split()  # noqa: SIM905
) | {"#N/A N/A"}


def requests_for(
    expected: Schema, required: Collection[str], categories: Mapping[str, Sequence[str]]
) -> dict[str, TypeRequest]:
    """Text stays text, and the numbers that a stage reads must be finite numbers. `Typer` carries the requests out."""
    requests = {}
    for name, column in expected.items():
        if column.kind == "text":
            numeric = tuple(filter(_PLAIN_NUMBER.fullmatch, categories.get(name, ())))
            requests[name] = TypeRequest("text", binding=True, categories=numeric)
        elif column.kind == "number" and name in required and not column.shape:
            requests[name] = TypeRequest("number", binding=True, finite=True)
        elif column.dtype == "bool" and name in required and not column.shape:
            requests[name] = TypeRequest("boolean", binding=True)
    return requests


def with_lost_category(name: str, cells: Cells, column: Column, categories: Sequence[str], had_gaps: bool) -> Cells:
    """A column from pandas, for a fit on a text file. `read_csv` takes a category such as NA for a missing value."""
    lost = sorted(_MISSING_TO_PANDAS.intersection(categories))
    if not lost or not cells.null_count or column.kind != "text":
        return cells
    texts = arrow.text(cells)
    if arrow.flags(pc.is_in(texts, arrow.strings(lost))).any():  # so this frame was read with its categories whole
        return cells
    if len(lost) > 1 or had_gaps:
        meanings = " or ".join([*map(repr, lost), *["an empty cell"] * had_gaps])
        raise ZeromeanError(
            f"column {name!r} has NaN, which pandas makes of {meanings}. The fit tells these apart.",
            "Read the file with `pd.read_csv(path, keep_default_na=False)`.",
        )
    return _respelled(cells, categories).fill_null(arrow.strings(lost)[0])


def _respelled(cells: Cells, categories: Sequence[str]) -> Cells:
    """Without their NA, pandas may have read the other categories as numbers."""
    request = TypeRequest("text", binding=True, categories=tuple(filter(_PLAIN_NUMBER.fullmatch, categories)))
    return Typer(point_is_decimal=False).typed(cells, request, (), declared=True).cells
