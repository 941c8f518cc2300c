"""Images of any origin, as pieces with one schema."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, repeat

import msgspec
import numpy as np

from zeromean.core.errors import BadInput, ZeromeanError
from zeromean.core.hashing import apart
from zeromean.core.schema import Column, Schema, pixels
from zeromean.core.source import Conform, Context, Findings, Input, Source
from zeromean.readers.images.classes import number_classes
from zeromean.readers.images.kinds import common_kind, conform, decoding_for
from zeromean.readers.images.pairing import plain
from zeromean.readers.images.piece import ImagePiece, Kinds
from zeromean.readers.images.raster import Gate, Header
from zeromean.readers.images.samples import Run
from zeromean.readers.listing import Listing
from zeromean.routing.load import Load

_PIECE_BYTES, _PIECE_SAMPLES, _LEAST_PIECES = 8 << 20, 1024, 32
_HEIC = re.compile(rb"\.he?i[cf]", re.I)


class ImageSource(Source):
    has_samples = True

    def __init__(self, load: Load, listings: list[Listing], context: Context) -> None:
        super().__init__()
        self.libraries = ("pillow", "simplejpeg", "kornia-rs", "imagecodecs", "tifffile", "cykooz.resizer")
        self._context, self._others = context, list[Input]()
        runs = self._list(load, listings)
        self._runs = sorted((run for run in runs if run.ids), key=lambda run: run.split != "train")
        if not self._runs:
            raise ZeromeanError(f"{listings[0].shown}: holds no images. Check the path.")
        self._decoder, self._geometry = decoding_for(load, context.geometry, context.expected)
        self._label, self._numbers = number_classes(self._runs, context)
        for run, numbers in zip(self._runs, self._numbers, strict=True):
            if self._label and numbers is None:
                self.lacking.setdefault(run.split, set()).add("label")
            if load.masks and run.masks is None:
                self.lacking.setdefault(run.split, set()).add("mask")
        self.schema = self._schema(*self._peek(), "uint8" if load.masks else None, gaps=False)

    def _list(self, load: Load, listings: list[Listing]) -> list[Run]:
        """Each kind of input is imported only when it is needed."""
        if listings[0].kind == "image":
            from zeromean.readers.images.files import list_files

            if any(_HEIC.search(bytes(listing.names)) for listing in listings):
                self.libraries += ("pillow-heif",)
            runs, self._others = list_files(load, listings, self._context, self.notes)
            return runs
        if load.masks:
            raise ZeromeanError(f"load: `masks` pairs picture files by name, but {listings[0].shown} holds none.")
        if listings[0].kind == "array":
            from zeromean.readers.images.arrays import list_arrays

            return list_arrays(load, listings, self._context, self.notes)
        from zeromean.readers.images.embedded import list_embedded

        return list_embedded(load, listings, self._context.one_split, self.notes)

    def _peek(self) -> tuple[str, tuple[int | None, ...]]:
        """The likely type and shape. A worker looks, since a codec may crash."""
        engine = self._context.engine
        engine.isolate(self.rows())
        [first] = engine.map("look", _first_header, [self._piece(0, 0, min(8, len(self._runs[0].ids)))])
        if isinstance(first, BadInput):
            self.doubt = f"{self._runs[0].folder}{self._runs[0].ids[0]}: {first}"
            first = Header(1, 1, 1, "uint8")
        undecided = first.channels == 1 and self._decoder.load.color in ("auto", "raw")  # colour may follow
        self.first_size = first.height, first.width
        return first.dtype, (None, None, None if undecided else first.channels)

    def _schema(self, dtype: str, shape: tuple[int | None, ...], mask: str | None, gaps: bool) -> Schema:
        schema = {"id": Column(kind="text", dtype="string", role="id"), "image": pixels(dtype, shape).but(gaps=gaps)}
        if mask:
            schema["mask"] = Column(kind="other", dtype=mask, shape=(None, None, 1), role="target")
        return schema | ({"label": self._label} if self._label else {})

    def _piece(self, at: int, start: int, stop: int) -> ImagePiece:
        run, numbers = self._runs[at], self._numbers[at]
        samples, ids = run.reader(start, stop), run.ids[start:stop]
        labels = None if numbers is None else numbers[start:stop]
        masks = None if run.masks is None else run.masks.some(start, stop)
        geometry = self._geometry
        return ImagePiece(run.split, run.folder, ids, labels, samples, masks, self._decoder, geometry, run.sample_bytes)

    def rows(self) -> int:
        return sum(len(run.ids) for run in self._runs)

    def cut(self) -> None:
        most = min(_PIECE_SAMPLES, -(-self.rows() // _LEAST_PIECES))
        for at, run in enumerate(self._runs):
            step = max(min(most, _PIECE_BYTES // max(run.sample_bytes, 1)), 1) if run.divisible else len(run.ids)
            self.pieces += [
                self._piece(at, start, min(start + step, len(run.ids))) for start in range(0, len(run.ids), step)
            ]

    def settle(self, findings: Sequence[Findings], scaled: Callable[[Schema], set[str]]) -> list[int]:
        images: dict[tuple[str, int], str] = {}
        masks, gaps = set[str](), False
        for piece, found in zip(self.pieces, findings, strict=True):
            kinds = msgspec.msgpack.decode(found.evidence, type=Kinds)
            for kind, name in kinds.images.items():
                images.setdefault(kind, piece.folder + name)
            masks, gaps = masks | set(kinds.masks), gaps or kinds.gaps
        if images:
            saved = self._context.expected and self._context.expected["image"]
            dtype, channels = common_kind(images, saved or None)
            mask = np.result_type(*masks).name if masks else None
            self.schema = self._schema(dtype, (None, None, channels), mask, gaps)
        return []

    def conformer(self) -> Conform:
        return partial(conform, self.schema)

    def inputs(self, digests: Iterable[bytes]) -> Iterator[Input]:
        for piece, joined in zip(self.pieces, digests, strict=True):
            assert isinstance(piece, ImagePiece)
            own = apart(joined)
            if piece.masks is None:
                yield from zip(repeat(piece.split), piece.ids, own)
                continue
            for name, mask, of_image, of_mask in zip(piece.ids, piece.masks.names, own[::2], own[1::2], strict=True):
                yield piece.split, name, of_image
                yield "masks", plain(mask), of_mask
        yield from self._others


class _Large(ZeromeanError):
    """Stops a look at a large image once its header is known."""

    def __init__(self, header: Header) -> None:
        super().__init__("is large.")
        self.header = header


def _stop_at(header: Header) -> None:
    raise _Large(header)


def _first_header(piece: ImagePiece) -> Header | BadInput:
    """The type and shape of the first good image. Of a large one, the header's word is enough."""
    load, faults = piece.decoder.load, []
    for content in islice(piece.samples.contents(), len(piece.ids)):
        try:
            if isinstance(content, BadInput):
                raise content
            image = piece.decoder.picture(content, None, Gate(load.max_pixels, _stop_at)).image
            return Header(image.shape[0], image.shape[1], image.shape[2], image.dtype.name)
        except _Large as large:
            header = large.header
            channels = {"rgb": 3, "gray": 1}.get(load.color, len(load.bands) if load.bands else 1)
            return Header(header.height, header.width, channels, f"uint{load.depth}" if load.depth else header.dtype)
        except BadInput as error:
            faults.append(error)
    return faults[0]
