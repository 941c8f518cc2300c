"""Guesses the type and size of each image column from its first files, so that a pipeline can be checked early."""

from typing import NamedTuple

from zeromean.core.errors import BadInput, ZeromeanError
from zeromean.core.schema import pixels
from zeromean.core.source import Engine, FileSet, Findings, Peek, Piece, Source
from zeromean.readers.decoding.file_rows import FileRows
from zeromean.readers.images.decoder import Decoder
from zeromean.readers.images.raster import Header, SizeGuard
from zeromean.routing.load import Load

_TRIES = 8


def peek(source: Source, load: Load, engine: Engine) -> Peek:
    """Puts the types into the source's schema, and returns the sizes. It decodes on a worker, as a codec may crash."""
    piece = source.preview()
    files = {name: files for name, files in source.files.get(piece.split, {}).items() if source.schema[name].is_image}
    if not files:
        return Peek({}, None)
    engine.isolate(source.rows())
    [headers] = engine.map("look", _first_headers, [_Task(piece, files, load.without_paths())])
    sizes, fault = dict[str, tuple[int, ...]](), None
    for name, header in headers.items():
        if isinstance(header, ZeromeanError):
            fault = fault or header
            continue
        may_become_colour = header.channels == 1 and load.color in ("auto", "raw")  # by a later file
        shape = None, None, None if may_become_colour else header.channels
        source.schema[name] = pixels(header.dtype, shape, header.full_scale).but(role=source.schema[name].role)
        sizes[name] = header.height, header.width
    return Peek(sizes, fault)


class _Task(NamedTuple):
    piece: Piece
    files: dict[str, FileSet]
    load: Load

    def __str__(self) -> str:
        return str(self.piece)


class _IsLarge(ZeromeanError):
    """Stops the decoding of a large image. It is a ZeromeanError so that the codecs let it through."""

    def __init__(self, header: Header) -> None:
        super().__init__("is large.")
        self.header = header


def _stop_decoding(header: Header) -> None:
    raise _IsLarge(header)


class _RecordingGuard(SizeGuard):
    """Remembers the full size, since the image is decoded as small as possible."""

    size: tuple[int, int] | None = None

    def check(self, height: int, width: int, channels: int, dtype: str) -> None:
        self.size = height, width
        super().check(height, width, channels, dtype)


def _first_headers(task: _Task) -> dict[str, Header | ZeromeanError]:
    for batch, _ in task.piece.read(Findings()):
        first_rows = batch.take(slice(0, _TRIES))
        return {
            name: _first_header(FileRows(first_rows, {name: files}), task.load, task.piece.folder)
            for name, files in task.files.items()
        }
    return {}


def _header(content: object, load: Load) -> Header:
    """One image's size and type after the options of load. A large image is judged by its file header alone."""
    guard = _RecordingGuard(load.max_pixels, on_large=_stop_decoding)
    try:
        raster = Decoder(load, least_size=lambda height, width: (1, 1)).image(content, guard)
    except _IsLarge as large:
        header = large.header
        channels = {"rgb": 3, "gray": 1}.get(load.color, len(load.bands) if load.bands else 1)
        return Header(header.height, header.width, channels, f"uint{load.depth}" if load.depth else header.dtype)
    height, width = guard.size or raster.pixels.shape[:2]
    return Header(height, width, raster.pixels.shape[2], raster.pixels.dtype.name, raster.full_scale)


def _first_header(rows: FileRows, load: Load, folder: str) -> Header | ZeromeanError:
    """The header of the first good image, or the error of the first bad one if none is good."""
    faults = []
    for row, (contents, _) in enumerate(rows.contents()):
        [content] = contents.values()
        try:
            return _header(content, load)
        except BadInput as error:
            faults.append(rows.fault(row, error))
    return BadInput(faults[0].fact, faults[0].remedy, place=folder + faults[0].place())
