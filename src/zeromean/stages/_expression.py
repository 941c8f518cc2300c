"""The way from a stage's option to its expression."""

from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zeromean.expressions import Expression


@lru_cache(1024)
def parsed(text: str) -> "Expression":
    """Raises ValueError for a mistake."""
    from zeromean.expressions import Expression  # with Arrow's functions, which most pipelines need not load

    return Expression(text)
