"""Boxes and their classes, from COCO, YOLO and VOC annotations."""

from zeromean.readers.boxes.finding import box_format

__all__ = ["box_format"]
