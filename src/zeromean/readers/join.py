"""`join`: the columns of another table, added to each row by a key."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from zeromean.core import arrow, ipc
from zeromean.core.batch import ROW_KEY, Batch, Cells
from zeromean.core.errors import BadInput
from zeromean.readers.lookup_table import LookupTable, key_texts
from zeromean.system import storage


@dataclass(frozen=True)
class Join:
    """The table lies in the scratch folder, where every worker maps it and none holds a copy."""

    keys: Sequence[str]
    location: str
    digest: str
    #: The table's file, for messages.
    name: str

    @classmethod
    def of(cls, table: LookupTable, keys: Sequence[str], names: dict[str, str], location: str) -> "Join":
        """`names` has the name in the build of each column that is added."""
        with storage.create(location) as file:
            ipc.write_batch(file, Batch({ROW_KEY: table.keys} | {names[old]: table.rows.columns[old] for old in names}))
        identity = repr((names, [digest for _, _, digest in table.inputs]))
        return cls(keys, location, identity, table.inputs[0][1])

    def identity(self, split: str) -> object:
        return self.keys, self.digest

    def added(self, batch: Batch, split: str) -> tuple[dict[str, Cells], dict[int, BadInput]]:
        """The columns, and the rows that have no partner."""
        [stored] = ipc.read_batches(storage.at(self.location).mapped(self.location))
        columns, texts = dict(stored.read().columns), key_texts(batch, self.keys)
        partners = pc.index_in(texts, columns.pop(ROW_KEY), skip_nulls=True)
        alone = np.flatnonzero(arrow.flags(partners.is_null())).tolist()
        faults = {row: self._fault(texts[row].as_py()) for row in alone}
        return {name: cells.take(partners) for name, cells in columns.items()}, faults

    def _fault(self, key: str | None) -> BadInput:
        if key is None:
            return BadInput(f"has no {', '.join(self.keys)} to join {self.name} by.", "Fill it in.")
        return BadInput(f"{self.name} has no row with the {', '.join(self.keys)} {key!r}.", "Add one there.")
