"""The parsed expressions of `derive` and `filter`. A stage holds only the text, so they are cached here."""

from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zeromean.expressions import Expression


@lru_cache(1024)
def parsed(text: str) -> "Expression":
    """Raises ValueError for a mistake."""
    from zeromean.expressions import Expression  # slow to import, with pyarrow.compute

    return Expression(text)
