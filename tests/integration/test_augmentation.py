"""torchvision v2 and Albumentations on `scale: on-read` builds, through a DataLoader and into real models."""

import os

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from project import PIXELS, encoded, photo
from torch.utils.data import DataLoader
from torchvision import models, tv_tensors
from torchvision.transforms import v2

from zeromean import Dataset

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or its import asks the network for a newer version
import albumentations as A

V2 = v2.Compose([v2.RandomCrop(48), v2.RandomHorizontalFlip()])
ALBUMENTATIONS = A.Compose(
    [A.RandomCrop(48, 48), A.HorizontalFlip()], bbox_params=A.BboxParams("pascal_voc", label_fields=["labels"])
)


def with_torchvision(row):
    image, mask, boxes = V2(
        tv_tensors.Image(row["image"]),
        tv_tensors.Mask(row["mask"]),
        tv_tensors.BoundingBoxes(row["boxes"], format="XYXY", canvas_size=row["image"].shape[1:]),
    )
    return row | {"image": image, "mask": mask, "boxes": boxes}


def with_albumentations(row, seed):
    ALBUMENTATIONS.set_random_seed(seed)
    image = row["image"].transpose(1, 2, 0)
    result = ALBUMENTATIONS(image=image, mask=row["mask"], bboxes=row["boxes"], labels=row["box_labels"])
    moved = {"mask": result["mask"], "boxes": result["bboxes"], "box_labels": result["labels"]}
    return row | moved | {"image": result["image"].transpose(2, 0, 1)}


LIBRARIES = pytest.mark.parametrize("augment", [with_torchvision, with_albumentations])


@pytest.fixture
def scenes(project):
    """Eight copies of one dim picture with a white rectangle, which its mask and its box mark."""
    picture, mask = photo(0, (64, 64)) // 2, np.zeros((64, 64))
    picture[20:40, 24:34], mask[20:40, 24:34] = 255, 1
    for number in range(8):
        project.add(f"in/{number}.png", encoded(picture))
        project.add(f"masks/{number}.png", encoded(mask))
        project.add(f"labels/{number}.txt", f"1 {29 / 64} {30 / 64} {10 / 64} {20 / 64}\n")
    load = {"path": "in", "masks": "masks", "boxes": "labels"}
    return project.build(load, *PIXELS, format="parquet", scale="on-read", shard_size=3).out


@LIBRARIES
@pytest.mark.parametrize("persistent", [False, True])
def test_each_worker_and_epoch_draws_anew_and_masks_and_boxes_follow(scenes, augment, persistent):
    torch.manual_seed(0)
    options = {"num_workers": 2, "persistent_workers": persistent, "multiprocessing_context": "fork"}
    loader = DataLoader(Dataset(scenes, augment=augment), 4, collate_fn=list, **options)
    batches = [batch for _ in range(2) for batch in loader]
    assert len({tuple(row["image"].tobytes() for row in batch) for batch in batches}) == 4

    white = Dataset(scenes)[0]["image"][0, 20, 24]
    for row in (row for batch in batches for row in batch):
        [(left, top, right, bottom)] = row["boxes"].round().astype(int)
        inside = np.zeros((48, 48), bool)
        inside[top:bottom, left:right] = True
        assert_array_equal(row["image"][0] == white, inside)
        assert_array_equal(row["mask"], inside)
        assert_array_equal(row["box_labels"], np.int64([1]), strict=True)


def losses_of(model, loader, loss_of):
    optimizer, losses = torch.optim.Adam(model.parameters(), 1e-3), []
    for batch in (batch for _ in range(3) for batch in loader):
        loss = loss_of(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_a_segmenter_learns(scenes):
    torch.manual_seed(0)
    model = models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=2)
    rows = Dataset(scenes, augment=with_torchvision)

    def loss_of(batch):
        return torch.nn.functional.cross_entropy(model(batch["image"])["out"], batch["mask"].long())

    losses = losses_of(model, DataLoader(rows, 4, shuffle=True), loss_of)
    assert losses[-1] < losses[0]


def test_a_detector_learns(scenes):
    torch.manual_seed(0)
    already_scaled = {"image_mean": [0, 0, 0], "image_std": [1, 1, 1], "min_size": 48, "max_size": 48}
    model = models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=2, box_batch_size_per_image=16, **already_scaled
    )

    def loss_of(rows):
        images = [torch.from_numpy(row["image"]) for row in rows]
        targets = [
            {"boxes": torch.from_numpy(row["boxes"]), "labels": torch.from_numpy(row["box_labels"])} for row in rows
        ]
        return sum(model(images, targets).values())

    losses = losses_of(model, DataLoader(Dataset(scenes, augment=with_torchvision), 4, collate_fn=list), loss_of)
    assert np.isfinite(losses).all() and losses[-1] < losses[0]
