"""From a file's bytes to its pixels. The content chooses the codec, never the name."""

from zeromean.core.errors import BadInput, ZeromeanError
from zeromean.readers.images.codecs import jpeg, pillow, png
from zeromean.readers.images.raster import Frame, Gate, Raster, damaged


def read(data: bytes, gate: Gate, frame: Frame, least_size: jpeg.LeastSize | None, indices: bool = False) -> Raster:
    """`least_size` allows a JPEG to be decoded smaller. With `indices`, a palette is not looked up."""
    try:
        if data.startswith(b"\x89PNG"):
            return png.read(data, gate, frame, indices)
        if data.startswith(b"\xff\xd8\xff"):
            return jpeg.read(data, gate, least_size)
        if data.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
            from zeromean.readers.images.codecs import tiff

            return tiff.read(data, gate, frame, indices)
        if not data:
            raise BadInput("is empty.", "Replace or remove it.")
        return pillow.read(data, gate, frame, indices)
    except (ZeromeanError, MemoryError):
        raise
    except Exception as error:  # each codec has errors of its own, and damage can cause any of them
        raise damaged(error) from None
