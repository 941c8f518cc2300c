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
from zeromean.core.source import Context, Fault, Findings, Piece, Source
from zeromean.engines import Runner
from zeromean.routing.load import Load
from zeromean.system import storage

Result = TypeVar("Result")


class Scan(NamedTuple, Generic[Result]):
    #: One for each piece.
    results: list[Result]
    #: The files or rows that were read, bad ones too.
    total: int
    faults: list[tuple[Piece, Fault]]


@contextmanager
def surroundings(engine: Runner) -> Iterator[Context]:
    """Paths start from here, and decompressed copies go to a temporary folder."""
    with TemporaryDirectory(prefix="zeromean-") as scratch:
        try:
            yield Context(os.getcwd(), scratch, engine)
        except (OSError, ZeromeanError) as error:
            if scratch in str(error):  # a worker on another machine may not see it, which has its own message
                engine.check_reach(scratch)
            raise
        finally:
            engine.stop()  # before the folder is removed


def scan(
    source: Source,
    context: Context,
    summarize: Callable[[Iterator[Batch]], Result],
    scaled: Callable[[Schema], set[str]],
) -> Scan[Result]:
    """Reads the source's pieces. A table's types are settled, with `scaled` as for `Source.settle`."""
    if os.listdir(context.scratch):  # the workers will read a decompressed copy
        cast(Runner, context.engine).check_reach(context.scratch)
    read = partial(_read, summarize)
    done = list(context.engine.map("read", read, source.pieces))
    if not source.has_samples:  # images need not agree with each other here
        again = source.settle([findings for findings, _ in done], scaled)
        retyped = context.engine.map("retype", read, [source.pieces[at] for at in again])
        for at, redone in zip(again, retyped, strict=True):
            done[at] = redone
    faults = [(piece, fault) for piece, (found, _) in zip(source.pieces, done, strict=True) for fault in found.faults]
    return Scan([result for _, result in done], sum(found.count for found, _ in done), faults)


def _read(summarize: Callable[[Iterator[Batch]], Result], piece: Piece) -> tuple[Findings, Result]:
    findings = Findings()
    result = summarize(piece.read(findings, lambda digest: None))
    findings.digests = b""
    return findings, result


def numeric(schema: Schema) -> list[str]:
    return [name for name, column in schema.items() if column.kind == "number"]


def splits_of(pieces: Sequence[Piece]) -> list[str]:
    """Their names, with train first."""
    return sorted(dict.fromkeys(piece.split for piece in pieces), key=lambda split: split != "train")


def shown_path(load: Load) -> str:
    return storage.shown(storage.resolve(".", load.paths[0]))
