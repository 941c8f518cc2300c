"""Boxes and their classes, from COCO, YOLO and VOC annotations."""
