"""The distinct values of one column."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from zeromean.core.batch import Cells
from zeromean.core.errors import BadValues

LIMIT = 200_000


@dataclass(frozen=True)
class Vocabulary:
    """How often each value occurs, by its text. Past `LIMIT` values it keeps nothing, so memory stays flat."""

    of_text: ClassVar[bool] = True

    _counts: Counter[str] | None

    @classmethod
    def of(cls, values: Cells) -> Self:
        found = values.value_counts()
        counts = Counter(dict(zip(found.field("values").to_pylist(), found.field("counts").to_pylist(), strict=True)))
        counts.pop(None, None)
        return cls(counts if len(counts) <= LIMIT else None)

    def merge(self, other: Self) -> Self:
        if self._counts is None or other._counts is None:
            return type(self)(None)
        counts = self._counts.copy()
        counts.update(other._counts)
        return type(self)(counts if len(counts) <= LIMIT else None)

    def counts(self, remedy: str) -> Counter[str]:
        if self._counts is None:
            raise BadValues(0, f"has more than {LIMIT:,} distinct values.", remedy)
        return self._counts


def in_order(texts: Iterable[str]) -> list[str]:
    """By value if all are numbers, else by code point."""
    texts = sorted(texts)
    try:
        return sorted(texts, key=float)
    except ValueError:
        return texts


def codes(categories: Sequence[str], same_as: Mapping[str, str] | None) -> dict[str, int]:
    """The place among the categories of each text that means one. Each file format has its own True."""
    places = {text: code for code, text in enumerate(categories)}
    truths = {
        spelled(text): code
        for text, code in places.items()
        if text.lower() in ("true", "false")
        for spelled in (str.lower, str.title, str.upper)
    }
    return truths | places | {text: places[meant] for text, meant in (same_as or {}).items() if meant in places}


def respelled(texts: Cells, meanings: Mapping[str, str]) -> Cells:
    """Arrow text, with each of these spellings replaced by what it means."""
    import pyarrow.compute as pc

    from zeromean.core import arrow

    if not meanings:
        return texts
    return pc.coalesce(arrow.strings(meanings.values()).take(pc.index_in(texts, arrow.strings(meanings))), texts)
