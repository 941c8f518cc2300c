"""Some samples, read, decoded and packed into batches."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from zeromean.core.batch import Array, Batch
from zeromean.core.errors import BadInput, listed
from zeromean.core.hashing import digest, digest_of
from zeromean.core.picture import Picture, to_batch
from zeromean.core.source import Fault, Findings, Piece, Recall
from zeromean.core.stage import ImageStage, through
from zeromean.sources.images.decoder import Decoder
from zeromean.sources.listing import UNREAD
from zeromean.sources.trees import Tree
from zeromean.system import memory

_BATCH_BYTES = 1 << 20  # small enough that a batch of floats made from it stays in the processor's cache
_UNREAD = frozenset(UNREAD.split())


class Files(NamedTuple):
    tree: Tree
    names: Sequence[str]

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
    ids: Sequence[str]
    labels: Array | None
    #: Its `contents()` yields, for each id, a file's bytes, an array, or the BadInput that it met.
    samples: Any
    masks: Files | None
    decoder: Decoder
    geometry: tuple[ImageStage, ...]

    def __str__(self) -> str:
        return listed((self.folder + name for name in self.ids), 64)

    def _contents(self) -> Iterator[tuple[Any, Any, str]]:
        """Each sample's content, its mask's, and their hashes joined."""
        # Not zip(): it would hold the last file's bytes while the next is read.
        contents, masks = self.samples.contents(), self.masks.contents() if self.masks else repeat(None)
        for _ in self.ids:
            content, mask = next(contents), next(masks)
            yield content, mask, _digest(content) if mask is None else _digest(content) + _digest(mask)
            del content, mask

    def identify(self) -> list[str]:
        return [content_digest for _, _, content_digest in self._contents()]

    def key(self, digests: Sequence[str]) -> str:
        return digest_of(self.ids, None if self.labels is None else self.labels.tobytes(), digests)

    def read(self, findings: Findings, recall: Recall) -> Iterator[Batch]:
        kinds, findings.count = Kinds(), len(self.ids)
        for rows, pictures in _packed(self._pictures(findings, recall)):
            others = {"scene": np.array([self.ids[row] for row in rows])}
            others["content"] = np.array([findings.digests[row] for row in rows], "S")
            batch = to_batch(pictures, others if self.labels is None else others | {"label": self.labels[rows]})
            image, mask = batch.columns["image"], batch.columns.get("mask")
            kinds.images.setdefault((image.dtype.name, image.shape[3]), self.ids[rows[0]])
            if mask is not None:
                kinds.masks.setdefault(mask.dtype.name, self.ids[rows[0]])
            kinds.gaps |= "image" in batch.valid
            yield batch
        findings.evidence = msgspec.msgpack.encode(kinds)

    def _pictures(self, findings: Findings, recall: Recall) -> Iterator[tuple[int, Picture]]:
        contents, decode, geometry = self._contents(), self.decoder.picture, self.geometry
        with ExitStack() as room:
            large = False

            def reserve(height: int, width: int, channels: int, dtype: str) -> None:
                nonlocal large
                if not large and (size := height * width * channels * np.dtype(dtype).itemsize) > memory.LARGE:
                    large = True
                    room.enter_context(memory.room_for(size))

            for row, name in enumerate(self.ids):
                content, mask, content_digest = next(contents)
                findings.digests.append(content_digest)
                try:
                    if name.rpartition(".")[2].lower() in _UNREAD:
                        raise BadInput("is a picture in a format that is not read.", "Convert it to PNG or TIFF.")
                    if isinstance(content, BadInput) or isinstance(mask, BadInput):
                        raise content if isinstance(content, BadInput) else mask
                    pictures: Iterable[Picture] | None = recall(content_digest)
                    if pictures is None:
                        pictures = (decode(content, mask, reserve),)
                        pictures = through(geometry, pictures) if geometry else pictures
                    for picture in pictures:
                        # A view would keep the whole scene alive.
                        yield row, picture.moved(np.ascontiguousarray) if large else picture
                except BadInput as error:
                    findings.faults.append(Fault(name, None, error.fact, error.remedy))
                content = mask = pictures = None
                if large:
                    large, picture = False, None  # type: ignore[assignment]
                    room.close()


def _digest(content: bytes | Array | BadInput) -> str:
    if isinstance(content, bytes):
        return digest(content)
    if isinstance(content, BadInput):
        return digest(content.fact.encode())
    return digest(f"{content.dtype.str}{content.shape}".encode() + content.tobytes())


def _packed(pictures: Iterator[tuple[int, Picture]]) -> Iterator[tuple[list[int], list[Picture]]]:
    """Neighbours of one form, up to a batch's size."""
    rows: list[int] = []
    held: list[Picture] = []
    form, room = None, 0
    for row, picture in pictures:
        if held and picture.form != form:
            yield rows, held
            rows, held = [], []
        if not held:
            form, room = picture.form, max(_BATCH_BYTES // picture.image.nbytes, 1)
        rows.append(row)
        held.append(picture)
        del picture
        if len(held) == room:
            yield rows, held
            rows, held = [], []
    if held:
        yield rows, held
