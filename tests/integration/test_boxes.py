"""Boxes beside torchvision v2's."""

import numpy as np
import pytest
import torch
from annotations import coco
from numpy.testing import assert_allclose
from project import encoded
from torchvision import tv_tensors
from torchvision.transforms import v2

import zeromean


def letterbox(image, boxes):
    image, boxes = v2.Resize(None, max_size=64)(image, boxes)
    rows, columns = (70 - side for side in image.shape[1:])
    return v2.Pad([columns // 2, rows // 2, columns - columns // 2, rows - rows // 2])(image, boxes)


def second_tile(image, boxes):
    return v2.functional.crop(image, 0, 25, 30, 30), v2.functional.crop(boxes, 0, 25, 30, 30)


CHAINS = {
    "stretch": ([{"resize": {"size": [31, 47]}}], v2.Resize((31, 47))),
    "crop": (
        [{"resize": {"shorter": 50}}, {"center-crop": {"size": 43}}],
        v2.Compose([v2.Resize(50), v2.CenterCrop(43)]),
    ),
    # With a padding of 3, 7, 11... pixels, torchvision's boxes are one pixel off its own image.
    "crop that pads": ([{"center-crop": {"size": 102}}], v2.CenterCrop(102)),
    "letterbox": ([{"resize": {"longer": 64}}, {"pad": {"size": 70}}], letterbox),
    "tile": ([{"tile": {"size": 30, "stride": 25}}], second_tile),
}


@pytest.mark.parametrize("size", [(77, 130), (131, 90), (64, 64)])
@pytest.mark.parametrize(("stages", "peer"), CHAINS.values(), ids=CHAINS)
def test_boxes_move_as_torchvision_moves_them(project, stages, peer, size):
    corners = np.sort(np.random.default_rng(0).random((40, 2, 2)) * size[::-1], axis=1).reshape(-1, 4)
    project.add("in/a.png", encoded(np.zeros(size)))
    project.add("coco.json", coco({"a.png": [("dog", *box) for box in corners.tolist()]}, size))
    project.build({"path": "in", "boxes": "coco.json"}, *stages)
    row = zeromean.Dataset(project.out)[1 if peer is second_tile else 0]

    boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=size)
    image, boxes = peer(tv_tensors.Image(torch.zeros(1, *size)), boxes)
    expected = v2.functional.clamp_bounding_boxes(boxes).numpy()
    assert row["image"].shape == image.shape
    assert_allclose(row["boxes"], expected[(expected[:, 2:] > expected[:, :2]).all(1)], atol=1e-3)
