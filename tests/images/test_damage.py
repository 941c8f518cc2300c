"""Damage that a format's checksum or reference reader notices is refused, in images and masks alike."""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib

import imagecodecs
import numpy as np
import pyarrow as pa
import pytest
import simplejpeg
import tifffile
from numpy.testing import assert_array_equal
from pictures import chunk, png, tarred, tiff, zipped
from PIL import Image
from project import encoded, photo

from zeromean.core.errors import BadInput, ZeromeanError
from zeromean.readers.archives.indexing import Archive, index
from zeromean.readers.images import codecs
from zeromean.readers.images.raster import SizeGuard
from zeromean.readers.trees import Tree
from zeromean.readers.unpacking import unpacked

pytestmark = pytest.mark.filterwarnings("ignore")

PIXELS = photo(1, (32, 32))
PHOTO = Image.fromarray(PIXELS)
JPEG = encoded(PHOTO, "JPEG")


def damaged_copies(data, flips=150, cuts=25):
    random = np.random.default_rng(0)
    for bit in random.integers(8 * len(data), size=flips):
        copy = bytearray(data)
        copy[bit // 8] ^= 1 << bit % 8
        yield bytes(copy)
    for length in random.integers(1, len(data), size=cuts):
        yield data[:length]


def outcome(read, *arguments, errors=Exception):
    """What a reader gives, or None if it refuses."""
    try:
        return read(*arguments)
    except errors:
        return None


def ours(data, as_mask=False):
    return codecs.read(data, SizeGuard(100_000), 0, None, as_mask).pixels


def libjpeg(data):
    height, width, space, _ = simplejpeg.decode_jpeg_header(data)
    assert height * width < 100_000
    return simplejpeg.decode_jpeg(data, "CMYK" if space in ("CMYK", "YCCK") else "RGB", strict=True)


def pillow(data):
    Image.open(io.BytesIO(data)).verify()
    image = Image.open(io.BytesIO(data))
    assert image.height * image.width < 100_000
    return np.asarray(image)


def first_page(data):
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        assert file.pages[0].size < 300_000
        return file.pages[0].asarray()


PICTURES = {
    "jpeg": (JPEG, libjpeg),
    "progressive jpeg": (encoded(PHOTO, "JPEG", progressive=True), libjpeg),
    "jpeg with restarts": (encoded(PHOTO, "JPEG", restart_marker_blocks=1), libjpeg),
    "cmyk jpeg": (encoded(PHOTO.convert("CMYK"), "JPEG"), libjpeg),
    "png": (encoded(PHOTO, exif=b"Exif\0\0" + bytes(40)), pillow),
    "grey png": (encoded(PHOTO.convert("L")), pillow),
    "palette png": (encoded(PHOTO.quantize(16), transparency=0), pillow),
    "16-bit png": (png(PIXELS[..., :2].astype("u2") * 200), pillow),
    "deflated tiff": (tiff(PIXELS, compression="zlib", rowsperstrip=8), first_page),
    "lzw tiff": (tiff(PIXELS, compression="lzw", tile=(16, 16)), first_page),
    "webp": (encoded(PHOTO, "WEBP"), pillow),
    "gif": (encoded(PHOTO, "GIF"), pillow),
    "bmp": (encoded(PHOTO, "BMP"), pillow),
    "ppm": (encoded(PHOTO, "PPM"), pillow),
    "avif": (encoded(PHOTO, "AVIF"), pillow),
    "jpeg 2000": (encoded(PHOTO, "JPEG2000"), imagecodecs.jpeg2k_decode),
}


@pytest.mark.parametrize("as_mask", [False, True], ids=["image", "mask"])
@pytest.mark.parametrize("format", PICTURES)
def test_a_picture_that_its_reference_refuses_is_refused_or_unharmed(format, as_mask):
    data, reference = PICTURES[format]
    whole = ours(data, as_mask)
    noticed = [copy for copy in damaged_copies(data) if outcome(reference, copy) is None]
    assert len(noticed) > 20
    for copy in noticed:
        pixels = outcome(ours, copy, as_mask, errors=BadInput)
        assert pixels is None or np.array_equal(pixels, whole)


def with_stray_bytes(data):
    return data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)


def with_scan_parameters_of_zero(data):
    return data.replace(b"\x03\x11\x00\x3f\x00", b"\x03\x11\x00\x00\x00", 1)


def with_an_unknown_version(data):
    return data.replace(b"JFIF\0\1", b"JFIF\0\0", 1)


def with_padding(data):
    return data[:-2] + bytes(100) + data[-2:]


@pytest.mark.parametrize(
    "flawed", [with_stray_bytes, with_scan_parameters_of_zero, with_an_unknown_version, with_padding]
)
def test_a_harmless_flaw_passes_and_hides_no_damage(flawed):
    assert outcome(libjpeg, flawed(JPEG)) is None
    assert_array_equal(ours(flawed(JPEG)), pillow(JPEG))
    with pytest.raises(BadInput, match="damaged"):
        ours(flawed(JPEG[:-150] + b"\xff\xd0" + JPEG[-150:]))


def test_a_jpeg_whose_decoder_ends_early_is_refused():
    with pytest.raises(BadInput, match="extraneous bytes"):
        ours(JPEG[:-2] + bytes(range(1, 100)) + JPEG[-2:])


@pytest.mark.parametrize("mode", ["RGB", "CMYK", "L"])
def test_a_cut_jpeg_is_refused_in_any_colours(mode):
    with pytest.raises(BadInput, match="damaged"):
        ours(encoded(PHOTO.convert(mode), "JPEG")[:-100] + b"\xff\xd9")


def test_a_rare_sampling_is_read_and_checked():
    # Forty blocks of a grey picture, declared as eight units of three luma blocks and two chroma blocks.
    grey = encoded(photo(1, (8, 320))[..., 0], "JPEG")
    frame, scan = grey.index(b"\xff\xc0"), grey.index(b"\xff\xda")
    frame_header = b"\xff\xc0" + struct.pack(">HBHHB", 17, 8, 16, 96, 3) + bytes([1, 0x31, 0, 2, 0x11, 0, 3, 0x11, 0])
    scan_header = b"\xff\xda\0\x0c\3\1\0\2\0\3\0\0\x3f\0"
    data = grey[:frame] + frame_header + grey[frame + 13 : scan] + scan_header + grey[scan + 10 :]
    assert_array_equal(ours(data), pillow(data))
    with pytest.raises(BadInput, match="damaged"):
        ours(data[:-100] + b"\xff\xd9")


def test_a_png_mask_is_checked_by_its_adler_sum():
    header, rows = chunk(b"IHDR", struct.pack(">IIBB3x", 2, 1, 8, 0)), bytearray(zlib.compress(b"\0\1\2"))
    rows[-1] ^= 1
    with pytest.raises(BadInput, match="damaged"):
        ours(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", rows) + chunk(b"IEND", b""), as_mask=True)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"compression": "zlib"}, {"bigtiff": True}], ids=str)
def test_a_tiff_stack_that_is_cut_anywhere_loses_no_page(options):
    pages = np.arange(5 * 8 * 8, dtype="u2").reshape(5, 8, 8)
    data = tiff(pages, planarconfig=None, **options)
    for length in range(8, len(data), 7):
        raster = outcome(codecs.read, data[:length], SizeGuard(1000), "bands", None, errors=BadInput)
        assert raster is None or np.array_equal(raster.pixels, np.moveaxis(pages, 0, 2))


def test_a_tiff_whose_page_leads_to_itself_is_refused():
    data = bytearray(tiff(np.zeros((2, 2), "u1")))
    struct.pack_into("<I", data, 10 + 12 * data[8], 8)
    with pytest.raises(BadInput, match="loop"):
        ours(bytes(data))


def test_a_tiff_that_lists_too_few_strips_is_refused():
    data = tiff(PIXELS, compression="zlib", rowsperstrip=8)
    for tag, kind in [(273, 4), (279, 3)]:
        data = data.replace(struct.pack("<HHI", tag, kind, 4), struct.pack("<HHI", tag, kind, 3))
    with pytest.raises(BadInput, match="strips or tiles are missing"):
        ours(data)


def test_a_corrupt_jpeg_within_a_tiff_is_refused():
    data = tiff(PIXELS, compression="jpeg", photometric="rgb")
    assert ours(data).shape == PIXELS.shape
    with pytest.raises(BadInput, match="damaged"):
        ours(data[:-100] + b"\xff\xd9" + data[-98:])


FILES = {f"{'ab'[number % 2]}/{number}.png": bytes([number]) * 40 for number in range(6)}
TAR = tarred(FILES, tarfile.USTAR_FORMAT)[: 14 * 512]
COMPRESSORS = {
    "gz": (gzip.compress, gzip.decompress),
    "bz2": (bz2.compress, bz2.decompress),
    "xz": (lambda data: lzma.compress(data, preset=0), lzma.decompress),
    "zst": (imagecodecs.zstd_encode, lambda data: pa.input_stream(pa.py_buffer(data), "zstd").read()),
}


def png_members(path):
    """Like a build, this reads only what it takes for a picture."""
    members = index(Archive(str(path.parent), path.name, f"{path}.spool"))
    names = [name for name in members if name.endswith(".png") and name.startswith(("a/", "b/"))]
    contents = dict(zip(names, Tree(str(path.parent), members).read_each(names), strict=True))
    for content in contents.values():
        if isinstance(content, BadInput):
            raise content
    return contents


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("stored.zip", zipped(FILES, zipfile.ZIP_STORED)),
        ("deflated.zip", zipped(FILES)),
        *[(f"a.tar.{suffix}", COMPRESSORS[suffix][0](TAR)) for suffix in ("gz", "bz2", "xz")],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive_with_checksums_is_refused_or_unharmed(tmp_path, name, data):
    for copy in damaged_copies(data, flips=400 if "zip" in name else 100):
        (tmp_path / name).write_bytes(copy)
        assert outcome(png_members, tmp_path / name, errors=ZeromeanError) in (None, FILES)


def test_a_plain_tar_loses_no_member(tmp_path):
    """It has checksums for its headers alone."""
    for copy in damaged_copies(TAR, flips=300):
        (tmp_path / "a.tar").write_bytes(copy)
        contents = outcome(png_members, tmp_path / "a.tar", errors=ZeromeanError)
        assert contents is None or {name: len(content) for name, content in contents.items()} == dict.fromkeys(
            FILES, 40
        )


def test_a_zip_entry_that_swallows_the_next_is_refused(tmp_path):
    data = bytearray(zipped(FILES))
    data[data.index(b"PK\1\2") + 33] ^= 0x40  # the length of the first entry's comment
    (tmp_path / "a.zip").write_bytes(data)
    with pytest.raises(ZeromeanError, match="lists 1 of 6 members"):
        png_members(tmp_path / "a.zip")


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_file_that_its_reference_refuses_is_refused_or_unharmed(tmp_path, suffix):
    def content():
        with unpacked(Tree(str(tmp_path)), f"a.{suffix}") as stream:
            return stream.read()

    compress, reference = COMPRESSORS[suffix]
    text = "".join(f"{number},{number**2}\n" for number in range(200)).encode()
    noticed = [copy for copy in damaged_copies(compress(text)) if outcome(reference, copy) is None]
    assert len(noticed) > 20
    for copy in noticed:
        (tmp_path / f"a.{suffix}").write_bytes(copy)
        assert outcome(content, errors=ZeromeanError) in (None, text)
