"""Measures and describes how a torchvision or Hugging Face export differs from the build."""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image

from zeromean.export.recipe import Recipe
from zeromean.serve.transform import Transform

_PROBES = 8


def differences(transform: Transform, recipe: Recipe, always_rounds_down: bool = False) -> list[str]:
    """Notes for the user. `always_rounds_down` is for a target that floors every crop's offsets."""
    write, errors = transform.pipeline.write, []
    for number in range(_PROBES):
        picture = _probe(number, recipe)
        ours = transform.apply(picture)[recipe.image]
        ours = ours.transpose(1, 2, 0) if write.layout == "chw" else ours
        levels = (ours * recipe.std + recipe.mean) * 255
        theirs = np.atleast_3d(np.asarray(_by_pillow(picture, recipe, always_rounds_down)))
        errors.append(abs(levels - theirs))
    largest, mean = max(error.max() for error in errors), np.mean([error.mean() for error in errors])
    notes = [
        f"Measured with Pillow on {len(errors)} generated pictures, it differs from the build by at most "
        f"{largest:.2f} levels in 255, and by {mean:.2f} on average."
    ]
    first = recipe.first_step
    if first and first.kind == "resize" and not first.exact:
        notes.append("A build may decode a large JPEG at half its size, a few levels off. `exact: true` does not.")
    if first and first.kind == "crop":
        notes.append("A picture smaller than the crop is padded with black, where the build writes `fill`.")
    if write.layout != "chw":
        notes.append("Its channels come first, where the build has them last.")
    if recipe.scales and write.dtype != "float32":
        notes.append(f"It gives float32, where the build has {write.dtype}.")
    if any(column.follows for column in transform.plan.loaded.values()):
        notes.append("It does not transform masks or boxes.")
    return notes


def _probe(number: int, recipe: Recipe) -> Image.Image:
    """A smooth picture with some grain. Each reaches the crop a pixel wider than the last, to try every rounding."""
    random, first = np.random.default_rng(number), recipe.first_step
    if first and first.shorter:
        height = max(375, first.shorter * 3 // 2)
        width = math.ceil((first.shorter * 4 // 3 + number) * height / first.shorter)
    else:
        size = first.size if first and first.size else (256, 256)
        height, width = (side * 3 // 2 + number for side in size)
    blotches = Image.fromarray(random.integers(256, size=(24, 24, 3), dtype=np.uint8))
    smooth = np.asarray(blotches.resize((width, height), Image.Resampling.BICUBIC))
    grainy = (smooth + random.normal(0, 6, smooth.shape)).clip(0, 255)
    return Image.fromarray(grainy.astype(np.uint8)).convert(recipe.mode)


def _by_pillow(picture: Image.Image, recipe: Recipe, always_rounds_down: bool) -> Image.Image:
    """Resizes and crops as the target does. It uses Pillow, so the target need not be installed."""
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
