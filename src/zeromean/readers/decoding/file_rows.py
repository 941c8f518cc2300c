"""Reads, hashes and decodes the files that some rows name, and packs the samples into batches."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, TypeAlias

import msgspec
import numpy as np

from zeromean.core import arrow
from zeromean.core.batch import CONTENT, LINE, Array, Batch, Cells
from zeromean.core.errors import BadInput
from zeromean.core.hashing import digest, digest_of
from zeromean.core.source import Fault, FileSet, Findings
from zeromean.geometry.sample import Sample, to_batch
from zeromean.readers.decoding.row_decoder import BadAnnotation, RowDecoder
from zeromean.readers.decoding.tensor_survey import TensorSurvey
from zeromean.readers.images.pairing import plain
from zeromean.readers.images.raster import SizeGuard
from zeromean.readers.listing import UNREAD
from zeromean.system import memory

_BATCH_BYTES = 2 << 20  # small enough that a batch of floats made from it stays in the processor's cache
_UNREAD = frozenset(UNREAD.split())
#: The contents of a row's files by column, and their concatenated hashes.
_Files: TypeAlias = tuple[dict[str, Any], str]
#: Looks up the cached samples that an earlier build made from files with these hashes.
Recall: TypeAlias = Callable[[str], Sequence[Sample] | None]


def file_names(cells: Cells) -> list[str]:
    """The cells of a file column. They are bytes, since a file's name need not be UTF-8."""
    return [cell.decode("utf-8", "surrogatepass") for cell in cells.to_pylist()]


class FileRows:
    """Rows whose file columns are yet to be decoded. `typical_bytes` is the size of one row's files."""

    def __init__(self, rows: Batch, file_sets: Mapping[str, FileSet], typical_bytes: int = 0) -> None:
        self._rows, self._file_sets, self._typical_bytes = rows, file_sets, typical_bytes
        self.names = {column: file_names(rows.columns[column]) for column in file_sets}
        self._first_column = next(iter(file_sets))

    def contents(self, hashed: Mapping[int, str] = {}) -> Generator[_Files, None, None]:
        """Yields each row's files. The rows in `hashed` are not read: they get no contents, and those hashes."""
        with memory.Reservation("files") as reservation:
            reservation.wait_for(self._typical_bytes)
            others = self._read([row for row in range(len(self._rows)) if row not in hashed])
            for row in range(len(self._rows)):
                yield ({}, hashed[row]) if row in hashed else next(others)

    def _read(self, rows: Sequence[int]) -> Iterator[_Files]:
        names = {column: [self.names[column][row] for row in rows] for column in self._file_sets}
        readers = [(column, files.read_each(names[column])) for column, files in self._file_sets.items()]
        for _ in rows:
            contents, digests = {}, ""
            for column, reader in readers:
                contents[column] = next(reader)
                digests += _digest(contents[column])
            yield contents, digests

    def digests(self) -> bytes:
        """The hashes of all files, with nothing decoded."""
        return bytes.fromhex("".join(digests for _, digests in self.contents()))

    def key(self, digests: bytes) -> str:
        """The cache key: a hash of all cells and of the files' `digests`."""
        cells = {
            name: _digest(cells) if isinstance(cells, np.ndarray) else cells.to_pylist()
            for name, cells in self._rows.columns.items()
        }
        return digest(msgspec.msgpack.encode((cells, digests), enc_hook=repr))

    def decode(
        self, decoder: RowDecoder, findings: Findings, recall: Recall, cached: Mapping[int, str] = {}
    ) -> Iterator[Batch]:
        """The rows with tensors in place of their files. A row's other cells are repeated for each of its tiles.

        `cached` has the rows that `recall` should know, each with its files' hashes. Those are not read again.
        """
        survey, digests = TensorSurvey(), list[str]()
        others = self._rows.only(name for name in self._rows.columns if name != LINE and name not in self._file_sets)
        all_samples = self._samples(decoder, digests, findings.faults, recall, cached)
        for rows, samples in _in_batches(all_samples, decoder):
            decoded = to_batch(samples, decoder.ragged)
            first_name = plain(self.names[self._first_column][rows[0]]) + samples[0].place
            survey.note(decoded, decoder.columns, first_name)
            are_consecutive = rows == list(range(rows[0], rows[-1] + 1))
            cells = others.take(slice(rows[0], rows[-1] + 1) if are_consecutive else np.array(rows))
            hashes = {CONTENT: arrow.strings([digests[row] for row in rows])}
            yield Batch(decoded.columns | cells.columns | hashes, decoded.valid | cells.valid)
        findings.count, findings.digests = len(self._rows), bytes.fromhex("".join(digests))
        findings.evidence = msgspec.msgpack.encode(survey)

    def _samples(
        self, decoder: RowDecoder, digests: list[str], faults: list[Fault], recall: Recall, cached: Mapping[int, str]
    ) -> Iterator[tuple[int, Sample]]:
        """Yields each sample with its row's number, and appends to `digests` and `faults` as it goes."""
        with closing(self.contents(cached)) as all_contents, memory.Reservation("pixels") as reservation:
            # It reserves twice the pixels' size, for their validity or a converted copy.
            guard = SizeGuard(decoder.max_pixels, lambda header: reservation.wait_for(2 * header.bytes))
            unread = _in_unread_formats(self.names[self._first_column])
            for row, (contents, joined_digests) in enumerate(all_contents):
                digests.append(joined_digests)
                try:
                    if row in unread:
                        raise BadInput(
                            "is in a picture format that zeromean does not read.", "Convert it to PNG or TIFF."
                        )
                    samples: Iterable[Sample] | None = recall(joined_digests)
                    if not samples and not contents:  # it was a bad file, or the cache is damaged
                        [(contents, digests[row])] = self._read([row])
                    samples = samples or decoder.samples(contents, guard)
                    contents.clear()
                    for sample in samples:
                        yield row, _detached(sample) if reservation.is_held else sample
                except BadInput as error:
                    faults.append(self.fault(row, error))
                if reservation.is_held:
                    # A large image must be freed before its memory is offered to other workers.
                    samples = sample = None  # type: ignore[assignment]
                    contents.clear()
                    reservation.release()

    def fault(self, row: int, error: BadInput) -> Fault:
        """The error as a fault. Its place is the row's line in a table if there is one, and else the row's file."""
        column = error.place or self._first_column
        name = plain(self.names[column][row])
        place = self._rows.columns[LINE][row].as_py() if LINE in self._rows.columns else None
        is_own_file = place is None and column == self._first_column
        fact = error.fact if is_own_file else f"its {column} {name!r} {error.fact}"
        place = place or plain(self.names[self._first_column][row])
        return Fault(place, None, fact, error.remedy, error.cure, is_unusable=not isinstance(error, BadAnnotation))


def _in_unread_formats(names: Sequence[str]) -> set[int]:
    """The rows whose suffix is that of a picture format that no codec takes."""
    return {row for row, name in enumerate(names) if name.rpartition(".")[2].lower() in _UNREAD}


def _detached(sample: Sample) -> Sample:
    """Copies small arrays, since a tile that is a view would keep its whole scene in memory."""

    def copies(arrays: dict[str, Array]) -> dict[str, Array]:
        return {name: array.copy() if array.nbytes < memory.LARGE else array for name, array in arrays.items()}

    return Sample(copies(sample.values), copies(sample.valid), sample.place)


def _digest(content: Any) -> str:
    if isinstance(content, bytes):
        return digest(content)
    if isinstance(content, BadInput):
        return digest(content.fact.encode())
    if isinstance(content, np.ndarray):
        return digest_of(content.dtype.str, content.shape, digest(content.tobytes()))
    return str(content.digest)


def _signature(sample: Sample, decoder: RowDecoder) -> list[object]:
    """What the samples of one batch must share: their shapes, their types, and their files' metadata."""
    signature: list[object] = []
    for name, values in sample.values.items():
        if name in decoder.metadata_columns:
            signature += name, values.tobytes()
        elif name not in decoder.ragged:
            signature += values.shape, values.dtype
    return signature


def _in_batches(samples: Iterator[tuple[int, Sample]], decoder: RowDecoder) -> Iterator[tuple[list[int], list[Sample]]]:
    """Groups consecutive samples of one signature, up to a batch's size. Yields their row numbers and the samples."""
    rows: list[int] = []
    batch: list[Sample] = []
    signature, capacity = None, 0
    for row, sample in samples:
        next_signature = _signature(sample, decoder)
        if next_signature != signature:
            if batch:
                yield rows, batch
            size = sum(values.nbytes for values in sample.values.values())
            signature, capacity = next_signature, max(_BATCH_BYTES // max(size, 1), 1)
            rows, batch = [], []
        rows.append(row)
        batch.append(sample)
        del sample  # so that it is freed with its batch, before the next image is decoded
        if len(batch) == capacity:
            yield rows, batch
            rows, batch = [], []
    if batch:
        yield rows, batch
