"""Decodes a file's bytes to pixels. The codec is chosen by the file's signature, never by its name."""

import re

from zeromean.core.errors import BadInput, ZeromeanError
from zeromean.readers.images.codecs import jpeg, pillow, png, pnm
from zeromean.readers.images.raster import Frame, LeastSize, Raster, SizeGuard, damaged

#: Its signature, or in old files, which have none, a first element of group 2 or 8.
_DICOM = re.compile(rb".{128}DICM|[\x02\x08]\0[\0-\x16]\0(?:[A-Z]{2}|.\0\0\0)", re.S)
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG_2000 = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")


def read(data: bytes, guard: SizeGuard, frame: Frame, least_size: LeastSize | None, indices: bool = False) -> Raster:
    """Decodes one file, and raises BadInput for any damage that its format can show.

    Args:
        guard: Checks the size that the header claims, before any pixel is decoded.
        frame: Which frame of several to take.
        least_size: Allows a JPEG to be decoded smaller.
        indices: Keeps the stored numbers, as a mask needs: no palette is looked up, and no level is stretched.
    """
    try:
        if data.startswith(b"\x89PNG"):
            return png.read(data, guard, frame, indices)
        if data.startswith(b"\xff\xd8\xff"):
            return jpeg.read(data, guard, least_size)
        # The rarer codecs are imported only when a file needs them.
        if _DICOM.match(data):  # before TIFF, since a DICOM file may begin like one
            from zeromean.readers.images.codecs import dicom

            return dicom.read(data, guard, frame, indices)
        if data.startswith(_TIFF):
            from zeromean.readers.images.codecs import tiff

            return tiff.read(data, guard, frame, indices)
        if data.startswith(_JPEG_2000):
            from zeromean.readers.images.codecs import jpeg2000

            return jpeg2000.read(data, guard)
        if pnm.HEADER.match(data):
            return pnm.read(data, guard, indices)
        if not data:
            raise BadInput("is empty.", "Replace or remove it.")
        return pillow.read(data, guard, frame, indices)
    except (ZeromeanError, MemoryError):
        raise
    except Exception as error:  # each codec has errors of its own, and damage can cause any of them
        raise damaged(error) from None
