"""The array that holds the labels of a stack."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import OptionError, ZeromeanError, listed, suggestion
from zeromean.core.schema import Column
from zeromean.core.source import Context
from zeromean.readers.arrays.finding import arrays_in
from zeromean.readers.arrays.stored import StoredArray
from zeromean.readers.listing import list_with_key, suffix_of

_LABEL_WORDS = ("label", "target")


def _words(array: StoredArray) -> set[str]:
    """The words and numbers in an array's name, without those that only give its format."""
    name = re.sub(r"idx\d|\.(npy|npz|gz)\b", "", array.name.lower())
    return set(re.findall(r"[a-z]+|\d+", name))


def _means_labels(word: str, also: tuple[str, ...] = ()) -> bool:
    return word == "y" or word.startswith((*_LABEL_WORDS, *also))


def _is_label_of(array: StoredArray, stack: StoredArray) -> bool:
    """Whether the names differ only as x_train and y_train, or train-images and train-labels, do."""
    differing = _words(array) - _words(stack)
    # An array called `classes` may hold class names, so it counts only if it has an entry for each row.
    also = ("class",) if array.shape[:1] == stack.shape[:1] else ()
    return bool(differing) and all(_means_labels(word, also) for word in differing)


class LabelFinder:
    """Looks among some arrays for the labels of a stack, at a cost that does not grow with their number."""

    def __init__(self, candidates: Sequence[StoredArray]) -> None:
        self._by_file: dict[str, dict[str, StoredArray]] = defaultdict(dict)
        # An inverted index. `train` in `y_train` must be in the stack's name too, so the rarest such word is the key.
        self._by_word: dict[str, list[StoredArray]] = defaultdict(list)
        counts = Counter(word for array in candidates for word in _words(array))
        for array in candidates:
            self._by_file[array.file][array.key] = array
            words = sorted(word for word in _words(array) if not _means_labels(word, ("class",)))
            if len(words) < len(_words(array)):
                self._by_word[min(words, key=counts.__getitem__, default="")].append(array)

    def by_name(self, stack: StoredArray) -> list[StoredArray]:
        """The arrays that are named like the stack's labels. If its own file has any, only those."""
        named = (array for word in ("", *sorted(_words(stack))) for array in self._by_word.get(word, ()))
        matches = [array for array in named if _is_label_of(array, stack)]
        return [array for array in matches if array.file == stack.file] or matches

    def labels_of(self, stack: StoredArray, named: str | None, context: Context) -> StoredArray | None:
        """The array that `labels` names, else the one that is named after the stack."""
        siblings = self._by_file[stack.file]
        if named in siblings:
            found = [siblings[named]]
        elif named and stack.key and not any(map(suffix_of, named.split("/"))):
            raise OptionError(
                f"`labels` names {named!r}, which is not an array in that file.", suggestion(named, siblings)
            )
        elif named:
            found = _arrays_at(named, context)
        else:
            found = self.by_name(stack)
        if len(found) > 1:
            fact = f"{listed(array.name for array in found)} could be its labels."
            raise ZeromeanError(fact, "Name one in `labels`.", place=stack.name, names_option=True)
        if found and (found[0].shape[:1] != stack.shape[:1] or len(found[0].shape) > 2):
            fact = f"is {found[0].shape}, but {stack.name} has {stack.shape[0]:,} rows."
            raise ZeromeanError(fact, "Give each row one label, or one vector.", place=found[0].name)
        return found[0] if found else None


def _arrays_at(path: str, context: Context) -> list[StoredArray]:
    listing = list_with_key(path, None, context, (), "array")
    arrays = {array.name: array for array in arrays_in(listing, context)}
    found = [array for array in arrays.values() if listing.key in ("", array.key)]
    if not found:
        raise OptionError(f"`labels` names {path!r}, which is not an array.", f"Choose from {listed(arrays)}.")
    return found


def label_vector(arrays: Sequence[StoredArray]) -> Column | None:
    """The label's column if a row has several labels, such as flags or measurements. Otherwise None."""
    lengths = {math.prod(array.shape[1:]) for array in arrays}
    if lengths <= {1}:
        return None
    if len(lengths) > 1:
        fact = f"the arrays of labels have {listed(sorted(lengths))} values a row."
        raise ZeromeanError(fact, "Give them all the same number.", place=arrays[0].name)
    for array in arrays:
        array.check_numbers()
    dtype = np.result_type(*{"uint8" if array.dtype.kind == "b" else array.dtype.name for array in arrays})
    return Column(kind="number", dtype=dtype.name, shape=tuple(lengths), role="target")


def label_values(labels: StoredArray, start: int, stop: int) -> Array:
    """A range of labels: names as text, whole numbers as int64, other numbers as float64. Vectors keep their type."""
    values = labels.rows(start, stop)
    if vector := label_vector([labels]):
        return np.ascontiguousarray(values, vector.dtype)
    values = values.ravel()
    if values.dtype.kind in "SU":
        return np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values
    labels.check_numbers()
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    return whole if (whole == values).all() else values.astype(np.float64)
