"""A small Python file with a torchvision `Compose`. It holds numbers and fixed words, and no name from the data."""

from zeromean.core.stage import Standard
from zeromean.export.files import Export
from zeromean.export.recipe import differences, recipe_of
from zeromean.serve.transform import Transform

FILE_NAME = "transform.py"
MARK = b"# Exported by zeromean."

_FILE = '''\
{mark} `transform` takes a Pillow image and gives a tensor.
{notes}

from PIL import Image, ImageOps
from torchvision import transforms


def load(image):
    """Upright, with the background under what is transparent, as the build loaded it."""
    image = image.copy()
    for key in ("xmp", "XML:com.adobe.xmp", "Raw profile type exif"):  # the build heeds the orientation in EXIF alone
        image.info.pop(key, None)
    image = ImageOps.exif_transpose(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, {background}), image.convert("RGBA"))
    return image.convert("{mode}")


transform = transforms.Compose([
{steps}
])
'''


def export(transform: Transform) -> Export:
    recipe = recipe_of(transform, "torchvision")
    calls = [*(_call(stage) for _, stage in recipe.geometry), "ToTensor()" if recipe.scales else "PILToTensor()"]
    if recipe.scales and (recipe.mean.any() or (recipe.std != 1).any()):
        calls.append(f"Normalize(mean={recipe.mean.tolist()}, std={recipe.std.tolist()})")
    notes = differences(transform, recipe, round)
    text = _FILE.format(
        mark=MARK.decode(),
        notes="\n".join(f"# {note}" for note in notes),
        background=transform.pipeline.load.background_levels(),
        mode=recipe.mode,
        steps="\n".join(["    load,", *(f"    transforms.{call}," for call in calls)]),
    )
    return Export(text.encode(), notes)


def _call(stage: Standard) -> str:
    if stage.kind == "crop":
        return f"CenterCrop({stage.size})"
    return f"Resize({stage.shorter or stage.size}, transforms.InterpolationMode.{stage.filter.upper()})"
