"""What torchvision and Hugging Face can do to a picture: resize, crop, and (x / 255 - mean) / std."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from zeromean.core.batch import Floats
from zeromean.core.errors import listed
from zeromean.core.schema import images_in
from zeromean.core.stage import GridStage, RowStage, Standard, ValueStage
from zeromean.export.files import refusal
from zeromean.serve.transform import Transform

_PROBES = 8


class Recipe(NamedTuple):
    #: The column, and its geometry with the word of each stage.
    image: str
    geometry: list[tuple[str, Standard]]
    #: Pillow's name for the channels.
    mode: str
    #: One a channel, on the scale of 0 to 1.
    mean: Floats
    std: Floats
    #: Otherwise the pixels stay 8-bit.
    scales: bool


def recipe_of(transform: Transform, target: str) -> Recipe:
    pipeline, plan = transform.pipeline, transform.plan
    if not (images := images_in(plan.loaded)):
        raise refusal("load", target, "it gives a table, which only `--to onnx` takes")
    if others := sorted(plan.reads() - {images[0], *(name for name in plan.loaded if plan.loaded[name].follows)}):
        raise refusal("load", target, f"it takes one image, and the stages also work on {listed(others)}")
    name, image, load = images[0], plan.loaded[images[0]], pipeline.load
    if image.dtype != "uint8" or image.shape[2] not in (1, 3):
        raise refusal("load", target, f"it gives {image.shape[2]}-channel {image.dtype}, not 8-bit grey or RGB")
    for option in ("bands", "nodata", "frame", "depth"):
        if getattr(load, option) is not None:
            raise refusal("load", target, f"it has no `{option}`")
    if image.nodata is not None:
        raise refusal("load", target, "it has no nodata, which the files state")
    geometry: list[tuple[str, Standard]] = []
    mean, std = np.zeros(image.shape[2]), np.full(image.shape[2], 1 / 255)
    for step in sorted((*plan.early, *plan.steps), key=lambda step: step.at):
        word, stage = pipeline.entries[step.at].word, step.stage
        if step.measures or isinstance(stage, RowStage):
            continue
        if isinstance(stage, GridStage) and (standard := stage.standard()):
            if standard.kind == "crop" and geometry and _outgrows(standard, geometry[-1][1]):
                raise refusal(word, target, "it would pad with black, where the build writes `fill`")
            geometry.append((word, standard))
            continue
        if not isinstance(stage, ValueStage) or type(stage).affine is ValueStage.affine:
            raise refusal(word, target, "it has no such step")
        affine = stage.affine(**step.arguments)
        if affine is None or np.ndim(affine[0]) > 1:
            raise refusal(word, target, "it has only one fixed mean and std for each channel of the image")
        mean, std = mean + affine[0] * std, std * affine[1]
    return Recipe(name, geometry, "L" if len(mean) == 1 else "RGB", mean, std, plan.written[name].scaled)


def _outgrows(crop: Standard, before: Standard) -> bool:
    """Whether the crop pads ordinary pictures."""
    least = before.size or (before.shorter or 0,) * 2
    return any(want > have for want, have in zip(crop.size or (), least, strict=True))


def differences(transform: Transform, recipe: Recipe, always_rounds_down: bool = False) -> list[str]:
    """What to tell the user. A target that `always_rounds_down` does so whatever a crop's `round` says."""
    write, gaps = transform.pipeline.write, []
    for number in range(_PROBES):
        picture = _probe(number, recipe)
        ours = transform.apply(picture)[recipe.image]
        ours = ours.transpose(1, 2, 0) if write.layout == "chw" else ours
        levels = (ours * recipe.std + recipe.mean) * 255
        gaps.append(abs(levels - np.atleast_3d(np.asarray(_by_pillow(picture, recipe, always_rounds_down)))))
    largest, mean = max(gap.max() for gap in gaps), np.mean([gap.mean() for gap in gaps])
    notes = [
        f"Measured with Pillow on {len(gaps)} generated pictures, it differs from the build by at most "
        f"{largest:.2f} levels in 255, and by {mean:.2f} on average."
    ]
    if any(first.kind == "resize" and not first.exact for _, first in recipe.geometry[:1]):
        notes.append("A build may decode a large JPEG at half its size, a few levels off. `exact: true` does not.")
    if any(first.kind == "crop" for _, first in recipe.geometry[:1]):
        notes.append("A picture smaller than the crop is padded with black, where the build writes `fill`.")
    if write.layout != "chw":
        notes.append("Its channels come first, where the build has them last.")
    if recipe.scales and write.dtype != "float32":
        notes.append(f"It gives float32, where the build has {write.dtype}.")
    if any(column.follows for column in transform.plan.loaded.values()):
        notes.append("It does not transform masks or boxes.")
    return notes


def _probe(number: int, recipe: Recipe) -> Image.Image:
    """Smooth colours with some grain. Each reaches the crop a pixel wider, so every rounding of the offset shows."""
    random, first = np.random.default_rng(number), recipe.geometry[0][1] if recipe.geometry else None
    if first and first.shorter:
        height = max(375, first.shorter * 3 // 2)
        width = math.ceil((first.shorter * 4 // 3 + number) * height / first.shorter)
    else:
        height, width = (side * 3 // 2 + number for side in (first and first.size) or (256, 256))
    blotches = Image.fromarray(random.integers(256, size=(24, 24, 3), dtype=np.uint8))
    smooth = np.asarray(blotches.resize((width, height), Image.Resampling.BICUBIC))
    grainy = (smooth + random.normal(0, 6, smooth.shape)).clip(0, 255)
    return Image.fromarray(grainy.astype(np.uint8)).convert(recipe.mode)


def _by_pillow(picture: Image.Image, recipe: Recipe, always_rounds_down: bool) -> Image.Image:
    """What the target does to a Pillow image, since the target itself need not be installed."""
    for _, stage in recipe.geometry:
        sides = picture.height, picture.width
        height, width = stage.size or (int((stage.shorter or 0) * side / min(sides)) for side in sides)
        if stage.kind == "resize":
            picture = picture.resize((width, height), Image.Resampling[stage.filter.upper()])
        else:
            offset: Callable[[float], int] = math.floor if always_rounds_down or stage.rounds_down else round
            left, top = offset((picture.width - width) / 2), offset((picture.height - height) / 2)
            picture = picture.crop((left, top, left + width, top + height))
    return picture
