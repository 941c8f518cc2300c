"""What the words in the name of a file, a folder or a value mean: a split, a mask, or a folder that is not a class."""

import re
from collections.abc import Iterable

_SPLITS = {word: word for word in ("train", "val", "valid", "validation", "dev", "eval", "holdout", "test")}
#: The split of each usual spelling.
SPLITS = _SPLITS | {"training": "train", "testing": "test", "t10k": "test", "validate": "val", "evaluation": "eval"}
#: A folder that is named with these words alone holds pictures of any class.
HOLDERS = {"image", "images", "img", "imgs", "jpeg", "jpg", "png", "data", "dataset", "set", "part", "split"}
PREDICTIONS = {"pred", "predict", "prediction"}
_NO_CLASS = {*HOLDERS, *SPLITS, *PREDICTIONS, "unlabeled", "unlabelled", "unknown", "extra", "public", "private"}
_MASKS = {"mask", "masks", "label", "labels", "annotation", "annotations", "ann", "annot", "manual", "trimap"}
_MASKS |= {"trimaps", "seg", "segs", "segmentation", "segmentations", "gt", "groundtruth", "truth"}
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(("0", "0.0", "false", "no"), False)
#: It spares most cells the search for words.
_SPLIT_HINT = re.compile("|".join(SPLITS), re.IGNORECASE)
_WORD = re.compile(r"t10k|(?:train|val|test)(?=(?:set|data|im[ag]|annot|mask|label))|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def words_in(name: str) -> list[str]:
    """
    >>> words_in("JPEGImages/trainannot_2017")
    ['jpeg', 'images', 'train', 'annot']
    """
    return [word.lower() for word in _WORD.findall(name)]


def split_in(name: str) -> str | None:
    """The split that the last part of a path names, as `test-00001.parquet` and `Training` do."""
    splits = {SPLITS[word] for word in words_in(name.rpartition("/")[2]) if word in SPLITS}
    return splits.pop() if len(splits) == 1 else None


def split_of_path(path: str) -> str | None:
    """The split of the first part of the path that names one."""
    return next(filter(None, map(split_in, path.split("/"))), None)


def besides_split(name: str) -> frozenset[str]:
    return frozenset(words_in(name)).difference(SPLITS)


def is_no_class(folder: str) -> bool:
    words = set(words_in(folder))
    return bool(words) and words <= _NO_CLASS


def speaks_of_masks(name: str) -> bool:
    return not _MASKS.isdisjoint(words_in(name))


def split_of_cell(column: str, cell: str) -> str | None:
    """The split that a cell names. `Training needed` and `bullet train` name none.

    >>> split_of_cell("Usage", "PublicTest"), split_of_cell("is_valid", "1"), split_of_cell("is_valid", "False")
    ('test', 'valid', 'train')
    """
    flag = _FLAGS.get(cell.lower())
    if flag is not None and words_in(column)[:1] == ["is"] and (split := split_in(column)):
        return split if flag else "test" if split == "train" else "train"
    return split_in(cell) if _SPLIT_HINT.search(cell) and is_no_class(cell) else None


def marked_splits(column: str, values: Iterable[str]) -> dict[str, str | None]:
    """The split of each distinct value, if most name one, among them train and another. Else nothing."""
    splits = {value: split_of_cell(column, value) for value in values}
    named = list(filter(None, splits.values()))
    return splits if "train" in named and set(named) != {"train"} and 2 * len(named) > len(splits) else {}
