"""Brings predicted boxes back to the photo that they were found in, by running its warps backwards."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import BadInput, ZeromeanError, listed
from zeromean.core.schema import id_in
from zeromean.core.stage import GridStage
from zeromean.core.warp import Warp
from zeromean.geometry import boxes
from zeromean.geometry.orientation import turned_size
from zeromean.plan.planner import Plan
from zeromean.readers.images.decoder import Decoder
from zeromean.readers.images.raster import Raster, SizeGuard
from zeromean.routing.load import Load
from zeromean.serve.inverse import as_floats
from zeromean.serve.sample_reader import picture_of, shown_name

#: The warps that lead from a photo to one written image, each with the size that it starts from.
_Route: TypeAlias = list[tuple[tuple[int, int], Warp]]


def boxes_on_source(load: Load, plan: Plan, given: Mapping[str, Any], source: Any) -> dict[str, Any]:
    """The given columns of boxes, in the pixels of `source`. No box is dropped, so scores and labels still match."""
    names = [name for name in given if name in plan.written and plan.written[name].kind == "boxes"]
    if source is not None and not names:
        raise ZeromeanError("`source` is for boxes, but `invert` got no column of boxes.", "Leave it out.")
    result: dict[str, Any] = {}
    for name in names:
        image = plan.written[name].follows or ""
        steps = sorted(plan.all_steps, key=lambda step: step.stage_index)
        stages = [step.stage for step in steps if isinstance(step.stage, GridStage) and image in step.needed]
        if source is None:
            if stages and image not in given:  # boxes that come with their image stay in its pixels
                remedy = f"Call `invert({{{name!r}: predicted}}, source=photo)`."
                raise ZeromeanError("`invert` needs the photo that the boxes were found in.", remedy)
            continue
        try:
            photo = Decoder(load).image(picture_of(source, plan.loaded[image], load), SizeGuard(load.max_pixels))
            routes = _routes(stages, photo.pixels.shape[:2])
        except BadInput as error:
            raise BadInput(error.fact, error.remedy, place=shown_name("source", source)) from None
        places = _places(given, id_in(plan.written), list(routes), plan.tiles)
        if isinstance(places, str):
            result[name] = _on_photo(given[name], routes[places], photo, load)
        elif len(given[name]) == len(places):
            tiles = zip(given[name], places, strict=True)
            result[name] = [_on_photo(corners, routes[place], photo, load, is_tile=True) for corners, place in tiles]
        else:
            raise _not_by_tile(f"there are {len(places):,} tiles, but boxes for {len(given[name]):,}")
    return result


def _routes(stages: Sequence[GridStage], size: tuple[int, int]) -> dict[str, _Route]:
    """The route to each tile, by the tile's place. Without tiles there is one route, whose place is empty."""
    if not stages:
        return {"": []}
    return {
        warp.place + place: [(size, warp), *rest]
        for warp in stages[0].warps(*size)
        for place, rest in _routes(stages[1:], warp.output_size).items()
    }


def _places(given: Mapping[str, Any], id_column: str | None, known: list[str], is_tiled: bool) -> str | list[str]:
    """The tile or tiles that the boxes belong to: those named by `place`, else by the end of the id, else all."""
    if not is_tiled:
        return known[0]
    named = given.get("place", given.get(id_column or ""))
    if named is None:
        return known
    tilings = known[0].count("#")
    names = [named] if isinstance(named, str) else list(named)
    places = ["".join(f"#{part}" for part in str(name).split("#")[-tilings:]) for name in names]
    if unknown := sorted(set(places) - set(known)):
        raise ZeromeanError(f"`invert`: the source has no tile {listed(unknown)}.", f"It has {listed(known, 3)}.")
    return places[0] if isinstance(named, str) else places


def _on_photo(values: Any, route: _Route, photo: Raster, load: Load, is_tile: bool = False) -> Array:
    written = _corners(values)
    if is_tile and written.ndim < 2:
        raise _not_by_tile("got single boxes")
    corners, size = written, photo.pixels.shape[:2]
    for size_before, warp in reversed(route):
        corners = boxes.unwarped(corners, size_before, warp)
    corners = corners.clip(0, size[::-1] * 2)
    if load.boxes_on == "stored":
        stored_size = turned_size(size, photo.orientation)
        corners = boxes.unwarped(corners, stored_size, Warp.whole(size, turn=photo.orientation))
    return corners.reshape(written.shape).astype(np.float32)


def _corners(values: Any) -> Array:
    corners = as_floats(values)
    if corners is None or corners.shape[-1:] not in ((4,), (0,)):
        raise ZeromeanError("`invert` takes boxes as a (count, 4) array.", "Give x1, y1, x2 and y2 in pixels.")
    return corners if corners.size else corners.reshape(0, 4)


def _not_by_tile(fact: str) -> ZeromeanError:
    remedy = "Give a list with the boxes of each tile, or one tile's boxes with its `place` or its id."
    return ZeromeanError(f"`invert`: {fact}.", remedy)
