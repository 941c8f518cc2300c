"""COCO's annotations: one JSON file with the lists `images`, `annotations` and `categories`.

Three quarters of such a file are outlines, which are not needed. They are cut out block by block as it is read, so the
whole file is never in memory. The boxes are then kept in one array, sorted by picture.
"""

import re
from array import array
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import BadInput, ZeromeanError, listed
from zeromean.core.source import Fault
from zeromean.readers.boxes.annotation import Boxes, distinct, stated_size

_BLOCK = 4 << 20
#: A list of numbers that is known to be whole, since the next key or the object's end follows. Or a run-length code.
_OUTLINE = re.compile(
    rb'"(?:segmentation|keypoints|counts)"\s*:\s*(?:\[[^"{}]*\](?=\s*(?:\}|,\s*"\w+"\s*:))|"[0-o]*(?<!\\)")'
)
#: The columns of the array of boxes.
_PICTURE, _CLASS, _CROWD, _BBOX = 0, 1, 2, slice(3, 7)
_UNKNOWN = -1


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str
    height: float | None = None
    width: float | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    #: Left, top, width and height.
    bbox: list[float]
    iscrowd: bool | None = None


class _Category(msgspec.Struct):
    id: int
    name: str | int
    supercategory: object = None


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    #: Decoded one by one, since an object for each would take five times the room of the array.
    annotations: list[msgspec.Raw]


class _Picture(NamedTuple):
    size: tuple[int, int] | None
    #: Its rows of the array of boxes.
    start: int
    stop: int


class CocoBoxes(NamedTuple):
    """The file set of a COCO file. A name is a picture's `file_name`."""

    pictures: dict[str, _Picture]
    boxes: Array
    #: For each category of the file, the number of its class.
    classes: Array
    #: The file's name, for messages.
    file: str

    def only(self, names: Sequence[str]) -> "CocoBoxes":
        pictures, parts, count = {}, [self.boxes[:0]], 0
        for name in names:
            size, start, stop = self.pictures[name]
            pictures[name] = _Picture(size, count, count + stop - start)
            parts.append(self.boxes[start:stop])
            count += stop - start
        return CocoBoxes(pictures, np.concatenate(parts), self.classes, self.file)

    def size(self, name: str) -> int:
        return 0

    def read_each(self, names: Sequence[str]) -> Iterator[Boxes | BadInput]:
        for name in names:
            size, start, stop = self.pictures[name]
            boxes = self.boxes[start:stop]
            if (boxes[:, _CLASS] == _UNKNOWN).any():
                yield BadInput("has a box whose `category_id` is not among the `categories`.", "Add that category.")
                continue
            corners = boxes[:, _BBOX].copy()
            corners[:, 2:] += corners[:, :2]  # COCO gives a width and a height
            details = self.classes[boxes[:, _CLASS].astype(np.intp)], boxes[:, _CROWD].astype(np.uint8)
            yield Boxes(corners, details, size, file=self.file)


class Coco:
    """The `Annotations` of one file, which messages call `shown`."""

    mark: str | None = "box_crowd"
    lists_all_pictures = True

    def __init__(self, file: BinaryIO, shown: str) -> None:
        try:
            document = msgspec.json.decode(_without_outlines(file), type=_File, strict=False)
            categories = sorted(document.categories, key=lambda category: category.id)
            _check_unique(document, shown)
            boxes, strays = _boxes(document, [category.id for category in categories])
        except msgspec.ValidationError as error:
            remedy = "It needs `images`, `categories`, and `annotations` with a `bbox` each."
            raise ZeromeanError(f"is not a COCO file of boxes: {error}.", remedy, place=shown) from None
        except (msgspec.DecodeError, UnicodeDecodeError):
            remedy = "See that it is whole, in UTF-8, and has no NaN."
            raise ZeromeanError("is not valid JSON.", remedy, place=shown) from None
        images, self._name = document.images, shown.replace("\\", "/").rpartition("/")[2]
        del document
        self._boxes = boxes[np.argsort(boxes[:, _PICTURE], kind="stable")]
        edges = np.searchsorted(self._boxes[:, _PICTURE], np.arange(len(images) + 1)).tolist()
        self._pictures = {
            image.file_name: _Picture(stated_size(image.height or 0, image.width or 0), start, stop)
            for image, start, stop in zip(images, edges, edges[1:], strict=False)
        }
        self.names: Sequence[str] = list(self._pictures)
        names = distinct(list(_numbered_names(categories)))
        self.classes: dict[str, int | str] = {name: kind.id for name, kind in zip(names, categories, strict=True)}
        fact = f"has boxes in {shown}, but is not among its `images`."
        remedy = "Add it there, or remove its boxes."
        self.faults = [Fault(f"(image_id {stray})", None, fact, remedy, is_unusable=True) for stray in strays]

    def file_set(self, classes: tuple[str, ...]) -> CocoBoxes:
        numbers = {name: number for number, name in enumerate(classes)}
        by_category = np.array([numbers[name] for name in self.classes], np.int64)
        return CocoBoxes(self._pictures, self._boxes, by_category, self._name)

    def only_annotations(self, names: Sequence[str]) -> list[str]:
        return list(names)


def _numbered_names(categories: list[_Category]) -> Iterator[tuple[int, str]]:
    """Roboflow lists the whole set as a category with no boxes. A class of the same name keeps it."""
    namesakes = {category.name for category in categories if category.supercategory == category.name}
    for category in categories:
        is_whole_set = category.supercategory == "none" and category.name in namesakes
        yield category.id, f"{category.name} ({category.id})" if is_whole_set else str(category.name)


def _without_outlines(file: BinaryIO) -> bytearray:
    """An outline that lies across two blocks stays, which does no harm."""
    text = bytearray()
    while block := file.read(_BLOCK):
        text += _OUTLINE.sub(b'"":0', block if text else block.removeprefix(BOM_UTF8))
    return text


def _check_unique(document: _File, shown: str) -> None:
    keys: dict[str, list[object]] = {
        "images have the `id`": [str(image.id) for image in document.images],
        "images have the `file_name`": [image.file_name for image in document.images],
        "categories have the `id`": [category.id for category in document.categories],
    }
    for fact, values in keys.items():
        if repeated := [value for value, count in Counter(values).items() if count > 1]:
            raise ZeromeanError(f"several {fact} {listed(repeated)}.", "Give each its own.", place=shown)


def _boxes(document: _File, category_ids: list[int]) -> tuple[Array, list[str]]:
    """The array of boxes, and the ids of pictures that only `annotations` has."""
    pictures = {str(image.id): number for number, image in enumerate(document.images)}
    categories = {category_id: number for number, category_id in enumerate(category_ids)}
    decode = msgspec.json.Decoder(_Annotation, strict=False).decode
    numbers, strays = array("d"), dict[str, None]()
    for box in map(decode, document.annotations):
        picture = pictures.get(str(box.image_id))
        if picture is None:
            strays[str(box.image_id)] = None
            continue
        numbers.extend((picture, categories.get(box.category_id, _UNKNOWN), bool(box.iscrowd)))
        numbers.extend(box.bbox if len(box.bbox) == 4 else (0, 0, 0, 0))  # which is refused, as it has no area
    return np.frombuffer(numbers).reshape(-1, _BBOX.stop), list(strays)
