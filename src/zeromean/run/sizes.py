"""The size of each written tensor, where only the data can tell it."""

from collections.abc import Mapping
from functools import partial

from zeromean.core.batch import PLACE
from zeromean.core.schema import Schema, id_in
from zeromean.readers.decoding.tensor_survey import TensorSurvey
from zeromean.run import chunks
from zeromean.run.chunks import Rows
from zeromean.run.job import Job
from zeromean.run.keys import row_name


def written_schema(job: Job) -> Schema:
    """The written columns with their full shapes. Raises if the rows of a tensor differ in size."""
    if job.sizes is None:
        job.sizes = _measure(job)
    return with_sizes(job.plan.written, job.sizes)


def with_sizes(schema: Schema, sizes: Mapping[str, tuple[int, ...]]) -> Schema:
    """Fills in the unknown axis lengths from `sizes`, which has each tensor's shape without its channels."""
    result = dict(schema)
    for name, column in schema.items():
        size = sizes.get(name) or sizes.get(column.follows or "")
        if size and not column.is_ragged:
            lengths = (known or found for known, found in zip(column.shape[:-1], size, strict=False))
            result[name] = column.but(shape=(*lengths, column.shape[-1]))
    return result


def _measure(job: Job) -> dict[str, tuple[int, ...]]:
    written, survey = job.plan.written, TensorSurvey()
    tensors = {name: column for name, column in written.items() if column.is_dense and None in column.shape}
    if not tensors:
        return {}
    for split, pieces in job.splits.items():
        for found in job.engine.map("count", partial(_survey, tensors, id_in(written)), chunks.spans(pieces)):
            survey.merge(found, job.folders.get(split, job.folders.get("train", "")))
    survey.check_one_size(tensors)
    return survey.first_sizes()


def _survey(tensors: Schema, id: str | None, span: list[Rows]) -> TensorSurvey:
    survey = TensorSurvey()
    for batch in chunks.read(span, [*tensors, id, PLACE] if id else [*tensors, PLACE]):
        tile = batch.columns[PLACE][0].as_py() if PLACE in batch.columns else ""
        survey.note(batch, tensors, row_name(batch, id, 0) + tile)
    return survey
