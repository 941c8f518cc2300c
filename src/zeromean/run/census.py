"""Counts the images of each class in each split, and finds the same file in two splits."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from zeromean.core.batch import Array, Batch
from zeromean.core.schema import Schema
from zeromean.core.source import Conform, Engine
from zeromean.record.manifest import LISTED, Listed
from zeromean.run import chunks
from zeromean.run.chunks import Rows

Splits = Mapping[str, Sequence[Rows]]


def _spans(pieces: Sequence[Rows]) -> list[list[Rows]]:
    return chunks.spans(pieces, 128 << 20)


def _count(conform: Conform, span: list[Rows]) -> Counter[int]:
    labels = (batch.columns.get("label") for batch in chunks.read(span, conform, ["label"]))
    return Counter(label for some in labels if some is not None for label in some.tolist())


def classes(splits: Splits, schema: Schema, conform: Conform, engine: Engine) -> dict[str, dict[str, int]]:
    """The rows of each class, by split."""
    if "label" not in schema:
        return {}
    names, result = dict(enumerate(schema["label"].names)), {}
    for split, pieces in splits.items():
        counts = Counter[int]()
        for own in engine.map("count", partial(_count, conform), _spans(pieces)):
            counts.update(own)
        result[split] = {names.get(label, str(label)): counts[label] for label in sorted(counts)}
    return result


def _keyed(conform: Conform, span: list[Rows]) -> Iterator[tuple[Array, Batch]]:
    """Each batch, with the first 64 bits of its files' hashes."""
    for batch in chunks.read(span, conform, ["content", "scene"]):
        yield np.frombuffer(bytes.fromhex(batch.columns["content"].astype("S16").tobytes().decode()), np.uint64), batch


def _keys(conform: Conform, span: list[Rows]) -> Array:
    return np.concatenate([keys for keys, _ in _keyed(conform, span)])


def _names(conform: Conform, wanted: Array, span: list[Rows]) -> list[tuple[int, str]]:
    return [
        (int(keys[row]), str(batch.columns["scene"][row]))
        for keys, batch in _keyed(conform, span)
        for row in np.flatnonzero(np.isin(keys, wanted))
    ]


def duplicates(splits: Splits, conform: Conform, engine: Engine) -> Listed:
    """The contents that several splits have, each with a name in each of them."""
    if len(splits) < 2:
        return Listed(0, [])
    distinct = [
        np.unique(np.concatenate(list(engine.map("count", partial(_keys, conform), _spans(pieces)))))
        for pieces in splits.values()
    ]
    keys, counts = np.unique(np.concatenate(distinct), return_counts=True)
    shared = keys[counts > 1]
    first: dict[int, dict[str, str]] = {}
    for split, pieces in splits.items() if len(shared) else ():
        for found in engine.map("count", partial(_names, conform, shared[:LISTED]), _spans(pieces)):
            for key, name in found:
                first.setdefault(key, {}).setdefault(split, name)
    return Listed(len(shared), sorted(first.values(), key=lambda names: list(names.values())))
