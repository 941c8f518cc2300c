"""A small Python file with a torchvision `Compose`. It holds numbers and fixed words, and no name from the data."""

from zeromean.core.stage import Standard
from zeromean.export.differences import differences
from zeromean.export.recipe import recipe_of
from zeromean.export.targets import Export
from zeromean.serve.transform import Transform

FILE_NAME = "transform.py"
MARK = b"# Exported by zeromean."

_FILE = '''\
{mark} `transform` takes a Pillow image and gives a tensor.
{notes}

{imports}from PIL import Image, ImageOps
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

{helpers}
transform = transforms.Compose([
{steps}
])
'''


_CROP_DOWN = '''
def center_crop(image, height, width):
    """Rounds its offsets down, where `transforms.CenterCrop` rounds them to even."""
    top, left = (image.height - height) // 2, (image.width - width) // 2
    return image.crop((left, top, left + width, top + height))

'''


def export(transform: Transform) -> Export:
    recipe = recipe_of(transform, "torchvision")
    calls = [_call(stage) for _, stage in recipe.geometry]
    calls.append("transforms.ToTensor()" if recipe.scales else "transforms.PILToTensor()")
    if recipe.scales and (recipe.mean.any() or (recipe.std != 1).any()):
        calls.append(f"transforms.Normalize(mean={recipe.mean.tolist()}, std={recipe.std.tolist()})")
    notes = differences(transform, recipe)
    rounds_down = any(stage.rounds_down for _, stage in recipe.geometry)
    text = _FILE.format(
        mark=MARK.decode(),
        notes="\n".join(f"# {note}" for note in notes),
        imports="from functools import partial\n\n" if rounds_down else "",
        helpers=_CROP_DOWN if rounds_down else "",
        background=transform.pipeline.load.background_levels(),
        mode=recipe.mode,
        steps="\n".join(f"    {call}," for call in ("load", *calls)),
    )
    return Export(text.encode(), notes)


def _call(stage: Standard) -> str:
    if stage.rounds_down:
        return "partial(center_crop, height={}, width={})".format(*stage.size or ())
    if stage.kind == "crop":
        return f"transforms.CenterCrop({stage.size})"
    return f"transforms.Resize({stage.shorter or stage.size}, transforms.InterpolationMode.{stage.filter.upper()})"
