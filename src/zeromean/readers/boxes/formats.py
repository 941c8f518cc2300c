"""Tells COCO, VOC and YOLO files from others, by their suffixes and their first bytes."""

import re
from collections.abc import Callable, Sequence

from zeromean.readers.listing import Listing
from zeromean.readers.names import spread
from zeromean.readers.walking import clutter

_FILES_TRIED, _BYTES_TRIED = 32, 1 << 16
#: In YOLO's files a share may pass 1 a little, where a box reaches over the edge. Far more is a number of pixels.
LARGEST_SHARE = 2


def starts_like_coco(content: bytes) -> bool:
    return bool(re.search(rb'"(?:images|annotations|categories)"\s*:\s*\[\s*[{\]]', content))


def starts_like_voc(content: bytes) -> bool:
    return b"<annotation>" in content or b"<annotation " in content


def starts_like_yolo(content: bytes) -> bool:
    """Whether the first line is five numbers or more. An empty file has the labels of a picture with no objects."""
    lines = content.decode("utf-8-sig", "replace").strip().splitlines()
    try:
        return not lines or len([float(word) for word in lines[0].split()[:5]]) == 5
    except ValueError:
        return False


SUFFIXES = {"COCO": ".json", "VOC": ".xml", "YOLO": ".txt"}
_TESTS: dict[str, Callable[[bytes], bool]] = {
    "COCO": starts_like_coco,
    "VOC": starts_like_voc,
    "YOLO": starts_like_yolo,
}


def has_yolo_boxes(listing: Listing, names: Sequence[str]) -> bool:
    """Whether some line is a class and four shares. Sets of polygons or keypoints have no such line."""
    contents = (listing.read(name, _BYTES_TRIED) for name in spread(names, _FILES_TRIED))
    lines = (line for content in contents for line in content.splitlines()[:100])
    rows = (line.split() for line in lines if starts_like_yolo(line))
    return any(len(row) == 5 and max(map(float, row[1:])) <= LARGEST_SHARE for row in rows)


def files_by_format(listing: Listing, names: Sequence[str]) -> dict[str, list[str]]:
    """The COCO files among the names. And all XML or text files, if one of those tried is VOC or YOLO."""
    hidden, found = clutter(names), {}
    for format, suffix in SUFFIXES.items():
        # A COCO file is known by its content, so it counts even as `.annotations.json`.
        visible = (name for name in names if name not in hidden or (format == "COCO" and _is_dot_file(name)))
        files = [name for name in visible if name.lower().endswith(suffix)]
        recognised = [name for name in spread(files, _FILES_TRIED) if _TESTS[format](listing.read(name, _BYTES_TRIED))]
        if recognised:
            found[format] = recognised if format == "COCO" else files
    return found


def _is_dot_file(name: str) -> bool:
    """Hidden by its own name alone, and no copy that macOS made."""
    folder, _, base = name.rpartition("/")
    return not base.startswith("._") and not clutter([f"{folder}/"])
