"""One pass over data that has no pipeline yet. Nothing is kept but what each piece is summed up to."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from typing import Generic, NamedTuple, TypeVar, cast

from zeromean.core.batch import Batch
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Schema
from zeromean.core.source import Context, Engine, Findings, Piece, Source
from zeromean.engines import Runner
from zeromean.engines.local import LocalEngine
from zeromean.routing.load import Load
from zeromean.routing.pipeline import Entry, Pipeline
from zeromean.routing.write import Write
from zeromean.run import held_out, read
from zeromean.run.job import Job, job_for
from zeromean.system import storage

Result = TypeVar("Result")


class Scan(NamedTuple, Generic[Result]):
    #: One for each piece, with its split.
    results: list[tuple[str, Result]]
    #: It holds the count of rows and the faults, which are left for the caller to judge.
    job: Job


@contextmanager
def surroundings(engine: Runner) -> Iterator[Context]:
    """Paths start from here, and decompressed copies go to a temporary folder."""
    with TemporaryDirectory(prefix="zeromean-") as scratch:
        try:
            yield Context(os.getcwd(), scratch, engine)
        except (OSError, ZeromeanError) as error:
            # A worker on another machine may not see the folder, which has its own message.
            place = error.filename if isinstance(error, OSError) else error.place
            if os.listdir(scratch) or str(place).startswith(scratch):
                engine.check_reach(scratch)
            raise
        finally:
            engine.stop()  # before the folder is removed


def scan(
    load: Load,
    source: Source,
    context: Context,
    summarize: Callable[[Iterator[Batch]], Result],
    as_numbers: Callable[[Schema], set[str]],
) -> Scan[Result]:
    """Runs a build's loading passes, the last of which sums its pieces up in place of storing them.

    `as_numbers` picks the proposed columns that must hold numbers.
    """
    engine = cast(Runner, context.engine)
    if os.listdir(context.scratch):  # the workers will read a copy there
        engine.check_reach(context.scratch)
    pipeline = Pipeline((Entry("load", load, ""), Entry("write", Write(path=""), "")))
    job = job_for(pipeline, source, engine, context.scratch)
    if not source.file_columns:
        summaries = read.run(job, summarize, as_numbers)
        return Scan([(piece.split, summary) for piece, summary in zip(source.pieces, summaries, strict=True)], job)
    from zeromean.run import decode

    if engine.is_remote:  # the table of files is stored in this machine's temporary folder, which workers may not see
        with LocalEngine() as job.engine:
            read.run(job, None, lambda schema: set())
        job.engine, job.file_pieces = engine, [piece.carrying_its_rows() for piece in decode.pieces_of(job)]
    else:
        read.run(job, None, lambda schema: set())
    summaries = decode.run(job, summarize)
    return Scan([(piece.split, summary) for piece, summary in zip(job.file_pieces, summaries, strict=True)], job)


def split_column(load: Load, source: Source, engine: Engine) -> held_out.HeldOutColumn | None:
    """The column that marks some of the train rows as held out. It asks if some of its values name no split."""
    if isinstance(load.path, dict):
        return None
    names = held_out.suspects(source.schema, lambda names: _batches(source.preview()))
    train = [piece for piece in source.pieces if piece.split == "train"]
    parts = engine.map("count", partial(_values_of_piece, names), train) if names else ()
    column = held_out.HeldOutColumn.among(source.schema, parts)
    if column and None in column.splits.values():
        raise column.error(shown_path(load))
    return column


def _batches(piece: Piece) -> Iterator[Batch]:
    return (batch for batch, _ in piece.read(Findings()))


def _values_of_piece(names: list[str], piece: Piece) -> dict[str, set[str]]:
    return held_out.values_in(names, _batches(piece))


def numeric(schema: Schema) -> list[str]:
    return [name for name, column in schema.items() if column.kind == "number"]


def splits_of(pieces: Sequence[Piece]) -> list[str]:
    """Their names, with train first."""
    return sorted(dict.fromkeys(piece.split for piece in pieces), key=lambda split: split != "train")


def shown_path(load: Load) -> str:
    return storage.shown(storage.resolve(".", load.paths[0]))
