"""The distinct values of a categorical column, and their code numbers."""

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
        """The count of each value. Raises BadValues with this `remedy` if there were too many."""
        if self._counts is None:
            raise BadValues(0, f"has more than {LIMIT:,} distinct values.", remedy)
        return self._counts


def in_order(texts: Iterable[str]) -> list[str]:
    """Sorts texts by value if all are numbers, and else by code point."""
    texts = sorted(texts)
    try:
        return sorted(texts, key=float)
    except ValueError:
        return texts


def codes(categories: Sequence[str], same_as: Mapping[str, str] | None) -> dict[str, int]:
    """Maps each accepted spelling to the index of its category.

    Args:
        categories: The categories, in order. A boolean also matches as true, True and TRUE, since formats differ.
        same_as: Further spellings, each with the category that it means.
    """
    exact = {text: code for code, text in enumerate(categories)}
    booleans: dict[str, int] = {}
    for text, code in exact.items():
        if text.lower() in ("true", "false"):
            booleans |= dict.fromkeys([text.lower(), text.title(), text.upper()], code)
    aliases = {text: exact[meant] for text, meant in (same_as or {}).items() if meant in exact}
    return booleans | exact | aliases


def respelled(texts: Cells, meanings: Mapping[str, str]) -> Cells:
    """Arrow text, with each of these spellings replaced by what it means."""
    import pyarrow.compute as pc

    from zeromean.core import arrow

    if not meanings:
        return texts
    return pc.coalesce(arrow.strings(meanings.values()).take(pc.index_in(texts, arrow.strings(meanings))), texts)
