"""A hidden first stage that measures train as it was loaded. `apply`, `drift` and `report` compare with that."""

import numpy as np

from zeromean.core.errors import BadValues
from zeromean.core.schema import Column
from zeromean.core.stage import Params, ValueStage
from zeromean.summaries import Moments


class Profile(ValueStage, frozen=True):
    measures = True

    def needs(self, column: Column) -> type[Moments]:
        return Moments

    def fit(self, summary: Moments) -> Params:
        try:
            std = summary.std()
        except BadValues:  # no stage may need it
            std = np.full_like(summary.mean, np.nan)
        counts = {"count": summary.count, "missing": summary.missing}
        return counts | {"mean": summary.mean, "std": std, "min": summary.min, "max": summary.max}

    def parameters(self) -> tuple[str, ...]:
        return ("count", "missing", "mean", "std", "min", "max")
