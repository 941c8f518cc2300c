"""Finds and converts the numbers in an Arrow array of text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from zeromean.core import arrow
from zeromean.core.batch import Array, Cells, Flags
from zeromean.readers.tables import numbers
from zeromean.readers.tables.evidence import Evidence


@cache
def _among(characters: bytes) -> Flags:
    return np.isin(np.arange(256), list(characters))


# In UTF-8 the true minus sign starts with E2, and the no-break space is C2 A0.
_STARTS_NUMBER, _STARTS_PLAIN, _STARTS_INTEGER = map(_among, (b"0123456789+-.,iI\xe2", b"0123456789-", b"123456789-"))
_PADDING, _ANY_PADDING = _among(b" \t"), _among(b" \t\xc2\xa0")
_ONLY_DECIMAL = re.compile(r"^-?(?:0?|[0-9]{4,})[.]|[.](?:[0-9]{0,2}|[0-9]{4,})$|[.].*[eE]")


def _raw(cells: Cells) -> tuple[Array, Array]:
    """The bytes of the cells, and the offsets between them."""
    _, offsets, data = cells.buffers()
    if not data or not len(cells):
        return np.zeros(1, np.uint8), np.zeros(len(cells) + 1, np.int32)
    return np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)


def lengths(cells: Cells) -> Array:
    bounds = _raw(cells)[1]
    return bounds[1:] - bounds[:-1]


def _first_bytes(cells: Cells) -> Array:
    data, bounds = _raw(cells)
    return data.take(bounds[:-1], mode="clip")


def starting_with(cells: Cells, first_bytes: bytes) -> Array:
    """The places of such cells, and of some empty ones."""
    return np.flatnonzero(_among(first_bytes).take(_first_bytes(cells)))


def is_padded(cells: Cells, padding: Flags = _PADDING) -> bool:
    """Whether a cell starts or ends with a space or a tab."""
    data, bounds = _raw(cells)
    starts, stops = bounds[:-1], bounds[1:]
    padded = padding.take(data.take(starts, mode="clip")) | padding.take(data.take(stops - 1, mode="clip"))
    return bool((padded & (stops > starts)).any())


def unpadded(cells: Cells) -> Cells:
    return pc.utf8_trim(cells, " \t\u00a0") if is_padded(cells, _ANY_PADDING) else cells


def stripped(cells: Cells, affixes: Sequence[str]) -> Cells:
    """Without these texts where they stand before or after digits. A sign stays, as in -$5."""
    if not affixes:
        return cells
    affix = "|".join("".join(f"\\x{{{ord(letter):x}}}" for letter in text) for text in affixes)  # escaped for RE2
    sign, gap = numbers.SIGN, "[ \u00a0]*"
    pattern = f"^({sign})(?:(?:{affix}){gap})*({sign}[.,]?[0-9].*?)(?:{gap}(?:{affix}))*$"
    return pc.replace_substring_regex(cells, pattern, r"\1\2")


def plain(cells: Cells, point_is_decimal: bool) -> tuple[Cells, Evidence] | None:
    """The fast path, for a column that Arrow's own cast reads rightly: 12, or -1.5, and missing cells."""
    if len(cells) > 4096 and not plain(cells[:64], point_is_decimal):  # a cast that fails is slow
        return None
    (data, bounds), first, sizes = _raw(cells), _first_bytes(cells), lengths(cells)
    words = ~_STARTS_PLAIN.take(first) & (sizes > 0)
    if words.any() and not absent(cells.filter(arrow.from_numpy(words))).all():
        return None
    cells = arrow.without(cells, words | (sizes == 0))
    if not (count := len(cells) - cells.null_count):
        return None
    evidence = Evidence(filled=count, markers=int(words.sum()), numbers=count)
    with suppress(pa.ArrowInvalid):
        if ord(".") not in data[bounds[0] : bounds[-1]]:
            # Codes such as 007, and hexadecimal, start unlike an integer.
            if (_STARTS_INTEGER.take(first) | (sizes < 2) | words).all():
                return cells.cast(pa.int64()), evidence
        elif point_is_decimal and not _zero_padded(cells).any():
            values = cells.cast(pa.float64())
            evidence.fractions, evidence.decimal = count, "."
            if _proves_point(cells):
                return values, structs.replace(evidence, point=count)
            either = cells.filter(pc.match_substring(cells, "."))
            return values, structs.replace(evidence, either=len(either), example="".join(either[:1].to_pylist()))
    return None


def _proves_point(cells: Cells) -> bool:
    """Whether some point cannot mark thousands. One of the first cells mostly tells."""
    if any(_ONLY_DECIMAL.search(cell or "") for cell in cells[:8].to_pylist()):
        return True
    return bool(matching(cells, _ONLY_DECIMAL.pattern).any())


def _zero_padded(cells: Cells) -> Flags:
    data, bounds = _raw(cells)
    padded: Flags = (_first_bytes(cells) == ord("0")) & (lengths(cells) > 1)
    return padded & _among(b"0123456789").take(data.take(bounds[:-1] + 1, mode="clip"))


def absent(cells: Cells) -> Flags:
    """Null, empty, or one of the usual markers."""
    return arrow.flags(pc.is_in(cells, _spelled_markers()))


@cache
def _spelled_markers() -> Cells:
    """With a null, which then matches too."""
    return pa.concat_arrays([arrow.strings(numbers.SPELLED_MARKERS), pa.nulls(1, pa.string())])


def matching(cells: Cells, pattern: str) -> Flags:
    return arrow.flags(pc.match_substring_regex(cells, pattern))


def survey(cells: Cells, present: Flags, thousands: str | None) -> tuple[dict[str, Flags], Evidence]:
    """Which of the present cells are numbers under each decimal mark, and their counts."""
    fits = {mark: np.zeros(len(cells), bool) for mark in ".,"}
    evidence, candidates = Evidence(filled=int(present.sum())), present & _STARTS_NUMBER.take(_first_bytes(cells))
    if not candidates.any() or _are_all_dates(cells, candidates):
        return fits, evidence
    cells = cells if candidates.all() else cells.filter(arrow.from_numpy(candidates))
    with_point = with_comma = whole = matching(cells, numbers.WHOLE)
    if not whole.all():
        has_point, has_comma = (arrow.flags(pc.match_substring(cells, mark)) for mark in ".,")
        marked = has_point | has_comma
        with_point = matching(cells, numbers.pattern(".", thousands))
        with_comma = matching(cells, numbers.pattern(",", thousands)) if marked.any() else with_point
        either = with_point & with_comma & marked
        evidence.point = int((with_point & ~with_comma).sum())
        evidence.dotted_codes = (
            _count_dotted_codes(cells.filter(arrow.from_numpy(with_point))) if has_point.any() else 0
        )
        evidence.comma, evidence.either = int((with_comma & ~with_point).sum()), int(either.sum())
        evidence.example = cells[int(either.argmax())].as_py() if evidence.either else ""
    evidence.numbers = int((with_point | with_comma).sum())
    evidence.fractions = evidence.numbers - int(whole.sum())
    evidence.codes = _count_codes(cells, whole) if whole.any() else 0
    fits["."][candidates], fits[","][candidates] = with_point, with_comma
    return fits, evidence


def _are_all_dates(cells: Cells, candidates: Flags) -> bool:
    """Whether each candidate has a digit and then a dash or a slash where a date does. It spares dates the patterns."""
    data, bounds = _raw(cells)
    starts, sizes = bounds[:-1][candidates], lengths(cells)[candidates]
    is_date = np.zeros(len(starts), bool)
    for position in (4, 2, 1):  # as in 2024-06-01, 01/06/2024 and 1/6/2024
        before, mark = (data.take(starts + offset, mode="clip") for offset in (position - 1, position))
        is_date |= (sizes > position) & _among(b"0123456789").take(before) & _among(b"-/").take(mark)
        if is_date.all():
            return True
    return False


def _count_codes(cells: Cells, whole: Flags) -> int:
    """The whole numbers that have a leading zero, or lie past int64."""
    odd = cells.filter(arrow.from_numpy(whole & matching(cells, "^0[0-9]|[0-9]{19}")))
    long = odd.filter(pc.match_substring_regex(odd, "^[^0]"))
    return len(odd) - int(_within_int64(long).sum())


def _count_dotted_codes(cells: Cells) -> int:
    if not (count := int(_zero_padded(cells).sum())):
        return 0
    decimals = lengths(pc.replace_substring_regex(cells, "^[^.]*", ""))
    return count if decimals.min() < decimals.max() else 0


def _within_int64(cells: Cells) -> Flags:
    digits = pc.replace_substring_regex(cells, "^[^1-9]*", "")
    in_order = arrow.flags(pc.less_equal(digits, arrow.strings([str(2**63 - 1)])[0]))
    return np.where(lengths(digits) == 19, in_order, lengths(digits) < 19)


def converted(cells: Cells, decimal: str, whole: bool) -> Cells:
    """Numbers from cells that all match their pattern. With `whole`, those that are not integers become null."""
    data, grouping = _raw(cells)[0].tobytes(), "," if decimal == "." else "."
    if not data.isascii() or any(mark in data for mark in f"{grouping} '+".encode()):
        cells = pc.replace_substring_regex(cells, f"^[+]|[{grouping}{numbers.NEUTRAL_MARKS}]", "")
        cells = pc.replace_substring(cells, "\u2212", "-")
    if decimal == ",":
        cells = pc.replace_substring(cells, ",", ".")
    if whole:
        cells = pc.replace_substring_regex(cells, "[.]0*$", "") if ord(decimal) in data else cells
        cells = arrow.without(cells, ~(matching(cells, "^-?[0-9]+$") & _within_int64(cells)))
    return cells.cast(pa.int64() if whole else pa.float64())
