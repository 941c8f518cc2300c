"""If a build read one array file for each sample, `Transform.apply` also takes the path of such a file."""

import os
from tempfile import TemporaryDirectory
from typing import Any

from zeromean.core.errors import BadInput
from zeromean.readers.arrays.paths import file_and_key
from zeromean.readers.arrays.samples import SampleFiles
from zeromean.readers.listing import is_array_file
from zeromean.readers.trees import Tree
from zeromean.routing.array_layout import ArrayLayout
from zeromean.routing.load import Load
from zeromean.system import storage


def read_if_path(value: Any, load: Load) -> Any:
    """The array in the file that `value` names, with its channels last. Any other value is returned as it is."""
    if not load.layout or not isinstance(value, str | os.PathLike):
        return value
    path, key = file_and_key(os.fspath(value), ".")
    if not is_array_file(path):
        return value
    folder, name = storage.resolve(".", path).replace(os.sep, "/").rsplit("/", 1)
    layout = ArrayLayout(load.layout.removeprefix("n"))
    with TemporaryDirectory(prefix="zeromean-") as scratch:
        [sample] = SampleFiles(Tree(folder), key, layout, load.max_pixels, scratch).read_each([name])
    if isinstance(sample, BadInput):
        raise BadInput(sample.fact, sample.remedy, place=storage.shown(os.fspath(value)))
    return sample
