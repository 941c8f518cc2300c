from typing import Annotated, Literal

from zeromean.core.schema import Column
from zeromean.core.stage import Params, ValueStage, about
from zeromean.summaries import Moments


class FitStats(ValueStage, frozen=True):
    """Measure count, mean, std, minimum and maximum over all valid train values."""

    measures = True

    ddof: Annotated[Literal[0, 1], about("0 for the population's std, 1 for the sample's.")] = 0
    per: Annotated[
        Literal["channel", "pixel", "all"], about("Images: one set of figures a channel, a pixel, or for all.")
    ] = "channel"

    def needs(self, column: Column) -> type[Moments]:
        return Moments

    def prefers_images(self) -> bool:
        return self.per != "channel"

    def pooling(self) -> Literal["channel", "pixel", "all"]:
        return self.per

    def fit(self, summary: Moments) -> Params:
        std = summary.std(self.ddof)
        return {"count": summary.count, "mean": summary.mean, "std": std, "min": summary.min, "max": summary.max}

    def parameters(self) -> tuple[str, ...]:
        return ("count", "mean", "std", "min", "max")
