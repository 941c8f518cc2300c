"""Reduces a transform to what torchvision and Hugging Face can do: resize, crop, and (x / 255 - mean) / std."""

from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Floats
from zeromean.core.errors import listed
from zeromean.core.schema import images_in
from zeromean.core.stage import GridStage, RowStage, Standard, ValueStage
from zeromean.export.targets import refusal
from zeromean.serve.transform import Transform


class Recipe(NamedTuple):
    #: The name of the image's column.
    image: str
    #: Each resize or crop, with the name of its stage.
    geometry: list[tuple[str, Standard]]
    #: Pillow's name for the channels.
    mode: str
    #: One for each channel, on the scale of 0 to 1.
    mean: Floats
    std: Floats
    #: Whether it gives floats. Otherwise the pixels stay 8-bit.
    scales: bool

    @property
    def first_step(self) -> Standard | None:
        return self.geometry[0][1] if self.geometry else None


def recipe_of(transform: Transform, target: str) -> Recipe:
    plan = transform.plan
    name = _only_image(transform, target)
    channels = plan.loaded[name].shape[2] or 1
    geometry: list[tuple[str, Standard]] = []
    mean, std = np.zeros(channels), np.full(channels, 1 / 255)
    for step in sorted(plan.all_steps, key=lambda step: step.stage_index):
        word, stage = transform.pipeline.entries[step.stage_index].word, step.stage
        if step.measures or isinstance(stage, RowStage):
            continue
        standard = stage.standard() if isinstance(stage, GridStage) else None
        if standard:
            if standard.kind == "crop" and geometry and _outgrows(standard, geometry[-1][1]):
                raise refusal(word, target, f"{target} would pad with black, where the build writes `fill`")
            geometry.append((word, standard))
            continue
        if not isinstance(stage, ValueStage) or type(stage).affine is ValueStage.affine:
            raise refusal(word, target, f"{target} has no such step")
        affine = stage.affine(**step.arguments)
        if affine is None or np.ndim(affine[0]) > 1:
            raise refusal(word, target, f"{target} has only one fixed mean and std for each channel")
        center, scale = affine
        mean, std = mean + center * std, std * scale
    return Recipe(name, geometry, "L" if channels == 1 else "RGB", mean, std, plan.written[name].scaled)


def _only_image(transform: Transform, target: str) -> str:
    """The name of the image's column, if the transform takes nothing but an ordinary 8-bit picture."""
    plan = transform.plan
    images = images_in(plan.loaded)
    if not images:
        raise refusal("load", target, "the data is a table, which only `--to onnx` takes")
    followers = {name for name, column in plan.loaded.items() if column.follows}
    if others := sorted(plan.reads() - {images[0]} - followers):
        raise refusal("load", target, f"{target} takes one image, and the stages also work on {listed(others)}")
    image = plan.loaded[images[0]]
    if image.dtype != "uint8" or image.shape[2] not in (1, 3):
        raise refusal("load", target, f"the images are {image.shape[2]}-channel {image.dtype}, not 8-bit grey or RGB")
    for option in ("bands", "nodata", "frame", "depth"):
        if getattr(transform.pipeline.load, option) is not None:
            raise refusal("load", target, f"{target} has nothing like `{option}`")
    if image.nodata is not None:
        raise refusal("load", target, f"the files state a nodata value, which {target} would scale as a pixel")
    return images[0]


def _outgrows(crop: Standard, before: Standard) -> bool:
    """Whether the crop is larger than the result of the step before it, and so pads."""
    least = before.size or (before.shorter or 0,) * 2
    return any(want > have for want, have in zip(crop.size or (), least, strict=True))
