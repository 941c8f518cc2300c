"""Gives one piece's columns their types, and counts the evidence that the final types rest on."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeromean.core import arrow
from zeromean.core.batch import Cells, Flags
from zeromean.readers.tables import digits, numbers
from zeromean.readers.tables.evidence import Evidence, TypeRequest

_STRING = pa.string()


class Typed(NamedTuple):
    cells: Cells
    evidence: Evidence
    #: The cells that break a binding request.
    bad: Flags | None = None


def is_numeric(type: pa.DataType) -> bool:
    return arrow.dtype_of(type) is not None or bool(pa.types.is_decimal(type))


class Typer(NamedTuple):
    #: In a comma-delimited file or in JSON, the point in 1.234 is decimal unless other cells prove a comma.
    point_is_decimal: bool
    #: The options of `load`.
    thousands: str | None = None
    strip: tuple[str, ...] = ()

    def typed(self, cells: Cells, request: TypeRequest, markers: Sequence[str], declared: bool) -> Typed:
        """`markers` are the user's. A `declared` type is the file's own, as in Parquet; only a request changes it."""
        if request.type == "boolean":
            return _booleans(cells, markers)
        cells = _simplified(cells, request)
        if cells.type == _STRING:
            if markers:
                cells = arrow.without(cells, arrow.flags(pc.is_in(cells, arrow.strings(markers))))
            typed = self._from_text(cells, request, declared)
        else:
            typed = Typed(cells, _evidence_of_parsed(cells, TypeRequest() if declared else request))
        if markers:
            typed = typed._replace(
                cells=_without_numbers(typed.cells, markers, typed.evidence.decimal or request.decimal)
            )
        return _checked(typed, request, declared)

    def _from_text(self, cells: Cells, request: TypeRequest, declared: bool) -> Typed:
        wanted = request.type if request.binding else None
        if wanted != "text" and not declared:
            may_have_point = self.point_is_decimal and request.decimal != "," and wanted != "integer"
            if plain := digits.plain(cells, may_have_point):
                return Typed(*plain)
        text = cells if declared else arrow.without(cells, digits.lengths(cells) == 0)
        if wanted == "text":
            return Typed(text, Evidence())
        bare = digits.stripped(digits.unpadded(cells), self.strip)
        present = ~digits.absent(bare)
        fits, evidence = digits.survey(bare, present, self.thousands)
        evidence.markers = len(cells) - evidence.filled - text.null_count
        decimal = (request.decimal if wanted else None) or evidence.vote or request.decimal or "."
        if not wanted:
            undecided = evidence.either and not (evidence.vote or request.decimal or self.point_is_decimal)
            if declared or undecided or evidence.is_code or fits[decimal].sum() < evidence.filled:
                return Typed(text, evidence)
            if not evidence.filled:
                return Typed(pa.nulls(len(cells)), evidence)
        whole = wanted == "integer" or not (evidence.fractions or evidence.codes)
        values = digits.converted(arrow.without(bare, ~fits[decimal]), decimal, whole)
        evidence.decimal = decimal if evidence.point or evidence.comma or evidence.either else None
        return Typed(values, evidence, present & arrow.flags(values.is_null()))


def _booleans(cells: Cells, markers: Sequence[str]) -> Typed:
    """Each format spells them in its own way: true, True, 1 or 1.0."""
    bad = None
    if cells.type != pa.bool_():
        texts = digits.unpadded(arrow.text(cells))
        present = ~(digits.absent(texts) | arrow.flags(pc.is_in(texts, arrow.strings(markers))))
        true, false = (
            digits.matching(texts, pattern) for pattern in ("^(?i:true|1([.]0*)?)$", "^(?i:false|0([.]0*)?)$")
        )
        cells, bad = arrow.from_numpy(true, present), present & ~(true | false)
    evidence = Evidence(filled=len(cells) - cells.null_count, gaps=cells.null_count)
    return Typed(cells, evidence, bad if bad is not None and bad.any() else None)


def _simplified(cells: Cells, request: TypeRequest) -> Cells:
    """Text of any kind as plain strings. Under a binding request, whatever may not be such a number is read as text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_large_string(cells.type) or pa.types.is_string_view(cells.type):
        return cells.cast(_STRING)
    if request.categories and is_numeric(cells.type):
        return _respelled(arrow.text(cells), request.categories)
    may_not_fit = request.type == "integer" and (pa.types.is_decimal(cells.type) or cells.type == pa.uint64())
    if not (request.binding and request.type) or (
        request.type != "text" and is_numeric(cells.type) and not may_not_fit
    ):
        return cells
    if request.type != "text" and (pa.types.is_boolean(cells.type) or pa.types.is_null(cells.type)):
        return cells.cast(pa.int64())
    try:
        return arrow.text(cells)
    except pa.ArrowException:  # lists, objects and bytes
        texts = [json.dumps(cell, ensure_ascii=False, default=str) for cell in cells.to_pylist()]
        return arrow.without(arrow.strings(texts), arrow.flags(cells.is_null()))


def _respelled(numbers_as_text: Cells, categories: Sequence[str]) -> Cells:
    """pandas and Parquet hold the category 007 as the number 7."""
    spellings = dict(zip(arrow.text(np.array(categories, np.float64)).to_pylist(), categories, strict=True))
    spellings |= {text: text for text in spellings.keys() & categories}
    places = pc.index_in(numbers_as_text, arrow.strings(spellings))
    return pc.coalesce(arrow.strings(spellings.values()).take(places), numbers_as_text)


def _evidence_of_parsed(cells: Cells, request: TypeRequest) -> Evidence:
    """The CSV parser used the request's decimal mark, which the first rows of the column may have proved."""
    count, evidence = len(cells) - cells.null_count, Evidence(decimal=request.decimal)
    evidence.filled, evidence.numbers = count, count * is_numeric(cells.type)
    if pa.types.is_floating(cells.type):
        evidence.fractions = count
        if request.unproven:
            evidence.either, evidence.example = count, request.unproven
        else:
            evidence.point, evidence.comma = count * (request.decimal == "."), count * (request.decimal == ",")
    return evidence


def _without_numbers(cells: Cells, markers: Sequence[str], decimal: str | None) -> Cells:
    """A marker that is a number stands for its value: -9999 also removes -9999.0."""
    if not is_numeric(cells.type):
        return cells
    # Through text, a decimal becomes the very float that its marker does.
    values = arrow.numbers(arrow.text(cells).cast(pa.float64()) if pa.types.is_decimal(cells.type) else cells)[0]
    for marker in markers:
        with suppress(ValueError), np.errstate(over="ignore"):
            number = numbers.value(marker, decimal or ".")
            cells = arrow.without(cells, values == (values.dtype.type(number) if values.dtype.kind == "f" else number))
    return cells


def _checked(typed: Typed, request: TypeRequest, declared: bool) -> Typed:
    """Counts gaps and infinities, and finds the floats that break the request."""
    cells, evidence, bad = typed
    evidence.gaps = cells.null_count
    if pa.types.is_floating(cells.type):
        values, valid = arrow.numbers(cells)
        is_finite = np.isfinite(values)
        if not is_finite.all() and (valid is None or (valid & ~is_finite).any()):
            infinite = np.isinf(values) & (True if valid is None else valid)
            evidence.infinite, evidence.gaps = int(infinite.sum()), evidence.gaps + 1
            if not declared:  # the parser takes a rare spelling of the marker NaN for the number
                cells = arrow.without(cells, np.isnan(values))
            if request.finite:
                bad = infinite if bad is None else bad | infinite
        if request.binding and request.type == "integer":
            with np.errstate(invalid="ignore"):
                whole = values.astype(np.int64)
            present = ~np.isnan(values) & (True if valid is None else valid)
            cells, bad = arrow.from_numpy(whole, present), present & (whole != values)
    return Typed(cells, evidence, bad if bad is not None and bad.any() else None)
