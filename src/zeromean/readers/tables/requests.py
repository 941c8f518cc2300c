"""How outside values are brought to the schema of a saved fit. `build`, `apply` and `Transform` all ask here."""

import re
from collections.abc import Collection, Mapping, Sequence

from zeromean.core.schema import Schema
from zeromean.readers.tables.evidence import TypeRequest

_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")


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
    return requests
