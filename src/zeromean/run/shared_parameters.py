"""Passes large parameters to the workers through one memory-mapped file, so that no task carries a copy."""

import os
import pickle
from collections.abc import Sequence
from typing import Any

from zeromean.core.stage import ColumnStage
from zeromean.plan.step import Step
from zeromean.system import storage

_LARGE, _ALIGNMENT = 1 << 20, 64


class _SharedSteps(list[Step]):
    """Steps that pickle without their large arrays, whose bytes are in the file."""

    recipe: tuple[bytes, str, list[tuple[int, int]]]

    def __reduce__(self) -> tuple[Any, ...]:
        return _mapped, self.recipe


def _mapped(pickled: bytes, location: str, spans: list[tuple[int, int]]) -> Any:
    content = storage.at(location).mapped(location)
    return pickle.loads(pickled, buffers=[content[start:stop] for start, stop in spans])


def shared(steps: Sequence[Step], scratch: str) -> list[Step]:
    """The same steps, to be put into many tasks."""
    if not any(step.grouping or (isinstance(step.stage, ColumnStage) and step.stage.keeps_arrays) for step in steps):
        return list(steps)
    large: list[memoryview] = []

    def stays_in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE:
            return True
        large.append(buffer.raw())
        return False

    pickled = pickle.dumps(list(steps), protocol=5, buffer_callback=stays_in_band)
    if not large:
        return list(steps)
    location, spans = f"{scratch}/parameters-{os.urandom(6).hex()}", []
    with storage.create(location) as file:
        for buffer in large:
            spans.append((file.size, file.size + buffer.nbytes))
            file.write(buffer)
            file.write(bytes(-file.size % _ALIGNMENT))
    result = _SharedSteps(steps)
    result.recipe = pickled, location, spans
    return result
