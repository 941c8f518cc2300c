"""preprocessor_config.json, for `AutoImageProcessor`."""

import json
from typing import Any

from PIL import Image

from zeromean.export.differences import differences
from zeromean.export.recipe import recipe_of
from zeromean.export.targets import Export, refusal
from zeromean.serve.transform import Transform

FILE_NAME = "preprocessor_config.json"
MARK = b'"exported_by": "zeromean"'


def export(transform: Transform) -> Export:
    recipe = recipe_of(transform, "huggingface")
    config: dict[str, Any] = {
        "exported_by": "zeromean",
        "image_processor_type": "CLIPImageProcessor",  # it does these steps and no others
        "do_convert_rgb": recipe.mode == "RGB",
        "do_resize": False,
        "do_center_crop": False,
        "do_rescale": recipe.scales,
        "rescale_factor": 1 / 255,
        "do_normalize": recipe.scales,
        "image_mean": recipe.mean.tolist(),
        "image_std": recipe.std.tolist(),
    }
    for word, stage in recipe.geometry:
        is_crop = stage.kind == "crop"
        if config["do_center_crop"] or (config["do_resize"] and not is_crop):
            raise refusal(word, "huggingface", "huggingface has only one resize and then one crop")
        if is_crop:
            config |= {"do_center_crop": True, "crop_size": _size(stage.size)}
        elif stage.filter == "box":
            raise refusal(word, "huggingface", "the default backend of huggingface has no box filter")
        else:
            size = _size(stage.size) if stage.size else {"shortest_edge": stage.shorter}
            config |= {"do_resize": True, "size": size, "resample": Image.Resampling[stage.filter.upper()].value}
    notes = differences(transform, recipe, always_rounds_down=True)
    if any(stage.kind == "crop" and not stage.rounds_down for _, stage in recipe.geometry):
        notes.insert(
            1,
            "Hugging Face floors the crop offset, where the build rounds it to even: "
            "a margin of 3, 7, 11... pixels shifts the picture by one. To match, set `round: down`.",
        )
    notes.append(f"Give it upright, opaque Pillow images of mode {recipe.mode}: it does not read EXIF or transparency.")
    if config["do_resize"]:
        notes.append('With `backend="pil"` it resizes as was measured. Its torchvision backend rounds differently.')
    return Export(json.dumps(config, indent=2).encode() + b"\n", notes)


def _size(size: tuple[int, int] | None) -> dict[str, int]:
    return dict(zip(("height", "width"), size or (), strict=True))
