"""An example of a project's own stage that learns from the train split."""

import numpy as np

from zeromean import BadValues, Column, Floats, Params, ValueStage
from zeromean.summaries import Quantiles


class AutoGamma(ValueStage, frozen=True):
    """Brighten or darken values in [0, 1] so that the train median lands on `median`: x ** gamma."""

    median: float = 0.5

    def __post_init__(self) -> None:
        if not 0 < self.median < 1:
            raise ValueError("`median` must lie between 0 and 1.")

    def elementwise(self) -> bool:
        return True  # so over 8- and 16-bit images it runs once, to fill a lookup table

    def needs(self, column: Column) -> type[Quantiles]:
        return Quantiles

    def fit(self, summary: Quantiles) -> Params:
        found = summary.at([0.5])[0].clip(0.01, 0.99)  # no power moves 0 or 1
        return {"gamma": np.log(self.median) / np.log(found)}

    def apply(self, values: Floats, gamma: Floats) -> Floats:
        if (negative := values < 0).any():
            raise BadValues(int(np.argwhere(negative)[0, -1]), "has negative values. Put `to-unit-range` first.")
        return values**gamma

    def invert(self, values: Floats, gamma: Floats) -> Floats:
        return np.maximum(values, 0) ** (1 / gamma)
