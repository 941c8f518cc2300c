"""Counts the images of each class in each split, and finds the same file in two splits."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.schema import Schema
from zeromean.core.source import Conform, Engine
from zeromean.record.manifest import LISTED, Listed
from zeromean.run import chunks
from zeromean.run.chunks import Rows


def _count(task: tuple[list[Rows], Conform]) -> tuple[Counter[int], Array]:
    """The rows of each label, and the first 64 bits of each file's hash."""
    batches = list(chunks.read(*task, ["content", "label"]))
    labels = Counter(
        label for batch in batches if "label" in batch.columns for label in batch.columns["label"].tolist()
    )
    return labels, _keys(np.concatenate([batch.columns["content"] for batch in batches]))


def _keys(digests: Array) -> Array:
    return np.frombuffer(bytes.fromhex(digests.astype("S16").tobytes().decode()), np.uint64)


def _names(task: tuple[list[Rows], Conform, Array]) -> dict[int, str]:
    pairs = (
        (_keys(batch.columns["content"]), batch.columns["scene"])
        for batch in chunks.read(*task[:2], ["content", "scene"])
    )
    return {
        key: name
        for keys, names in pairs
        for key, name in zip(keys.tolist(), names.tolist(), strict=True)
        if key in task[2]
    }


def census(
    splits: Mapping[str, Sequence[Rows]], schema: Schema, conform: Conform, engine: Engine
) -> tuple[dict[str, dict[str, int]], Listed]:
    if not any(column.is_image for column in schema.values()):
        return {}, Listed(0, [])
    classes = schema["label"].names if "label" in schema else ()
    tasks = [(split, span) for split, pieces in splits.items() for span in chunks.spans(pieces, 128 << 20)]
    labels = {split: Counter[int]() for split in splits}
    keys = []
    for (split, _), (counted, found) in zip(
        tasks, engine.map("count", _count, [(span, conform) for _, span in tasks]), strict=True
    ):
        labels[split].update(counted)
        keys.append(found)
    counts = {
        split: {classes[at] if 0 <= at < len(classes) else str(at): own[at] for at in sorted(own)}
        for split, own in labels.items()
    }
    shared = _in_several(
        np.concatenate([k for (s, _), k in zip(tasks, keys, strict=True) if s == split]) for split in splits
    )
    first: dict[int, dict[str, str]] = {key: {} for key in shared[:LISTED].tolist()}
    holding = (
        [
            (task, own)
            for task, found in zip(tasks, keys, strict=True)
            if len(own := np.intersect1d(found, shared[:LISTED]))
        ]
        if first
        else []
    )
    for ((split, _), _), names in zip(
        holding, engine.map("count", _names, [(span, conform, own) for (_, span), own in holding]), strict=True
    ):
        for key, name in names.items():
            first[key].setdefault(split, name)
    return counts, Listed(len(shared), sorted(first.values(), key=lambda names: list(names.values())))


def _in_several(by_split: Iterable[Array]) -> Array:
    by_split = list(by_split)
    if len(by_split) < 2:
        return np.zeros(0, np.uint64)
    keys, counts = np.unique(np.concatenate([np.unique(own) for own in by_split]), return_counts=True)
    return keys[counts > 1]
