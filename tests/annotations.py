"""The same boxes as COCO, YOLO and VOC files. A scene maps a picture's name to its (class, x1, y1, x2, y2) boxes."""

import json

import numpy as np
from project import encoded

SIZE = (100, 200)
CLASS_IDS = {"dog": 18, "car": 3, "ant": 90}


def coco(scene, size=SIZE, class_ids=CLASS_IDS, **more):
    images = [{"id": 7 * n, "file_name": name, "height": size[0], "width": size[1]} for n, name in enumerate(scene)]
    notes = [
        {"image_id": image["id"], "category_id": class_ids[kind], "bbox": [x1, y1, x2 - x1, y2 - y1], **more}
        for image, boxes in zip(images, scene.values(), strict=True)
        for kind, x1, y1, x2, y2 in boxes
    ]
    categories = [{"id": number, "name": name} for name, number in class_ids.items()]
    return json.dumps({"images": images, "annotations": notes, "categories": categories})


def yolo(boxes, size=SIZE):
    height, width = size
    shares = [
        (
            list(CLASS_IDS).index(kind),
            (x1 + x2) / 2 / width,
            (y1 + y2) / 2 / height,
            (x2 - x1) / width,
            (y2 - y1) / height,
        )
        for kind, x1, y1, x2, y2 in boxes
    ]
    return "".join(" ".join(map(str, line)) + "\n" for line in shares)


def voc(boxes, size=SIZE, more=""):
    objects = "".join(
        f"<object><name>{kind}</name>{more}<bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
        "</bndbox></object>"
        for kind, x1, y1, x2, y2 in boxes
    )
    return f"<annotation><size><width>{size[1]}</width><height>{size[0]}</height></size>{objects}</annotation>"


def annotated(format, scene, size=SIZE):
    """The files of a folder of annotations."""
    if format == "coco":
        return {"coco.json": coco(scene, size)}
    write, suffix = {"yolo": (yolo, "txt"), "voc": (voc, "xml")}[format]
    files = {f"{name.rpartition('.')[0]}.{suffix}": write(boxes, size) for name, boxes in scene.items()}
    return files | ({"classes.txt": "\n".join(CLASS_IDS)} if format == "yolo" else {})


def blank(names, size=SIZE):
    """Pictures that differ, so that none is a copy of another."""
    return {name: encoded(np.full(size, number)) for number, name in enumerate(names)}
