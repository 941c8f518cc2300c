"""What torchvision and Hugging Face can do to a picture: resize, crop, and (x / 255 - mean) / std."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from zeromean.core.batch import Floats
from zeromean.core.stage import RowStage, divisor, sides
from zeromean.export.files import refusal
from zeromean.plan.step import Step
from zeromean.serve.transform import Transform
from zeromean.stages.center_crop import CenterCrop
from zeromean.stages.normalize import Normalize
from zeromean.stages.resize import Resize
from zeromean.stages.to_unit_range import ToUnitRange

_PROBES = 8


class Recipe(NamedTuple):
    geometry: list[Resize | CenterCrop]
    #: Pillow's name for the channels.
    mode: str
    #: One a channel, on the scale of 0 to 1.
    mean: Floats
    std: Floats
    #: Otherwise the pixels stay 8-bit.
    scales: bool


def recipe_of(transform: Transform, target: str) -> Recipe:
    pipeline, plan = transform.pipeline, transform.plan
    if not transform.takes_images:
        raise refusal("load", target, "it gives a table, which only `--to onnx` takes")
    image, load = plan.loaded["image"], pipeline.load
    if image.dtype != "uint8" or image.shape[2] not in (1, 3):
        raise refusal("load", target, f"it gives {image.shape[2]}-channel {image.dtype}, not 8-bit grey or RGB")
    for option in ("bands", "nodata", "frame", "depth"):
        if getattr(load, option) is not None:
            raise refusal("load", target, f"it has no `{option}`")
    geometry: list[Resize | CenterCrop] = []
    mean, std = np.zeros(image.shape[2]), np.full(image.shape[2], 1 / 255)
    for step in (*plan.early, *plan.steps):
        word, stage = pipeline.entries[step.at].word, step.stage
        if step.measures or isinstance(stage, RowStage):
            continue
        if word.endswith(".py") or not isinstance(stage, Resize | CenterCrop | ToUnitRange | Normalize):
            raise refusal(word, target, "it has no such step")
        if isinstance(stage, Resize | CenterCrop):
            if isinstance(stage, CenterCrop) and geometry and _outgrows(stage, geometry[-1]):
                raise refusal(word, target, "it would pad with black, where the build writes `fill`")
            geometry.append(stage)
        elif step.names != ("image",) or not step.columnwise or any(v.ndim > 1 for v in step.arguments.values()):
            raise refusal(word, target, "it has only one fixed mean and std for each channel of the image")
        else:
            center, scale = _center_and_scale(step)
            mean, std = mean + center * std, std * scale
    return Recipe(geometry, "L" if len(mean) == 1 else "RGB", mean, std, plan.written["image"].scaled)


def _outgrows(crop: CenterCrop, before: Resize | CenterCrop) -> bool:
    """Whether the crop pads ordinary pictures."""
    least = sides(before.size or getattr(before, "shorter", 0))
    return any(want > have for want, have in zip(sides(crop.size), least, strict=True))


def _center_and_scale(step: Step) -> tuple[Floats, Floats]:
    """The step as (x - center) / scale."""
    fitted = step.arguments
    if not isinstance(step.stage, Normalize):
        return fitted["low"], divisor(fitted["high"] - fitted["low"])
    low, high = step.stage.range
    scale = fitted["scale"] / (high - low)
    return fitted["center"] - low * scale, scale


def differences(transform: Transform, recipe: Recipe, offset: Callable[[float], int]) -> list[str]:
    """`offset` rounds the crop's margin as the target does."""
    write, gaps = transform.pipeline.write, []
    for number in range(_PROBES):
        picture = _probe(number, recipe)
        ours = transform.apply(picture)["image"]
        ours = ours.transpose(1, 2, 0) if write.layout == "chw" else ours
        levels = (ours * recipe.std + recipe.mean) * 255
        gaps.append(abs(levels - np.atleast_3d(np.asarray(_by_pillow(picture, recipe, offset)))))
    largest, mean = max(gap.max() for gap in gaps), np.mean([gap.mean() for gap in gaps])
    notes = [
        f"Measured with Pillow on {len(gaps)} generated pictures, it differs from the build by at most "
        f"{largest:.2f} levels in 255, and by {mean:.2f} on average."
    ]
    if any(isinstance(stage, Resize) and not stage.exact for stage in recipe.geometry[:1]):
        notes.append("A build may decode a large JPEG at reduced scale, up to 5 levels off. `exact: true` does not.")
    if recipe.geometry and isinstance(recipe.geometry[0], CenterCrop):
        notes.append("A picture smaller than the crop is padded with black, where the build writes `fill`.")
    if write.layout != "chw":
        notes.append("Its channels come first, where the build has them last.")
    if recipe.scales and write.dtype != "float32":
        notes.append(f"It gives float32, where the build has {write.dtype}.")
    if "mask" in transform.plan.loaded:
        notes.append("It does not transform masks.")
    return notes


def _probe(number: int, recipe: Recipe) -> Image.Image:
    """Smooth colours with some grain. Each reaches the crop a pixel wider, so every rounding of the offset shows."""
    random, first = np.random.default_rng(number), next(iter(recipe.geometry), None)
    if isinstance(first, Resize) and first.shorter:
        height = max(375, first.shorter * 3 // 2)
        width = math.ceil((first.shorter * 4 // 3 + number) * height / first.shorter)
    else:
        height, width = (side * 3 // 2 + number for side in sides(first.size if first and first.size else 256))
    blotches = Image.fromarray(random.integers(256, size=(24, 24, 3), dtype=np.uint8))
    smooth = np.asarray(blotches.resize((width, height), Image.Resampling.BICUBIC))
    grainy = (smooth + random.normal(0, 6, smooth.shape)).clip(0, 255)
    return Image.fromarray(grainy.astype(np.uint8)).convert(recipe.mode)


def _by_pillow(picture: Image.Image, recipe: Recipe, offset: Callable[[float], int]) -> Image.Image:
    """What the target does to a Pillow image, since the target itself need not be installed."""
    for stage in recipe.geometry:
        height, width = stage.size_after(picture.height, picture.width)
        assert height and width
        if isinstance(stage, Resize):
            picture = picture.resize((width, height), Image.Resampling[stage.filter.upper()])
        else:
            left, top = offset((picture.width - width) / 2), offset((picture.height - height) / 2)
            picture = picture.crop((left, top, left + width, top + height))
    return picture
