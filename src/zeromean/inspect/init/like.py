"""`init --like`: the stages that equal a Hugging Face image processor, from its preprocessor_config.json."""

import math
import re
from typing import Annotated, Any, NamedTuple, TypeAlias

import msgspec
from msgspec import Meta, structs
from PIL import Image

from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import FULL_SCALE, Schema, images_in
from zeromean.core.stage import Length, Pair, sides
from zeromean.inspect.init.draft import Draft
from zeromean.stages.normalize import PRESETS
from zeromean.system import storage

_Positive: TypeAlias = Annotated[float, Meta(gt=0)]
_Size: TypeAlias = Length | Pair | dict[str, Length | None]
#: Not a tuple of three, on which msgspec crashes in a union with a bounded number.
_THREE = Meta(min_length=3, max_length=3)
#: A stage's word, its options, and the reason for it.
Proposal: TypeAlias = tuple[str, dict[str, Any], str]

_FILE_NAME = "preprocessor_config.json"
_BILINEAR, _BICUBIC = Image.Resampling.BILINEAR.value, Image.Resampling.BICUBIC.value
#: From this size on, ConvNeXt stretches the picture and does not crop it.
_CONVNEXT_STRETCHES = 384


class _Config(msgspec.Struct):
    """The settings that shape the pixels."""

    size: _Size
    resample: int
    image_mean: float | Annotated[tuple[float, ...], _THREE]
    image_std: _Positive | Annotated[tuple[_Positive, ...], _THREE]
    do_resize: bool | None = True
    do_center_crop: bool | None = False
    crop_size: _Size | None = None
    crop_pct: Annotated[float, Meta(gt=0, le=1)] | None = None
    do_rescale: bool | None = True
    rescale_factor: _Positive = 1 / 255
    do_normalize: bool | None = True
    #: Whether a bare number for `size` is a square, and not the shorter side.
    default_to_square: bool = True


def _stretching(size: int, resample: int, preset: str) -> _Config:
    return _Config(size, resample, *PRESETS[preset])  # type: ignore[arg-type]


def _cropping(shorter: int, resample: int, preset: str) -> _Config:
    config = _stretching(shorter, resample, preset)
    return structs.replace(config, do_center_crop=True, crop_size=224, default_to_square=False)


#: What each processor of transformers 5 does where its file is silent.
_DEFAULTS = {
    "Beit": structs.replace(_stretching(224, _BICUBIC, "half"), crop_size=224),
    "Bit": _cropping(224, _BICUBIC, "clip"),
    "Blip": _stretching(384, _BICUBIC, "clip"),
    "CLIP": _cropping(224, _BICUBIC, "clip"),
    "ChineseCLIP": _cropping(224, _BICUBIC, "clip"),
    "ConvNext": structs.replace(_stretching(384, _BICUBIC, "half"), crop_pct=224 / 256, default_to_square=False),
    "DeiT": structs.replace(_stretching(256, _BICUBIC, "half"), do_center_crop=True, crop_size=224),
    "Levit": _cropping(224, _BICUBIC, "imagenet"),
    "MobileNetV1": _cropping(256, _BILINEAR, "half"),
    "MobileNetV2": _cropping(256, _BILINEAR, "half"),
    "PoolFormer": structs.replace(_cropping(224, _BICUBIC, "imagenet"), crop_pct=0.9),
    "Pvt": _stretching(224, _BICUBIC, "imagenet"),
    "Segformer": _stretching(512, _BILINEAR, "imagenet"),
    "Siglip": structs.replace(_stretching(224, _BICUBIC, "half"), size=(224, 224), default_to_square=False),
    "ViT": _stretching(224, _BILINEAR, "half"),
}
#: Settings that these processors heed, and that no stage does.
_UNEQUALLED = ("do_pad", "do_reduce_labels", "reduce_labels", "use_square_size")


class Like(NamedTuple):
    processor: str
    stages: list[Proposal]

    def revise(self, draft: Draft, schema: Schema) -> None:
        """Puts the processor's stages in place of those that the survey chose for the pixels."""
        images = images_in(schema)
        if not images or any(
            schema[name].dtype not in FULL_SCALE or (schema[name].shape[2] or 1) > 3 for name in images
        ):
            raise ZeromeanError("--like is for grey or colour pictures of 8 or 16 bits.", "Run init without it.")
        draft.set("color", "rgb", "the model takes three channels")
        if draft.load.depth or any(schema[name].dtype == "uint16" for name in images):
            draft.set("depth", 8, "the processor takes 8 bits")
        draft.facts.append(f"the pixels are prepared as by {self.processor}")
        cells = {name: column for name, column in schema.items() if name not in (*images, *draft.dropped)}
        numbers = {name for name, column in cells.items() if column.kind == "number" and column.role == "feature"}

        surveyed, draft.stages = draft.stages, []
        for text, reason in surveyed:
            word = text.partition(":")[0].removeprefix("- ")
            if word == "to-unit-range":  # every draft for images has it, right after the geometry
                for new_word, options, new_reason in self.stages:
                    is_for_all = numbers and new_word in ("to-unit-range", "normalize")
                    draft.add(new_word, options | ({"columns": images} if is_for_all else {}), new_reason)
            elif word in ("fit-stats", "normalize"):
                if numbers.difference(draft.unscaled):
                    draft.add(word, {"except": [*images, *draft.unscaled]}, reason)
            elif word not in ("resize", "center-crop", "pad", "tile"):
                draft.stages.append((text, reason))


def read_like(path: str) -> Like:
    """`path` is the file, or the model's folder."""
    location = storage.resolve(".", path)
    if storage.at(location).kind(location) == "folder":
        location = f"{location}/{_FILE_NAME}"
    try:
        return _like(msgspec.json.decode(storage.read(location).removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any]))
    except OSError:
        fact, remedy = "cannot be read.", f"Download the model's {_FILE_NAME}, and name that file."
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        fact, remedy = f"is not a config of an image processor: {error}.", f"Name the model's {_FILE_NAME}."
    except ZeromeanError as error:
        fact, remedy = error.fact, error.remedy
    raise ZeromeanError(fact, remedy, place=storage.shown(location))


def _like(settings: dict[str, Any]) -> Like:
    if isinstance(settings.get("image_processor"), dict):  # a processor_config.json holds it
        settings = settings["image_processor"]
    processor = str(settings.get("image_processor_type") or settings.get("feature_extractor_type") or "")
    family = re.sub(r"(ImageProcessor(Fast|Pil)?|FeatureExtractor)$", "", processor)
    if family not in _DEFAULTS:
        fact = f"zeromean cannot equal {processor!r}." if processor else "has no `image_processor_type`."
        raise ZeromeanError(fact, f"It equals the processors of {listed(_DEFAULTS, len(_DEFAULTS))}.")
    for key in _UNEQUALLED:
        if settings.get(key):
            raise _unequalled(key, settings[key])
    # A null switches a step off, and otherwise stands for the default.
    stated = {key: value for key, value in settings.items() if value is not None or key.startswith("do_")}
    config = msgspec.convert(structs.asdict(_DEFAULTS[family]) | stated, _Config)
    geometry = _resizing(family, config) if config.do_resize else []
    if config.do_center_crop:
        geometry.append(_crop(_sides("crop_size", config.crop_size)))
    return Like(processor, geometry + _scaling(config))


def _resizing(family: str, config: _Config) -> list[Proposal]:
    filters = {filter.value: filter.name.lower() for filter in Image.Resampling if filter.name != "HAMMING"}
    if config.resample not in filters:
        raise _unequalled("resample", config.resample)

    def resize(**size: object) -> Proposal:
        options = size | {"filter": filters[config.resample], "exact": True}
        return "resize", options, "the processor's very pixels; faster without `exact`"

    shorter = _shorter_side(config)
    if family == "ConvNext":
        if shorter is None:
            raise _unequalled("size", config.size)
        if shorter >= _CONVNEXT_STRETCHES:
            return [resize(size=(shorter, shorter))]
        return [resize(shorter=int(shorter / (config.crop_pct or 1))), _crop((shorter, shorter))]
    if family == "PoolFormer":
        height, width = (shorter, shorter) if shorter else _sides("size", config.size)
        height, width = (int(side / (config.crop_pct or 1)) for side in (height, width))
        return [resize(shorter=height) if height == width else resize(size=(height, width))]
    if shorter is None:
        return [resize(size=_sides("size", config.size))]
    return [resize(shorter=int(256 / 224 * shorter) if family == "Levit" else shorter)]


def _shorter_side(config: _Config) -> int | None:
    if isinstance(config.size, dict):
        stated = [key for key, length in config.size.items() if length]
        return config.size["shortest_edge"] if stated == ["shortest_edge"] else None
    return config.size if isinstance(config.size, int) and not config.default_to_square else None


def _sides(key: str, size: _Size | None) -> tuple[int, int]:
    if isinstance(size, int | tuple):
        return sides(size)
    stated = {name: length for name, length in (size or {}).items() if length}
    if stated.keys() != {"height", "width"}:
        raise _unequalled(key, size)
    return stated["height"], stated["width"]


def _crop(size: tuple[int, int]) -> Proposal:
    return "center-crop", {"size": size[0] if size[0] == size[1] else size, "round": "down"}, "Hugging Face's offsets"


def _scaling(config: _Config) -> list[Proposal]:
    stages: list[Proposal] = []
    if config.do_rescale:
        white = 1 / config.rescale_factor
        options: dict[str, Any] = {} if math.isclose(white, 255) else {"from": (0, white)}
        stages.append(("to-unit-range", options, f"x / {white:g}"))
    if config.do_normalize:
        options = {"mean": config.image_mean, "std": config.image_std}
        stages.append(("normalize", options, "the model's own, so nothing is fitted"))
    return stages


def _unequalled(key: str, value: object) -> ZeromeanError:
    setting = f"{key}: {msgspec.json.encode(value).decode()}"
    return ZeromeanError(f"zeromean cannot equal `{setting}`.", "Run init without --like, and edit the stages.")
