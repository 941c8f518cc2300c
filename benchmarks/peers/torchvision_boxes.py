"""torchvision v2 as an expert uses it for detection: native decoding, uint8 resizing, pixels kept in RAM."""

import json
from collections import defaultdict

import numpy as np
import torch
from common import OUTPUT, SOURCE, WORKERS, PixelSums, report, standardize
from torchvision import io, ops, tv_tensors
from torchvision.transforms import v2

SIDE = 320


class Letterboxed(torch.utils.data.Dataset):
    """COCO's pictures and boxes, with the longer side resized and the shorter one padded."""

    def __init__(self):
        with open(f"{SOURCE}/instances.json") as file:
            coco = json.load(file)
        self.pictures, self.objects = coco["images"], defaultdict(list)
        for annotation in coco["annotations"]:
            self.objects[annotation["image_id"]].append(annotation)
        self.resize = v2.Resize(None, max_size=SIDE)

    def __len__(self):
        return len(self.pictures)

    def __getitem__(self, index):
        picture = self.pictures[index]
        objects = self.objects[picture["id"]]
        image = io.decode_image(f"{SOURCE}/images/{picture['file_name']}", mode="RGB")
        corners = ops.box_convert(torch.tensor([each["bbox"] for each in objects]), "xywh", "xyxy")
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=image.shape[1:])
        image, boxes = self.resize(image, boxes)
        height, width = image.shape[1:]
        top, left = (SIDE - height) // 2, (SIDE - width) // 2
        padding = [left, top, SIDE - width - left, SIDE - height - top]
        image, boxes = v2.functional.pad(image, padding), v2.functional.pad(boxes, padding)
        return image, (top, left, height, width), boxes.numpy(), [each["category_id"] for each in objects]


def collate(rows):
    images, *others = zip(*rows, strict=True)
    return torch.stack(images), *others


def job():
    torch.set_num_threads(1)
    sums, kept, all_boxes, all_labels = PixelSums(), [], [], []
    loader = torch.utils.data.DataLoader(Letterboxed(), 8, num_workers=WORKERS, collate_fn=collate)
    for images, windows, boxes, labels in loader:
        sums.add(images.numpy())
        kept.append((images.numpy().copy(), windows))
        all_boxes += boxes
        all_labels += labels
    sums.count = sum(height * width for _, windows in kept for _, _, height, width in windows)  # padding is no data
    mean, std = sums.result()
    with open(OUTPUT, "wb") as file:
        for images, windows in kept:
            scaled = standardize(images, mean, std)
            for image, (top, left, height, width) in zip(scaled, windows, strict=True):
                image[:, :top] = image[:, top + height :] = image[:, :, :left] = image[:, :, left + width :] = 0
            file.write(scaled)
        for array in (np.concatenate(all_boxes), np.concatenate(all_labels), np.array(list(map(len, all_labels)))):
            file.write(array)
    return std / 255


report(job)
