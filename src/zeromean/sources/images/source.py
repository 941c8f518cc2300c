"""Images of any origin, as pieces with one schema."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import msgspec
import numpy as np

from zeromean.core.batch import Array, Batch
from zeromean.core.errors import BadInput, ZeromeanError, listed
from zeromean.core.schema import Column, Schema, pixels
from zeromean.core.source import Conform, Context, Findings, Input, Source
from zeromean.core.stage import ImageStage
from zeromean.routing.load import Load
from zeromean.sources.images.decoder import Decoder
from zeromean.sources.images.piece import Files, ImagePiece, Kinds
from zeromean.sources.listing import Listing
from zeromean.system import memory

_PIECE_BYTES, _PIECE_SAMPLES, _LEAST_PIECES = 8 << 20, 1024, 32


class ImageSource(Source):
    has_samples = True

    def __init__(self, load: Load, listings: list[Listing], context: Context) -> None:
        super().__init__()
        self.libraries = ("pillow", "simplejpeg", "imagecodecs", "tifffile", "cykooz.resizer")
        self._context, self._others = context, list[Input]()
        if listings[0].kind == "array":
            from zeromean.sources.images.arrays import list_arrays

            runs = list_arrays(load, listings, context)
        elif listings[0].kind == "table":
            from zeromean.sources.images.embedded import list_embedded

            runs = list_embedded(load, listings, context.one_split, self.notes)
        else:
            from zeromean.sources.images.files import list_files

            runs, self._others = list_files(load, listings, context, self.notes)
            if any(".hei" in "".join(listing.names).lower() for listing in listings):
                self.libraries += ("pillow-heif",)
        self._runs = sorted((run for run in runs if run.ids), key=lambda run: run.split != "train")
        if not self._runs:
            raise ZeromeanError(f"{listings[0].shown}: holds no images. Check the path.")
        self._decoder = decoder_for(load, context.geometry[0] if context.geometry else None, context.expected)
        self._label, self._numbers = self._number_classes()
        self.schema = self._schema(*self._peek(), "uint8" if load.masks else None, gaps=False)

    def _number_classes(self) -> tuple[Column | None, list[Array | None]]:
        by_split: dict[str, set[object]] = {}
        for run in self._runs:
            by_split.setdefault(run.split, set()).update(run.labels)
        labels = set().union(*by_split.values()) - {None}
        saved = (self._context.expected or {}).get("label")
        named = any(isinstance(label, str) for label in labels)
        is_new_data = self._context.expected is not None and self._context.one_split
        if is_new_data and (saved is None or None in by_split["train"] or (named and not labels & set(saved.names))):
            return None, [None] * len(self._runs)  # it may lie in folders of any name
        for split, own in by_split.items():
            if None in own and len(own) > 1:
                loose = [
                    n
                    for r in self._runs
                    if r.split == split
                    for n, label in zip(r.ids, r.labels, strict=True)
                    if label is None
                ]
                raise ZeromeanError(
                    f"{self._runs[0].folder}: {listed(loose, 3)} have no label, but other images of {split} do.\n"
                    "  Put them in a class folder, list them in `labels`, or move them away."
                )
            if own == {None}:
                self.lacking.setdefault(split, set()).add("label")
        if not labels:
            return None, [None] * len(self._runs)
        classes = tuple(saved.names if saved else sorted(map(str, labels)) if named else self._runs[0].classes)
        if named and (unseen := sorted(set(map(str, labels)) - set(classes))):
            raise ZeromeanError(f"the saved fit has no class {listed(unseen)}, only {listed(classes)}. Fit again.")
        places = {name: at for at, name in enumerate(classes)}
        numbers = {label: places[str(label)] if named else label for label in labels}
        return Column(kind="number", dtype="int64", role="target", names=classes), [
            None if run.labels[0] is None else np.fromiter(map(numbers.__getitem__, run.labels), np.int64)
            for run in self._runs
        ]

    def _peek(self) -> tuple[str, tuple[int | None, ...]]:
        run = self._runs[0]
        self._context.engine.isolate(self.rows())
        [(dtype, (height, width, channels))] = self._context.engine.map(
            "look", _first_form, [self._piece(0, 0, min(8, len(run.ids)))]
        )
        undecided = channels == 1 and self._decoder.load.color in ("auto", "raw")  # colour may follow
        self.first_size = height, width
        return dtype, (None, None, None if undecided else channels)

    def _schema(self, dtype: str, shape: tuple[int | None, ...], mask: str | None, gaps: bool) -> Schema:
        schema = {"id": Column(kind="text", dtype="string", role="id"), "image": pixels(dtype, shape).but(gaps=gaps)}
        if mask:
            schema["mask"] = Column(kind="other", dtype=mask, shape=(None, None, 1), role="target")
            for run in self._runs:
                if run.masks is None:
                    self.lacking.setdefault(run.split, set()).add("mask")
        return schema | ({"label": self._label} if self._label else {})

    def _piece(self, at: int, start: int, stop: int) -> ImagePiece:
        run, numbers = self._runs[at], self._numbers[at]
        masks = run.masks and Files(run.masks.tree.only(run.masks.names[start:stop]), run.masks.names[start:stop])
        labels = None if numbers is None else numbers[start:stop]
        samples = run.reader(start, stop)
        # One list for both is pickled once.
        ids = samples.names if getattr(samples, "names", None) == run.ids[start:stop] else run.ids[start:stop]
        return ImagePiece(run.split, run.folder, ids, labels, samples, masks, self._decoder, self._context.geometry)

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

    def inputs(self, digests: Iterable[Sequence[str]]) -> Iterator[Input]:
        for piece, own in zip(self.pieces, digests, strict=True):
            assert isinstance(piece, ImagePiece)
            if piece.masks is None:
                yield from map(Input, [piece.split] * len(own), piece.ids, own)
                continue
            for name, mask, both in zip(piece.ids, piece.masks.names, own, strict=True):
                yield Input(piece.split, name, both[:32])
                yield Input("masks", mask, both[32:])
        yield from self._others


def decoder_for(load: Load, first: ImageStage | None, expected: Schema | None) -> Decoder:
    """With a saved fit of grey images, `color: auto` has come to mean grey."""
    masked = bool(load.masks) or "mask" in (expected or {})
    grey = expected and expected["image"].shape[2] == 1 and load.color == "auto"
    return Decoder(msgspec.structs.replace(load, path="", color="gray" if grey else load.color), first, masked)


def common_kind(images: dict[tuple[str, int], str], saved: Column | None) -> tuple[str, int]:
    """The type and channel count that all share. `images` has the name of one image for each that occurs."""
    if saved:
        images = {(saved.dtype, saved.shape[2] or 0): "the saved fit"} | images
    (dtype, channels), first = next(iter(images.items()))
    for (other_dtype, other_channels), name in images.items():
        if other_dtype != dtype:
            convertible = {dtype, other_dtype} == {"uint8", "uint16"} and not saved
            remedy = "Set `depth: 8` or `depth: 16` in load." if convertible else "Convert them to one type."
            raise ZeromeanError(f"{first} holds {dtype}, but {name} holds {other_dtype}. {remedy}")
        if (other_channels != channels and {other_channels, channels} != {1, 3}) or (
            saved and other_channels > channels
        ):
            raise ZeromeanError(f"{first} has {channels} channels, but {name} has {other_channels}. Set `bands`.")
    return dtype, max(channels for _, channels in images)


def conform(schema: Schema, batch: Batch, names: Iterable[str] | None) -> Batch:
    """Grey among colour becomes colour, and masks get one type."""
    batch = batch.only(batch.columns if names is None else names)
    columns, valid = batch.columns, batch.valid
    if "image" in columns and columns["image"].shape[3] != (channels := schema["image"].shape[2] or 1):
        for planes in (columns, valid):
            if "image" in planes:
                planes["image"] = planes["image"].repeat(channels, 3)
    if "mask" in columns:
        columns["mask"] = columns["mask"].astype(schema["mask"].dtype, copy=False)
    return Batch(columns, valid)


@dataclass
class _Large(ZeromeanError):
    form: tuple[str, tuple[int, ...]]


def _first_form(piece: ImagePiece) -> tuple[str, tuple[int, ...]]:
    """The type and shape of the first good image. Of a large one, the header's word is enough."""
    load = piece.decoder.load

    def refuse_large(height: int, width: int, channels: int, dtype: str) -> None:
        if height * width * channels * np.dtype(dtype).itemsize > memory.LARGE:
            known = len(load.bands) if load.bands else {"rgb": 3, "gray": 1}.get(load.color, 1)
            raise _Large((f"uint{load.depth}" if load.depth else dtype, (height, width, known)))

    for content in islice(piece.samples.contents(), len(piece.ids)):
        try:
            if not isinstance(content, BadInput):
                image = piece.decoder.picture(content, None, refuse_large).image
                return image.dtype.name, image.shape
        except _Large as large:
            return large.form
        except BadInput:
            pass  # the build names it
    return "uint8", (1, 1, 1)
