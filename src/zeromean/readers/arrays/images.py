"""Stacks of images. Their rows are a file column, so that geometry treats them as it does pictures."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Array
from zeromean.core.conform import VectorType
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import pixels
from zeromean.readers.arrays.labels import label_values, label_vector
from zeromean.readers.arrays.stacks import Stack
from zeromean.readers.runs import Run, Runs, file_and_row, numbered


class StackRows(NamedTuple):
    """The rows of some stacks as a file set."""

    stacks: dict[str, Stack]

    def only(self, names: Sequence[str]) -> "StackRows":
        return StackRows({name: self.stacks[name] for name in {file_and_row(name)[0] for name in names}})

    def size(self, name: str) -> int:
        return self.stacks[file_and_row(name)[0]].array.row_bytes

    def read_each(self, names: Sequence[str]) -> Iterator[Array]:
        """Neighbouring rows are read together."""
        # Along consecutive rows, the row minus its position in `names` stays the same.
        offsets = ((name, row - number) for number, (name, row) in enumerate(map(file_and_row, names)))
        done = 0
        for (name, offset), neighbours in groupby(offsets):
            count, stack = len(list(neighbours)), self.stacks[name]
            yield from stack.layout.arranged(stack.array.rows(offset + done, offset + done + count))
            done += count


def list_images(stacks: list[Stack], notes: list[str], max_pixels: int) -> Runs:
    """One run for each stack, with its rows listed as if they were image files."""
    found = Runs([], {"image": pixels("uint8", (None, None, None))}, notes=notes)
    vector = label_vector([stack.labels for stack in stacks if stack.labels])
    by_split = {stack.split: StackRows({}) for stack in stacks}
    for stack in stacks:
        name, count = stack.array.name, stack.array.shape[0]
        height, width, _ = stack.row_shape
        if height * width > max_pixels:
            raise ZeromeanError(
                f"its images are {height} x {width}.",
                "If they are really that large, raise `max-pixels`.",
                place=name,
                names_option=True,
            )
        files, ids = by_split[stack.split], numbered(name, 0, count)
        files.stacks[name] = stack
        run = Run(stack.split, stack.folder, ids, [None] * count, {"image": (files, ids)})
        if stack.labels and vector:
            entries = arrow.from_numpy(label_values(stack.labels, 0, count).astype(vector.dtype).ravel())
            run.columns["label"] = pa.FixedSizeListArray.from_arrays(entries, stack.labels.shape[1])
            found.schema["label"] = vector
            found.types["label"] = VectorType(vector.dtype, stack.labels.shape[1], run.columns["label"].type)
        elif stack.labels:
            run.labels = label_values(stack.labels, 0, count).tolist()
        found.runs.append(run)
    return found
