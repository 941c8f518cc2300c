"""Statistics that are computed batch by batch and then merged. Stages are fitted on these, never on all rows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zeromean.summaries.histogram import Histogram
from zeromean.summaries.moments import Moments
from zeromean.summaries.quantiles import Quantiles

if TYPE_CHECKING:
    from zeromean.summaries.groups import By, Groups
    from zeromean.summaries.vocabulary import Vocabulary

__all__ = ["By", "Groups", "Histogram", "Moments", "Quantiles", "Vocabulary"]

# Most builds need none of these, so they are imported on first use.
_LAZY_MODULES = {"By": "groups", "Groups": "groups", "Vocabulary": "vocabulary"}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
