"""Small looks at the rows before they are written: their tensors' sizes, their classes, and files in two splits."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from zeromean.core.batch import CONTENT, PLACE, Array, Batch
from zeromean.core.schema import Schema, id_in
from zeromean.readers.decoding.tensor_survey import TensorSurvey
from zeromean.record.manifest import LISTED, Listed
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.job import Job
from zeromean.run.keys import texts_of


def _spans(pieces: Sequence[Rows]) -> list[list[Rows]]:
    return chunks.spans(pieces, 128 << 20)


def _row_name(batch: Batch, id: str | None, row: int) -> str:
    return str(texts_of(batch.columns[id][row : row + 1])[0]) if id in batch.columns else "a row"


def _forms(tensors: Schema, id: str | None, span: list[Rows]) -> TensorSurvey:
    forms = TensorSurvey()
    for batch in chunks.read(span, [*tensors, *filter(None, [id]), PLACE]):
        place = batch.columns[PLACE][0].as_py() if PLACE in batch.columns else ""
        forms.note(batch, tensors, _row_name(batch, id, 0) + place)
    return forms


def sizes(job: Job) -> dict[str, tuple[int, ...]]:
    """The one size that each tensor must have, if the schema leaves it open and no pass has seen it."""
    written, forms = job.plan.written, TensorSurvey()
    tensors = {name: column for name, column in written.items() if column.is_dense and None in column.shape}
    for split, pieces in job.splits.items() if tensors else ():
        for found in job.engine.map("count", partial(_forms, tensors, id_in(written)), _spans(pieces)):
            forms.merge(found, job.folders.get(split, job.folders.get("train", "")))
    forms.check_one_size(tensors)
    return forms.first_sizes()


def _count(label: str, span: list[Rows]) -> Counter[int]:
    values = np.concatenate([batch.floats([label]) for batch in chunks.read(span, [label])])
    classes, rows = np.unique(values[~np.isnan(values)], return_counts=True)
    return Counter(dict(zip(classes.astype(np.int64).tolist(), rows.tolist(), strict=True)))


def classes(job: Job) -> dict[str, dict[str, int]]:
    """The rows of each class, by split."""
    label = job.source.label
    if (
        label is None
        or label not in job.plan.loaded
        or any(label in step.names for step in job.plan.steps if step.at < job.computed)
    ):
        return {}
    names, result = dict(enumerate(job.plan.loaded[label].names)), {}
    for split, pieces in job.splits.items():
        counts = sum(job.engine.map("count", partial(_count, label), _spans(pieces)), Counter[int]())
        result[split] = {names.get(number, str(number)): counts[number] for number in sorted(counts)}
    return result


def _count_items(labels: str, span: list[Rows]) -> Counter[int]:
    counts = Counter[int]()
    for batch in chunks.read(span, [labels]):
        counts.update(batch.columns[labels].flatten().to_pylist())
    return counts


def boxes(job: Job) -> dict[str, dict[str, int]]:
    """The boxes of each class, by split."""
    written, result = job.plan.written, {}
    labels = next((name for name, column in written.items() if column.is_ragged and column.dtype == "int64"), None)
    for split, pieces in job.splits.items():
        if labels and labels not in job.source.lacking.get(split, ()):
            names = dict(enumerate(written[labels].names))
            counts = sum(job.engine.map("count", partial(_count_items, labels), _spans(pieces)), Counter[int]())
            result[split] = {names.get(number, str(number)): counts[number] for number in sorted(counts)}
    return result


def content_keys(batch: Batch) -> Array:
    """The first 64 bits of the hash of each row's first file."""
    cells = batch.columns[CONTENT]
    offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells), 4 * cells.offset)
    digits = np.frombuffer(cells.buffers()[2], np.uint8)[offsets[:, None] + np.arange(16)]
    return np.frombuffer(bytes.fromhex(digits.tobytes().decode()), np.uint64)


def _keys(span: list[Rows]) -> Array:
    return np.concatenate([content_keys(batch) for batch in chunks.read(span, [CONTENT])])


def _names(id: str | None, wanted: Array, span: list[Rows]) -> list[tuple[int, str]]:
    """The first row with each of the wanted contents."""
    found: dict[int, str] = {}
    for batch in chunks.read(span, [CONTENT, *filter(None, [id])]):
        keys, rows = np.unique(content_keys(batch), return_index=True)
        is_wanted = np.isin(keys, wanted)
        for key, row in zip(keys[is_wanted].tolist(), rows[is_wanted].tolist(), strict=True):
            if key not in found:
                found[key] = _row_name(batch, id, row)
    return list(found.items())


def duplicates(job: Job) -> Listed:
    """The contents that several splits have, each with a name in each of them."""
    splits, engine = job.splits, job.engine
    if len(splits) < 2 or not job.source.file_columns:
        return Listed(0, [])
    distinct = [np.unique(np.concatenate(list(engine.map("count", _keys, _spans(rows))))) for rows in splits.values()]
    keys, counts = np.unique(np.concatenate(distinct), return_counts=True)
    shared = keys[counts > 1]
    first: dict[int, dict[str, str]] = {}
    for split, pieces in splits.items() if len(shared) else ():
        for found in engine.map("count", partial(_names, id_in(job.plan.written), shared[:LISTED]), _spans(pieces)):
            for key, name in found:
                first.setdefault(key, {}).setdefault(split, name)
    return Listed(len(shared), sorted(first.values(), key=lambda names: list(names.values())))
