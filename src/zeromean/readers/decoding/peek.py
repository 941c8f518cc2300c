"""The likely type and size of each image column, from the first files, so that a pipeline is checked at once."""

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
    """Also puts the types into the source's schema. A worker looks, since a codec may crash."""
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
        undecided = header.channels == 1 and load.color in ("auto", "raw")  # colour may follow
        shape = None, None, None if undecided else header.channels
        source.schema[name] = pixels(header.dtype, shape, header.full_scale).but(role=source.schema[name].role)
        sizes[name] = header.height, header.width
    return Peek(sizes, fault)


class _Task(NamedTuple):
    piece: Piece
    files: dict[str, FileSet]
    load: Load

    def __str__(self) -> str:
        return str(self.piece)


class _RecordingGuard(SizeGuard):
    """Remembers the full size, since the image is decoded as small as can be."""

    size: tuple[int, int] | None = None

    def check(self, height: int, width: int, channels: int, dtype: str) -> None:
        self.size = height, width
        super().check(height, width, channels, dtype)


def _first_headers(task: _Task) -> dict[str, Header | ZeromeanError]:
    found: dict[str, Header | ZeromeanError] = {}
    for batch, _ in task.piece.read(Findings()):
        for name, files in task.files.items():
            rows = FileRows(batch.take(slice(0, _TRIES)), {name: files})
            found[name] = _first_header(rows, task.load, task.piece.folder)
        break
    return found


def _first_header(rows: FileRows, load: Load, folder: str) -> Header | ZeromeanError:
    """Of the first good image. For a large one, the word of its header is enough."""
    faults, large = [], list[Header]()

    def stop_at(header: Header) -> None:
        large.append(header)
        raise BadInput("is large.")

    for row, (contents, _) in enumerate(rows.contents()):
        [content] = contents.values()
        try:
            if isinstance(content, BadInput):
                raise content
            guard = _RecordingGuard(load.max_pixels, stop_at)
            raster = Decoder(load, lambda height, width: (1, 1)).image(content, guard)
            image = raster.pixels
            height, width = guard.size or image.shape[:2]
            return Header(height, width, image.shape[2], image.dtype.name, raster.full_scale)
        except BadInput as error:
            faults.append(rows.fault(row, error))
        for header in large:
            channels = {"rgb": 3, "gray": 1}.get(load.color, len(load.bands) if load.bands else 1)
            return Header(header.height, header.width, channels, f"uint{load.depth}" if load.depth else header.dtype)
    return BadInput(faults[0].fact, faults[0].remedy, place=folder + faults[0].place())
