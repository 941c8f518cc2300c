"""Some samples, read, decoded and packed into batches."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from zeromean.core.batch import Array, Batch
from zeromean.core.errors import BadInput, listed
from zeromean.core.hashing import digest, digest_of
from zeromean.core.picture import Picture, to_batch
from zeromean.core.source import Fault, Findings, Piece, Recall
from zeromean.core.stage import ImageStage, through
from zeromean.readers.images.decoder import Decoder
from zeromean.readers.images.raster import Gate
from zeromean.readers.listing import UNREAD
from zeromean.readers.names import Names
from zeromean.readers.trees import Tree
from zeromean.system import memory

_BATCH_BYTES = 1 << 20  # small enough that a batch of floats made from it stays in the processor's cache
_UNREAD = frozenset(UNREAD.split())


class Samples(Protocol):
    def contents(self) -> Iterator[bytes | Array | BadInput]:
        """For each sample a file's bytes, an array, or the fault that it met."""


class Files(NamedTuple):
    tree: Tree
    names: Names

    def some(self, start: int, stop: int) -> "Files":
        names = self.names[start:stop]
        return Files(self.tree.only(names), names)

    def contents(self) -> Iterator[bytes | BadInput]:
        return self.tree.read_each(self.names)


class Kinds(msgspec.Struct):
    """The first id with each type and channel count, and each type of mask."""

    images: dict[tuple[str, int], str] = {}
    masks: dict[str, str] = {}
    gaps: bool = False


@dataclass(frozen=True)
class ImagePiece(Piece):
    split: str
    folder: str
    ids: Names
    labels: Array | None
    samples: Samples
    masks: Files | None
    decoder: Decoder
    geometry: tuple[ImageStage, ...]
    #: The size of a typical sample's file.
    file_bytes: int = 0

    def __str__(self) -> str:
        return listed((self.folder + name for name in self.ids), 64)

    def _contents(self) -> Generator[tuple[Any, Any, str], None, None]:
        """Each sample's content, its mask's, and their hashes joined."""
        with memory.Reservation("files") as room:
            room.wait_for(self.file_bytes)
            # Not zip(): it would hold the last file's bytes while the next is read.
            masks = self.masks.contents() if self.masks else repeat(None)
            for content in self.samples.contents():
                mask, own = next(masks), digest(content) if type(content) is bytes else _digest(content)
                yield content, mask, own if mask is None else own + _digest(mask)
                del content, mask

    def identify(self) -> bytes:
        return bytes.fromhex("".join(map(itemgetter(2), self._contents())))

    def key(self, digests: bytes) -> str:
        return digest_of(bytes(self.ids), None if self.labels is None else self.labels.tobytes(), digests)

    def read(self, findings: Findings, recall: Recall) -> Iterator[Batch]:
        kinds, ids, digests = Kinds(), list(self.ids), list[str]()
        for rows, pictures in _packed(self._pictures(digests, findings.faults, recall)):
            others = {"scene": np.array([ids[row] for row in rows])}
            others["content"] = np.array([digests[row] for row in rows], "S")
            batch = to_batch(pictures, others if self.labels is None else others | {"label": self.labels[rows]})
            image, mask = batch.columns["image"], batch.columns.get("mask")
            kinds.images.setdefault((image.dtype.name, image.shape[3]), ids[rows[0]])
            if mask is not None:
                kinds.masks.setdefault(mask.dtype.name, ids[rows[0]])
            kinds.gaps |= "image" in batch.valid
            yield batch
        findings.count, findings.digests = len(ids), bytes.fromhex("".join(digests))
        findings.evidence = msgspec.msgpack.encode(kinds)

    def _pictures(self, digests: list[str], faults: list[Fault], recall: Recall) -> Iterator[tuple[int, Picture]]:
        decode, geometry = self.decoder.picture, self.geometry
        with closing(self._contents()) as contents, memory.Reservation("pixels") as room:
            # Twice the pixels: their validity, or a converted copy, is in memory with them.
            gate = Gate(self.decoder.load.max_pixels, lambda header: room.wait_for(2 * header.bytes))
            for row, name in enumerate(self.ids):
                content, mask, content_digest = next(contents)
                digests.append(content_digest)
                try:
                    if name.rpartition(".")[2].lower() in _UNREAD:
                        raise BadInput("is a picture in a format that is not read.", "Convert it to PNG or TIFF.")
                    if isinstance(content, BadInput):
                        raise content
                    if isinstance(mask, BadInput):
                        raise BadInput(f"has a mask that {mask.fact}", mask.remedy)
                    pictures: Iterable[Picture] | None = recall(content_digest)
                    if pictures is None:
                        pictures = (decode(content, mask, gate),)
                        pictures = through(geometry, pictures) if geometry else pictures
                    content = mask = None
                    for picture in pictures:
                        # A view would keep the whole scene alive.
                        yield row, picture.moved(_own_copy) if room.is_held else picture
                except BadInput as error:
                    faults.append(Fault(name, None, error.fact, error.remedy, error.cure))
                if room.is_held:
                    content = mask = pictures = picture = None  # type: ignore[assignment]
                    room.release()


def _own_copy(plane: Array) -> Array:
    return plane.copy() if plane.nbytes < memory.LARGE else plane


def _digest(content: bytes | Array | BadInput) -> str:
    if isinstance(content, bytes):
        return digest(content)
    if isinstance(content, BadInput):
        return digest(content.fact.encode())
    return digest_of(content.dtype.str, content.shape, digest(content.tobytes()))


def _packed(pictures: Iterator[tuple[int, Picture]]) -> Iterator[tuple[list[int], list[Picture]]]:
    """Neighbours of one form, up to a batch's size."""
    rows: list[int] = []
    held: list[Picture] = []
    form, room = None, 0
    for row, picture in pictures:
        if (own := picture.form) != form:
            if held:
                yield rows, held
            rows, held, form, room = [], [], own, max(_BATCH_BYTES // picture.image.nbytes, 1)
        rows.append(row)
        held.append(picture)
        del picture
        if len(held) == room:
            yield rows, held
            rows, held = [], []
    if held:
        yield rows, held
