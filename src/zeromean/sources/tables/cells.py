"""Gives one piece's columns their types, and counts the evidence that the final types rest on."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from zeromean.core import arrow
from zeromean.core.batch import Array, Cells, Flags
from zeromean.sources.tables import numbers


class Wish(NamedTuple):
    """How to read a column."""

    type: Literal["integer", "number", "text"] | None = None
    decimal: str | None = None
    #: A cell of another type is a fault. Otherwise `type` is only a guess, which makes parsing fast if it is right.
    binding: bool = False
    #: Infinity is a fault too.
    finite: bool = False


class Evidence(Struct, array_like=True, gc=False):
    """Counts of one column's cells."""

    #: Neither empty nor one of the usual markers.
    filled: int = 0
    markers: int = 0
    numbers: int = 0
    #: Numbers that are more than digits, and digits that an integer would not keep: 007, or past int64.
    fractions: int = 0
    codes: int = 0
    #: Numbers that need a decimal point, that need a decimal comma, and that change their value with the choice.
    point: int = 0
    comma: int = 0
    either: int = 0
    infinite: int = 0
    gaps: int = 0
    #: The mark that was used to convert, and one of the cells that `either` counts.
    decimal: str | None = None
    example: str = ""


class Typed(NamedTuple):
    cells: Cells
    evidence: Evidence
    #: The cells that break a binding wish.
    bad: Flags | None = None


class Typer(NamedTuple):
    thousands: str | None
    #: In a comma-delimited file or in JSON, the point in 1.234 is decimal.
    point_is_decimal: bool

    def typed(self, cells: Cells, wish: Wish, markers: Sequence[str], declared: bool) -> Typed:
        """`markers` are the user's. A `declared` type is the file's own, as in Parquet, and only a wish changes it."""
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if pa.types.is_large_string(cells.type) or pa.types.is_string_view(cells.type):
            cells = cells.cast(pa.string())
        if wish.binding and wish.type == "text":
            cells = arrow.text(cells)
        if cells.type == pa.string():
            result = self._from_text(cells, wish, markers, declared)
        else:
            result = Typed(cells, Evidence(decimal=None if declared else wish.decimal))
            result.evidence.filled = result.evidence.numbers = len(cells) - cells.null_count
            if pa.types.is_floating(cells.type):
                result.evidence.fractions = result.evidence.filled
                # The guess of the mark came from cells that proved it.
                result.evidence.point = int(not declared and wish.decimal == ".") * result.evidence.filled
                result.evidence.comma = int(not declared and wish.decimal == ",") * result.evidence.filled
            if (
                wish.binding
                and wish.type
                and arrow.dtype_of(cells.type) is None
                and not pa.types.is_decimal(cells.type)
            ):
                is_flag = pa.types.is_boolean(cells.type) or pa.types.is_null(cells.type)
                return self.typed(cells.cast(pa.int64() if is_flag else pa.string()), wish, markers, declared)
        return _checked(result, wish, markers)

    def _from_text(self, cells: Cells, wish: Wish, markers: Sequence[str], declared: bool) -> Typed:
        first, lengths = _first_bytes(cells)
        if markers:
            cells = arrow.without(cells, arrow.flags(pc.is_in(cells, arrow.strings(markers))))
        wanted = wish.type if wish.binding else None
        if wanted != "text" and not declared and _plain_digits(first, lengths):
            with suppress(pa.ArrowInvalid):
                count = len(cells) - cells.null_count
                return Typed(cells.cast(pa.int64()), Evidence(filled=count, numbers=count))
        text = cells if declared else arrow.without(cells, lengths == 0)
        if wanted == "text":
            return Typed(text, Evidence())
        absent = arrow.flags(pc.is_in(cells, _spelled_markers())) | arrow.flags(cells.is_null())
        evidence = Evidence(filled=int((~absent).sum()), markers=int(absent.sum()) - text.null_count)
        hopeful = ~absent & _MAY_START[first]
        candidates = cells if hopeful.all() else cells.filter(arrow.from_numpy(hopeful))
        fits = self._count(candidates, evidence)
        decimal = wish.decimal if wanted else vote(evidence) or wish.decimal
        if decimal is None and (wanted or not evidence.either):
            decimal = "."
        if not wanted:
            is_code = evidence.codes and not evidence.fractions
            if declared or decimal is None or is_code or fits[decimal].sum() < evidence.filled:
                return Typed(text, evidence)
            if not evidence.filled:
                return Typed(pa.nulls(len(cells)), evidence)
        assert decimal is not None
        good = np.zeros(len(cells), bool)
        good[hopeful] = fits[decimal]
        whole = wanted == "integer" or not (evidence.fractions or evidence.codes)
        converted = _converted(arrow.without(cells, ~good), decimal, whole)
        evidence.decimal = decimal if evidence.point or evidence.comma or evidence.either else None
        return Typed(converted, evidence, ~absent & arrow.flags(converted.is_null()))

    def _count(self, cells: Cells, evidence: Evidence) -> dict[str, Flags]:
        """Adds the numbers among the cells to the evidence. Returns which are numbers under each decimal mark."""

        def matching(pattern: str) -> Flags:
            return arrow.flags(pc.match_substring_regex(cells, pattern))

        whole = matching(numbers.WHOLE) if len(cells) else np.zeros(0, bool)
        fits = {".": whole, ",": whole}
        if not whole.all():
            has = {mark: arrow.flags(pc.match_substring(cells, mark)) for mark in ".,"}
            fits["."] = matching(numbers.pattern(".", self.thousands))
            fits[","] = matching(numbers.pattern(",", self.thousands)) if (has["."] | has[","]).any() else fits["."]
            either = fits["."] & fits[","] & (has["."] | has[","])
            sure = either & has["."] & self.point_is_decimal
            evidence.point, evidence.comma = (
                int((fits["."] & ~fits[","] | sure).sum()),
                int((fits[","] & ~fits["."]).sum()),
            )
            evidence.either = int((either & ~sure).sum())
            evidence.example = cells[int(either.argmax())].as_py() if evidence.either else ""
        evidence.numbers = int((fits["."] | fits[","]).sum())
        evidence.fractions = evidence.numbers - int(whole.sum())
        if whole.any():
            odd = cells.filter(arrow.from_numpy(whole & matching("^[^1-9]*0[0-9]|[0-9]{19}")))
            long = odd.filter(pc.match_substring_regex(odd, "^[^0-9]?[1-9]"))
            evidence.codes = len(odd) - len(long) + int((~_within_int64(long)).sum())
        return fits


def vote(evidence: Evidence) -> str | None:
    """The decimal mark that the cells speak for."""
    return "," if evidence.comma > evidence.point else "." if evidence.point else None


_MAY_START = np.isin(np.arange(256), list(b"0123456789+-.,iI\xe2"))


@cache
def _spelled_markers() -> Cells:
    return arrow.strings(numbers.SPELLED_MARKERS)


def _first_bytes(cells: Cells) -> tuple[Array, Array]:
    """Each cell's first byte, and its length."""
    _, offsets, data = cells.buffers()
    if not data or not len(cells):
        return np.zeros(len(cells), np.uint8), np.zeros(len(cells), np.int32)
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    return np.frombuffer(data, np.uint8).take(bounds[:-1], mode="clip"), np.diff(bounds)


def _plain_digits(first: Array, lengths: Array) -> bool:
    """Whether no cell is empty, a code such as 007, or hexadecimal, all of which start unlike a plain integer."""
    rising = (first >= ord("1")) & (first <= ord("9"))
    return bool(
        len(first) and ((lengths > 0) & (rising | (first == ord("-")) | (first == ord("0")) & (lengths == 1))).all()
    )


def is_padded(cells: Cells) -> bool:
    """Whether a cell starts or ends with a space or a tab."""
    _, offsets, data = cells.buffers()
    if not data or not len(cells):
        return False
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    ends = np.frombuffer(data, np.uint8).take([bounds[:-1], bounds[1:] - 1], mode="clip")
    return bool((((ends == 32) | (ends == 9)) & (bounds[1:] > bounds[:-1])).any())


def _within_int64(cells: Cells) -> Flags:
    digits = pc.replace_substring_regex(cells, "^[^1-9]*", "")
    lengths = arrow.numbers(pc.binary_length(digits))[0]
    in_order = arrow.flags(pc.less_equal(digits, arrow.strings([str(2**63 - 1)])[0]))
    return np.where(lengths == 19, in_order, lengths < 19)


def _converted(cells: Cells, decimal: str, whole: bool) -> Cells:
    """Numbers from cells that all match their pattern. With `whole`, those that are no integers become null."""
    type = pa.int64() if whole else pa.float64()
    data = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
    grouping = "," if decimal == "." else "."
    if np.isin(data, list(f"{grouping} '+".encode())).any() or (data > 127).any():
        cells = pc.replace_substring_regex(cells, f"^[+]|[{grouping}{numbers.NEUTRAL_MARKS}]", "")
        cells = pc.replace_substring(cells, "\u2212", "-")
    if decimal == ",":
        cells = pc.replace_substring(cells, ",", ".")
    if whole:
        cells = pc.replace_substring_regex(cells, "[.]0*$", "") if ord(decimal) in data else cells
        cells = arrow.without(
            cells, ~(arrow.flags(pc.match_substring_regex(cells, "^-?[0-9]+$")) & _within_int64(cells))
        )
    return cells.cast(type)


def _checked(typed: Typed, wish: Wish, markers: Sequence[str]) -> Typed:
    """Applies the markers that are numbers, and looks for gaps and infinity."""
    cells, evidence, bad = typed
    dtype = arrow.dtype_of(cells.type)
    if dtype is not None and markers:
        values = arrow.numbers(cells)[0]
        for marker in markers:
            with suppress(ValueError), np.errstate(over="ignore"):
                number = float(marker.replace(",", "."))
                cells = arrow.without(cells, values == (values.dtype.type(number) if dtype.kind == "f" else number))
    evidence.gaps = cells.null_count
    if dtype is not None and dtype.kind == "f":
        values, valid = arrow.numbers(cells)
        if not np.isfinite(values).all():
            infinite = np.isinf(values) & (True if valid is None else valid)
            evidence.infinite, evidence.gaps = int(infinite.sum()), evidence.gaps + 1
            if wish.finite:
                bad = infinite if bad is None else bad | infinite
        if wish.binding and wish.type == "integer":
            with np.errstate(invalid="ignore"):
                whole = values.astype(np.int64)
            present = ~np.isnan(values) & (True if valid is None else valid)
            cells, bad = arrow.from_numpy(whole, present), present & (whole != values)
    return Typed(cells, evidence, bad if bad is not None and bad.any() else None)
