"""Parameters that differ by group, as after `fit-stats` with `by`.

A stage's `apply` stays as it is: it gets each row's parameters, which broadcast against the values as any others do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zeromean.core.batch import Array, Batch, Cells
from zeromean.core.errors import ZeromeanError
from zeromean.core.stage import Params

#: A column's statistics by group are recorded beside its overall ones, with this prefix, as in `group-mean`.
PREFIX = "group-"


@dataclass(frozen=True)
class Grouping:
    #: The column that names a row's group, its sorted values in train, and how many rows of train have one.
    key: str
    groups: Cells
    filled: int
    #: Each is (groups + 1, channels). The last entry is the overall fit, for an unseen or a missing key.
    fitted: Params

    def narrowed(self, channels: Sequence[int]) -> "Grouping":
        return replace(self, fitted={name: values[:, channels] for name, values in self.fitted.items()})

    def group_numbers(self, batch: Batch, place: str) -> Array:
        """Each row's entry in the parameters."""
        from zeromean.core import arrow
        from zeromean.summaries.groups import indices_among

        if self.key not in batch.columns:
            raise ZeromeanError(
                f"needs the column {self.key!r} to find each row's group.", "Give that column too.", place=place
            )
        keys = arrow.key_text(batch.columns[self.key], batch.valid.get(self.key))
        return np.minimum(indices_among(self.groups, keys), len(self.groups))

    def of_rows(self, group_numbers: Array, axes: int) -> dict[str, Array]:
        """Each row's parameters, shaped to broadcast against values that have this many axes."""
        between = tuple(range(1, axes - 1))
        return {name: np.expand_dims(values.take(group_numbers, 0), between) for name, values in self.fitted.items()}


def stats_by_group(columns: Sequence[dict[str, Any]], overall: Params) -> dict[str, Array]:
    """The recorded figures of some columns as one table each. A group with no value takes the overall figures."""
    stats = {}
    for name in overall:
        tables = [np.asarray(column[PREFIX + name], np.float64) for column in columns]
        stats[name] = np.vstack([np.column_stack(tables), overall[name]])
    is_empty = stats["count"] == 0
    for name, table in stats.items():
        np.copyto(table, overall[name], where=is_empty)
    return stats
