"""Runs geometry stages on samples: during decoding, in `Transform`, and after value stages alike.

Each stage becomes a link, which is a function from one sample to one or more.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Protocol

from msgspec import Struct

from zeromean.core.errors import BadInput
from zeromean.core.schema import Schema, images_in, with_followers
from zeromean.core.stage import GridStage, ImageStage, RowStage, Stage
from zeromean.core.warp import Warp
from zeromean.geometry.image_stage import PictureLink
from zeromean.geometry.sample import Sample
from zeromean.geometry.warping import apply_warp

#: Padding and resizing may enlarge a picture to this, or to four times its own pixels.
_MOST_GROWN_PIXELS = 8192 * 8192


class Step(Protocol):
    """What a chain reads of the planner's `Step`: its position, its place for errors, its stage and its columns."""

    @property
    def stage_index(self) -> int: ...
    @property
    def place(self) -> str: ...
    @property
    def stage(self) -> Stage: ...
    @property
    def needed(self) -> Schema: ...


def measure_column(position: int, image: str) -> str:
    """The name of the column that holds `RowStage.measure` of an image, for the stage at this position."""
    return f"\x1fmeasure-{position}-{image}"


class _WarpLink(Struct, frozen=True):
    stage: GridStage
    #: For each image, the columns on its grid.
    grids: dict[str, Schema]
    #: A crop that directly follows this resize. Both run as one warp.
    crop: GridStage | None = None

    def _warps(self, size: tuple[int, int]) -> Iterable[Warp]:
        warps = self.stage.warps(*size)
        if self.crop is None:
            return warps
        return [resize.then(crop) for resize in warps for crop in self.crop.warps(*resize.size)]

    def __call__(self, sample: Sample) -> Iterator[Sample]:
        sizes = {name: sample.values[name].shape[:2] for name in self.grids if name in sample.values}
        if self.stage.tiles and len(set(sizes.values())) > 1:
            shown = " and ".join(f"{name} of {height} x {width}" for name, (height, width) in sizes.items())
            raise BadInput(f"has {shown}, whose tiles would not match.", "Put `resize` before `tile`.")
        for warps in zip(*map(self._warps, sizes.values()), strict=True):
            result = Sample(dict(sample.values), dict(sample.valid), sample.place + warps[0].place)
            for (name, size), warp in zip(sizes.items(), warps, strict=True):
                _check_growth(size, warp)
                apply_warp(warp, size, self.grids[name], result)
            yield result


def _check_growth(size: tuple[int, int], warp: Warp) -> None:
    height, width = warp.output_size
    if height * width > max(_MOST_GROWN_PIXELS, 4 * size[0] * size[1]):
        fact = f"is {size[0]} x {size[1]}, and would grow to {height} x {width} pixels."
        raise BadInput(fact, "Ask for 8192 x 8192 at the most, or follow `resize` with `center-crop`.")


class _MeasureLink(Struct, frozen=True):
    stage: RowStage
    #: For each image or mask, the column that its measures go into.
    columns: dict[str, str]

    def __call__(self, sample: Sample) -> Iterator[Sample]:
        for name, column in self.columns.items():
            if name in sample.values:
                sample.values[column] = self.stage.measure(sample.values[name], sample.valid.get(name))
        yield sample


class Chain:
    """Geometry stages in order, and between them the measures that row stages take."""

    def __init__(self, steps: Sequence[Step] = (), measuring: bool = True) -> None:
        """Without `measuring` the measures are not taken. The pixels are the same either way."""
        links: list[_WarpLink | _MeasureLink | PictureLink] = []
        for step in steps:
            link = _link(step)
            last = links[-1] if links else None
            if isinstance(last, _WarpLink) and isinstance(link, _WarpLink) and _can_fuse(last, link):
                links[-1] = _WarpLink(last.stage, last.grids, crop=link.stage)
            else:
                links.append(link)
        self._first = links[0] if links else None
        self.links: list[Callable[[Sample], Iterable[Sample]]] = [
            link for link in links if measuring or not isinstance(link, _MeasureLink)
        ]

    def resizer_of(self, image: str) -> GridStage | None:
        """The stage that gets this image as it is decoded, if it is a `GridStage`. It may allow a reduced decode."""
        first = self._first
        return first.stage if isinstance(first, _WarpLink) and image in first.grids else None

    @property
    def measures(self) -> list[str]:
        """The columns that it adds."""
        return [column for link in self.links if isinstance(link, _MeasureLink) for column in link.columns.values()]

    @property
    def changes_pixels(self) -> bool:
        """Whether a stage sees the pixels, and so may change their channels."""
        return any(isinstance(link, PictureLink) for link in self.links)

    def __call__(self, sample: Sample) -> Iterable[Sample]:
        """What the stages make of a sample. Tiles come one at a time, so that they need not all be in memory."""
        samples: Iterable[Sample] = (sample,)
        for link in self.links:
            samples = chain.from_iterable(map(link, samples))
        return samples


def _link(step: Step) -> _WarpLink | _MeasureLink | PictureLink:
    stage, columns = step.stage, step.needed
    if isinstance(stage, RowStage):
        measures = {name: measure_column(step.stage_index, name) for name in columns if columns[name].on_grid}
        return _MeasureLink(stage, measures)
    grids = {image: with_followers(columns, [image]) for image in images_in(columns)}
    if isinstance(stage, GridStage):
        return _WarpLink(stage, grids)
    assert isinstance(stage, ImageStage)
    masks = {image: next((name for name in grid if name != image), None) for image, grid in grids.items()}
    return PictureLink(stage, step.place, masks)


def _can_fuse(resize: _WarpLink, crop: _WarpLink) -> bool:
    same_images = list(resize.grids) == list(crop.grids)
    return resize.stage.resamples and resize.crop is None and crop.stage.crops and same_images
