"""PNG at its full depth.

kornia-rs takes plain grey, RGB and RGBA, and checks the CRC of their chunks. Every other file, and every mask, is
checked here first, by its CRCs and by the Adler sum of its compressed pixels.
"""

import struct
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from isal import isal_zlib

from zeromean.core.errors import BadInput
from zeromean.readers.images.codecs import exif, pillow
from zeromean.readers.images.raster import Frame, Raster, SizeGuard

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER, _CHUNK_HEADER = struct.Struct(">16xIIBB"), struct.Struct(">I4s")
_CHUNK_HEADER_BYTES, _CRC_BYTES, _SECOND_CHUNK = 8, 4, 33
_END = b"\0\0\0\0IEND\xaeB`\x82"
_GREY, _IS_ANCILLARY = 0, 0x20
# By colour type.
_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
_PLAIN_MODES = {0: "mono", 2: "rgb", 6: "rgba"}
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_INFLATE_BYTES = 1 << 18
_NO_EXTRAS = 1, False, False


def read(data: bytes, guard: SizeGuard, frame: Frame, indices: bool) -> Raster:
    width, height, bits, color = _HEADER.unpack_from(data)
    guard.check(height, width, _CHANNELS.get(color, 4), "uint16" if bits == 16 else "uint8")
    orientation, has_transparency, is_animated = _NO_EXTRAS if _has_only_pixels(data) else _read_extras(data)
    pixels = None
    if color in _PLAIN_MODES and bits in (8, 16) and not (indices or has_transparency or is_animated):
        decode = _plain_decoder(bits)
        try:
            pixels = decode(data, (height, width), _PLAIN_MODES[color])
        except Exception:  # it raises no narrower kind; `_checked` names the damage
            pixels = None
    if pixels is None:
        still = _checked(data, most_bytes=8 * (height + 8) * (width + 8))
        if is_animated and bits == 16 and color != _GREY:
            raise BadInput("is an animation in 16-bit colour.", "Export one frame.")
        if is_animated or (indices and bits < 16):
            raster = pillow.read(data if is_animated else still, guard, frame, indices)
            if indices and bits in (2, 4) and color == _GREY:  # Pillow stretches these to 255
                raster.pixels //= 255 // (2**bits - 1)
            raster.orientation = orientation
            return raster
        import imagecodecs

        pixels = np.atleast_3d(imagecodecs.png_decode(still))
    channels = pixels.shape[2]
    alpha = channels - 1 if channels in (2, 4) else None
    return Raster(pixels, alpha, orientation=orientation)


def _read_extras(data: bytes) -> tuple[int, bool, bool]:
    """From the ancillary chunks: the orientation, whether some colours are transparent, and whether it is animated."""
    orientation, has_transparency, is_animated = _NO_EXTRAS
    for kind, start, end in _chunks(data):
        if not kind[0] & _IS_ANCILLARY:
            continue
        _check_crc(data, kind, start, end)  # kornia-rs would skip a damaged one, which may be the orientation
        if kind == b"eXIf":
            orientation = exif.orientation(data[start:end])
        elif kind == b"tRNS":
            has_transparency = True
        elif kind == b"acTL" and int.from_bytes(data[start : start + 4]) > 1:
            is_animated = True
    return orientation, has_transparency, is_animated


@cache
def _plain_decoder(bits: int) -> Any:
    import kornia_rs  # it takes 20 ms, which a set of JPEGs is spared

    return kornia_rs.io.decode_image_png_u8 if bits == 8 else kornia_rs.io.decode_image_png_u16


def _has_only_pixels(data: bytes) -> bool:
    """Whether one chunk of pixels lies between the header and the end, as in most small files."""
    length, kind = _CHUNK_HEADER.unpack_from(data, _SECOND_CHUNK)
    return kind == b"IDAT" and data.startswith(_END, _SECOND_CHUNK + _CHUNK_HEADER_BYTES + length + _CRC_BYTES)


def _chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's kind, and where its content starts and ends."""
    start, size = len(_SIGNATURE) + _CHUNK_HEADER_BYTES, len(data)
    while start <= size:
        length, kind = _CHUNK_HEADER.unpack_from(data, start - _CHUNK_HEADER_BYTES)
        if kind == b"IEND":
            return
        yield kind, start, start + length
        start += length + _CRC_BYTES + _CHUNK_HEADER_BYTES
    raise ValueError("its end marker is missing")


def _check_crc(data: bytes, kind: bytes, start: int, end: int) -> None:
    if isal_zlib.crc32(memoryview(data)[start - len(kind) : end]) != int.from_bytes(data[end : end + _CRC_BYTES]):
        raise ValueError(f"its chunk {kind.decode('latin-1')!r} fails its CRC")


def _checked(data: bytes, most_bytes: int) -> bytes:
    """Verifies all checksums, and returns a PNG of only the chunks that make the pixels.

    libpng would only warn about the others, such as a colour profile. `most_bytes` bounds the decompressed size.
    """
    if not data.startswith(_SIGNATURE):
        raise ValueError("its signature is broken")
    view, kept = memoryview(data), []
    inflater = isal_zlib.decompressobj()
    for kind, start, end in _chunks(data):
        _check_crc(data, kind, start, end)
        if kind in _PIXEL_CHUNKS:
            kept.append(view[start - _CHUNK_HEADER_BYTES : end + _CRC_BYTES])
        compressed = data[start:end] if kind == b"IDAT" else b""
        while compressed and not inflater.eof:
            most_bytes -= len(inflater.decompress(compressed, _INFLATE_BYTES))
            compressed = inflater.unconsumed_tail
            if most_bytes < 0:
                raise ValueError("it holds more pixels than its header says")
    inflater.flush()
    if not inflater.eof:
        raise ValueError("its pixels end too soon")
    return b"".join([_SIGNATURE, *kept, _END])
