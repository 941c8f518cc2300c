"""Files that hold one sample each. They are listed as pictures are: by folder, by pattern or by a table of labels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import BadInput, ZeromeanError
from zeromean.core.schema import GRID
from zeromean.core.source import Context
from zeromean.readers.arrays.finding import ArrayFile, shapes_of
from zeromean.readers.arrays.stored import StoredArray, is_within
from zeromean.readers.images.files import list_files
from zeromean.readers.listing import Listing
from zeromean.readers.runs import Runs
from zeromean.readers.trees import Tree
from zeromean.routing.array_layout import ArrayLayout
from zeromean.routing.load import Load


@dataclass(frozen=True)
class SampleFiles:
    """A file set that gives each file's array, with its channels last."""

    tree: Tree
    #: The array that the path names in each file, if any.
    key: str
    layout: ArrayLayout
    max_pixels: int
    scratch: str

    def only(self, names: Sequence[str]) -> "SampleFiles":
        if self.tree.members is None:
            return self
        return replace(self, tree=self.tree.only(list(filter(self._may_have, names))))

    def size(self, name: str) -> int:
        return self.tree.size(name) if self._may_have(name) else 0

    def _may_have(self, name: str) -> bool:
        """A table's cell may name a file that an archive lacks."""
        return self.tree.members is None or name in self.tree.members

    def read_each(self, names: Sequence[str]) -> Iterator[Array | BadInput]:
        for name in names:
            try:
                array = self.array(name)
                values = self.layout.arranged(array.rows(0, array.shape[0]))
                yield values.view(np.uint8) if values.dtype == bool and self.layout.axes != GRID else values
            except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
                yield BadInput(f"cannot be read: {error.strerror}.", "Repair or remove it.")
            except ZeromeanError as error:
                if not error.place:  # the file is not at fault, as when an extra is not installed
                    raise
                yield BadInput(error.fact, error.remedy)

    def array(self, name: str) -> StoredArray:
        """The one array in the file that fits the layout."""
        if not self._may_have(name):
            raise BadInput("is not in the archive.", "Add it, or correct the cell that names it.", place=name)
        arrays = ArrayFile(self.tree, name, self.key, self.scratch).arrays()
        named = [array for array in arrays if is_within(array.key, self.key)]
        fitting = [array for array in named if len(array.shape) == len(self.layout.letters)]
        if not fitting:
            fact = f"has no array that fits `layout: {self.layout.letters}`: {shapes_of(arrays)}."
            raise BadInput(fact, "Correct `layout`, or move the file away.", place=name)
        if len(fitting) > 1:
            remedy = f"Name one, as in `path: '**/*.{name.rpartition('.')[2]}/{fitting[0].key}'`."
            raise BadInput(f"has several arrays: {shapes_of(fitting)}.", remedy, place=name)
        [array] = fitting
        array.check_numbers()
        if 0 in array.shape:
            raise BadInput(f"is empty: its shape is {array.shape}.", "Remove it.", place=name)
        if math.prod(self.layout.row_shape(array.shape)[:-1]) > self.max_pixels:
            raise BadInput(
                f"has the shape {array.shape}.", "If it is really that large, raise `max-pixels`.", place=name
            )
        return array


def list_samples(load: Load, layout: ArrayLayout, listings: list[Listing], context: Context) -> Runs:
    """Lists the files as pictures, and then has them read as arrays."""
    found, name = list_files(load, listings, context), layout.column_name
    keys = {listing.split: listing.key for listing in listings}
    for run in found.runs:
        tree, names = run.files.pop("image")
        assert isinstance(tree, Tree)
        files = SampleFiles(tree, keys.get(run.split, listings[0].key), layout, load.max_pixels, context.scratch)
        run.files = {name: (files, names)} | run.files
    if layout.axes != GRID:
        first_files, names = found.runs[0].files[name]
        readable = (sample for sample in first_files.read_each(names[:8]) if not isinstance(sample, BadInput))
        first = next(readable, np.empty((0,) * len(layout.axes)))
        # Only the channels are fixed, so that the decode pass can name the files that differ.
        shape = (*(None for _ in layout.axes[:-1]), first.shape[-1] or None)
        del found.schema["image"]
        found.schema = {name: layout.column(first.dtype.name, shape)} | found.schema
    return found
