"""Pascal VOC's annotations: an XML file for each picture, with an `object` for each box."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from xml.etree import ElementTree

import numpy as np

from zeromean.core.errors import BadInput
from zeromean.core.source import Fault
from zeromean.readers.boxes.annotation import AnnotationFiles, Boxes, stated_size
from zeromean.readers.boxes.formats import starts_like_voc
from zeromean.readers.trees import Tree

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class Voc:
    """The `Annotations` of some XML files. They are read once for their classes, and again with their pictures."""

    mark: str | None = "box_difficult"
    lists_all_pictures = False

    def __init__(self, tree: Tree, names: Sequence[str]) -> None:
        self._tree, self.names, self.faults = tree, names, list[Fault]()
        self.classes: dict[str, int | str] = {}
        for content in tree.read_each(names):
            with suppress(BadInput):  # it is named when its picture is decoded
                objects = _root(content).findall("object") if isinstance(content, bytes) else []
                self.classes |= {name: name for name in map(_class_of, objects) if name}

    def file_set(self, classes: tuple[str, ...]) -> AnnotationFiles:
        return AnnotationFiles(self._tree, partial(parse, {name: number for number, name in enumerate(classes)}))

    def only_annotations(self, names: Sequence[str]) -> list[str]:
        contents = zip(names, self._tree.read_each(names), strict=True)
        return [name for name, content in contents if isinstance(content, bytes) and starts_like_voc(content)]


def parse(classes: Mapping[str, int], content: bytes | None) -> Boxes:
    """The corners are taken as they are written, as torchvision does. The parts of an object are not boxes."""
    root = _root(b"<annotation/>" if content is None else content)
    objects = root.findall("object")
    try:
        corners = [[float(box.findtext(f"bndbox/{corner}", "")) for corner in _CORNERS] for box in objects]
        labels = [classes[_class_of(box)] for box in objects]
        size = [float(root.findtext(f"size/{side}", "").strip() or 0) for side in ("height", "width")]
    except (ValueError, KeyError):
        remedy = "Give each object a `name`, and numbers for `xmin`, `ymin`, `xmax` and `ymax` in its `bndbox`."
        raise BadInput("lacks a name or a number.", remedy) from None
    difficult = [box.findtext("difficult", "").strip().lower() in ("1", "true") for box in objects]
    details = np.array(labels, np.int64), np.array(difficult, np.uint8)
    return Boxes(np.array(corners, np.float64).reshape(-1, 4), details, stated_size(*size))


def _root(content: bytes) -> ElementTree.Element:
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise BadInput(f"is not XML that can be read ({error}).", "Mend it, and save it as UTF-8.") from None
    if root.tag != "annotation":
        raise BadInput(f"holds <{root.tag}>, where VOC has <annotation>.", "Convert it to VOC.")
    return root


def _class_of(box: ElementTree.Element) -> str:
    return box.findtext("name", "").strip()
