from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.schema import Column
from zeromean.core.stage import Params, ValueStage, about, several
from zeromean.summaries import Moments

if TYPE_CHECKING:
    from zeromean.summaries.groups import By, Groups


class FitStats(ValueStage, frozen=True):
    """Measure count, mean, std, minimum and maximum over all valid train values."""

    measures = True

    ddof: Annotated[Literal[0, 1], about("0 for the population's std, 1 for the sample's.")] = 0
    per: Annotated[
        Literal["channel", "pixel", "all"],
        about("For images: statistics for each channel, for each pixel, or one set for all."),
    ] = "channel"
    by: Annotated[
        str | None,
        about("A column to group by: each group gets its own statistics. Unseen groups get the overall ones."),
    ] = None

    def __post_init__(self) -> None:
        if self.by and self.per != "channel":
            raise ValueError("`by` fits each channel of each group. Remove `per`.")

    def key_columns(self) -> tuple[str, ...]:
        return several(self.by)

    def needs(self, column: Column) -> "type[Moments] | By":
        if not self.by:
            return Moments
        from zeromean.summaries.groups import By

        return By(self.by)

    def prefers_images(self) -> bool:
        return self.per != "channel"

    def pooling(self) -> Literal["channel", "pixel", "all"]:
        return self.per

    def fit(self, summary: "Moments | Groups") -> Params:
        if not isinstance(summary, Moments):
            return self._of_groups(summary)
        std = summary.std(self.ddof)
        return {"count": summary.count, "mean": summary.mean, "std": std, "min": summary.min, "max": summary.max}

    def _of_groups(self, summary: "Groups") -> dict[str, Any]:
        """The overall statistics. `groups` has the keys, how many rows have one, and (groups, channels) tables."""
        table = summary.table()
        channels = [table.moments([name]) for name in table.channels]

        def side_by_side(arrays: list[Array]) -> Array:
            return np.column_stack(arrays)[:-1]  # the rows with no key are not a group

        count = side_by_side([channel.count for channel in channels])
        squares = side_by_side([channel.squares for channel in channels])
        by_group = {
            "count": count,
            "mean": np.where(count > 0, side_by_side([channel.mean for channel in channels]), np.nan),
            "std": np.where(count > 0, np.sqrt(squares / np.maximum(count - self.ddof, 1)), np.nan),
            "min": side_by_side([channel.extremes[0] for channel in channels]),
            "max": side_by_side([channel.extremes[1] for channel in channels]),
        }
        overall = Moments(*np.array([channel.overall() for channel in channels]).T)
        groups = table.keys, table.filled, by_group
        return {**self.fit(overall), "count": overall.count.astype(np.int64), "groups": groups}

    def parameters(self) -> tuple[str, ...]:
        return ("count", "mean", "std", "min", "max")

    def formula(self) -> str:
        return super().formula().removesuffix(".") + (f", and for each {self.by!r}" if self.by else "")
