"""Data frames given as `load.path`. Options must be plain data, so the frames are taken out and kept beside them."""

import os
from collections.abc import Mapping
from typing import Any

from zeromean.core.errors import ZeromeanError
from zeromean.routing.load import Load
from zeromean.routing.pipeline import Entry

#: Takes a frame's place in the options.
_PLACEHOLDER = "<frame>"


def without_frames(pipeline: Any) -> tuple[Any, dict[str, Any]]:
    """A copy of a pipeline's Python data with placeholders for its frames, and those frames by split."""
    stages = pipeline.get("stages") if isinstance(pipeline, Mapping) else pipeline
    first = stages[0] if isinstance(stages, list | tuple) and stages else None
    load = first.get("load") if isinstance(first, Mapping) else None
    if not isinstance(first, Mapping) or not isinstance(load, Mapping):
        return pipeline, {}
    path = load.get("path")
    by_split = path if isinstance(path, Mapping) else {"train": path}
    frames = {str(split): table for split, table in by_split.items() if _is_table(table)}
    if not frames:
        return pipeline, {}
    if len(frames) < len(by_split):
        raise ZeromeanError("`path` has both frames and files.", "Give each split in the same way.", place="load")
    placeholders = dict.fromkeys(frames, _PLACEHOLDER) if isinstance(path, Mapping) else _PLACEHOLDER
    stages = [{**first, "load": {**load, "path": placeholders}}, *list(stages or ())[1:]]
    return ({**pipeline, "stages": stages} if isinstance(pipeline, Mapping) else stages), frames


def _is_table(value: Any) -> bool:
    if value is None or isinstance(value, str | os.PathLike):
        return False
    from zeromean.core.frames import library_of

    return library_of(value) is not None


def frames_in(load: Entry, frames: dict[str, Any]) -> dict[str, Any]:
    """The frames, unless `--set load.path` has replaced them with files."""
    assert isinstance(load.stage, Load)
    return frames if set(load.stage.paths) == {_PLACEHOLDER} else {}
