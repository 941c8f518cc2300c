"""From a file's bytes to its values."""

import gc
import io
import itertools
import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from geometry import decoded
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pictures import chunk, png, tiff
from PIL import Image, ImageOps
from project import encoded, photo

from zeromean.core.errors import BadInput
from zeromean.readers.images import codecs
from zeromean.readers.images.raster import SizeGuard

RANDOM = np.random.default_rng(0)
RED_AND_BLUE = Image.fromarray(np.array([[[255, 0, 0], [0, 0, 255]]], np.uint8))


def values(data, **options):
    return decoded(data, **options).image.tolist()


def refusal(data, mask=None, **options):
    with pytest.raises(BadInput) as caught:
        decoded(data, mask, **options)
    return str(caught.value)


def exif(orientation, order="<"):
    tags = Image.Exif()
    tags.endian = order
    tags.update({271: "a maker", 274: orientation})
    return tags.tobytes()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(format, orientation):
    data = encoded(photo(1, (16, 24)), format, exif=exif(orientation, "<>"[orientation % 2]))
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert upright.shape[:2] == ((24, 16) if orientation > 4 else (16, 24))
    assert_array_equal(decoded(data).image, upright)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("tags", [exif(0), exif(9), exif(6)[:20], b"Exif\0\0junk", b"Exif\0\0II*\0\xff\xff\xff\xff"])
def test_broken_exif_leaves_the_pixels_as_stored(format, tags):
    pixels = photo(1, (16, 24))
    assert values(encoded(pixels, format, exif=tags)) == values(encoded(pixels, format))


def test_validity_turns_with_the_image():
    turned = decoded(tiff(np.array([[0, 1, 2]], "u1"), extratags=[(274, "H", 1, 8)]), nodata=0)
    assert (turned.image.ravel().tolist(), turned.valid.ravel().tolist()) == ([2, 1, 0], [True, True, False])


@pytest.mark.parametrize("pixels", [[[[0], [255], [256], [65535]]], [[[1000, 255, 65535]]]])
def test_sixteen_bit_png_is_exact(pixels):
    assert values(png(pixels)) == pixels


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_short_levels_span_black_to_white(bits):
    levels = np.arange(2**bits)[None]
    assert_array_equal(decoded(png(levels, bits)).image[..., 0], levels * 255 // (2**bits - 1))


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "i4", "f4", "f8"])
def test_tiff_is_exact_in_every_arrangement(dtype):
    storages = [{}, {"compression": "zlib", "rowsperstrip": 4}, {"compression": "lzw", "tile": (16, 16)}]
    for bands, order, planar, storage in itertools.product([4, 13], "<>", [False, True], storages):
        pixels = RANDOM.normal(0, 1000, (19, 21, bands)).astype("i4" if "u" in dtype else dtype).astype(dtype)
        stored = np.moveaxis(pixels, 2, 0) if planar else pixels
        data = tiff(stored, byteorder=order, planarconfig="separate" if planar else "contig", **storage)
        assert_array_equal(decoded(data).image, pixels, strict=True)


def test_a_fourth_band_is_alpha_only_if_the_file_says_so():
    pixels = np.array([[[100, 0, 0, 102]]], "u1")
    assert values(tiff(pixels, photometric="rgb", extrasamples=["unspecified"])) == [[[100, 0, 0, 102]]]
    assert values(tiff(pixels, photometric="rgb", extrasamples=["unassalpha"])) == [[[193, 153, 153]]]
    assert values(tiff(pixels, photometric="rgb", extrasamples=["assocalpha"])) == [[[253, 153, 153]]]


@pytest.mark.parametrize(
    ("background", "colour"), [("white", [255] * 3), ("navy", [0, 0, 128]), (7, [7] * 3), ((1, 2, 3), [1, 2, 3])]
)
def test_transparent_pixels_show_the_background(background, colour):
    palette = Image.new("P", (1, 1), 0)
    palette.putpalette([255, 0, 0])
    files = [
        encoded([[[255, 0, 0, 0]]]),
        encoded([[[255, 0, 0, 0]]], "WEBP", lossless=True),
        encoded(palette, transparency=0),
        encoded(palette, "GIF", transparency=0),
        encoded([[[255, 0, 0]]], transparency=(255, 0, 0)),
    ]
    assert [values(data, background=background) for data in files] == [[[colour]]] * len(files)


def test_transparency_in_sixteen_bits_and_in_grey():
    assert values(png([[[1000, 2000, 3000, 0], [1000, 2000, 3000, 65535]]])) == [[[65535] * 3, [1000, 2000, 3000]]]
    assert values(png([[300, 301]], extra=chunk(b"tRNS", struct.pack(">H", 300)))) == [[[65535], [301]]]
    assert values(png([[[9, 0], [9, 255]]], 8), background="red") == [[[255, 0, 0], [9, 9, 9]]]


def test_a_tall_image_is_converted_in_strips_as_in_one_piece():
    image = Image.fromarray(RANDOM.integers(256, size=(1100, 1000, 4), dtype=np.uint8))
    expected = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("L")
    actual = decoded(encoded(image, "TIFF"), color="gray").image[..., 0]
    assert np.abs(actual - np.asarray(expected).astype(int)).max() <= 1


@pytest.mark.parametrize(
    ("mode", "format"), [("P", "PNG"), ("P", "GIF"), ("P", "BMP"), ("P", "TIFF"), ("CMYK", "TIFF"), ("RGB", "PPM")]
)
def test_indices_and_inks_become_colours(mode, format):
    assert values(encoded(RED_AND_BLUE.convert(mode), format)) == [[[255, 0, 0], [0, 0, 255]]]


def test_cmyk_jpeg_gives_its_colour():
    assert_allclose(values(encoded(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"))[0][0], [255, 0, 0], atol=2)


def test_one_bit_and_inverted_grey():
    bits = Image.fromarray(np.array([[True, False]]))
    assert [values(encoded(bits, format)) for format in ("PNG", "TIFF", "BMP")] == [[[[255], [0]]]] * 3
    assert values(tiff(np.array([[0, 200]], "u1"), photometric="miniswhite")) == [[[255], [55]]]


def test_color():
    assert values(encoded([[9]]), color="rgb") == [[[9, 9, 9]]]
    assert values(encoded(RED_AND_BLUE), color="gray") == [[[76], [29]]]
    assert values(png([[[10000, 0, 0]]]), color="gray") == [[[2990]]]
    assert values(encoded([[[255, 0, 0, 0]]]), color="raw") == [[[255, 0, 0, 0]]]
    assert refusal(tiff(np.zeros((1, 1, 5), "u1")), color="rgb") == (
        "has 5 bands, so it is neither grey nor RGB. Choose three with `bands: [0, 1, 2]`."
    )


def test_depth():
    assert values(encoded([[0, 1, 255]]), depth=16) == [[[0], [257], [65535]]]
    assert values(png([[128, 129, 65535]]), depth=8) == [[[0], [1], [255]]]
    assert refusal(tiff(np.zeros((1, 1), "f4")), depth=8) == (
        "holds float32, and `depth` converts only 8 and 16 bits. Remove `depth`."
    )


def test_bands():
    data = tiff(np.arange(5, dtype="u2").reshape(1, 1, 5))
    assert values(data, bands=(3, 0)) == [[[3, 0]]]
    assert refusal(data, bands=(5,)) == "has 5 bands, numbered from 0. Choose `bands` among them."


def frames(format, **options):
    first, *others = (Image.new("RGB", (8, 8), (level,) * 3) for level in (10, 120, 240))
    return encoded(first, format, save_all=True, append_images=others, **options)


@pytest.mark.parametrize("format", ["TIFF", "GIF", "PNG", "WEBP"])
def test_a_stack_needs_a_frame(format):
    data = frames(format, lossless=True)
    assert refusal(data) == "holds 3 frames. Choose one with `frame: 0`, or for a TIFF's pages `frame: bands`."
    assert values(data, frame=1)[0][0] == [120] * 3
    assert refusal(data, frame=3) == "holds 3 frames, numbered from 0, so it has no frame 3. Lower `frame`."


def test_pages_as_bands():
    pages = np.arange(30, dtype="u2").reshape(5, 2, 3)
    assert_array_equal(decoded(tiff(pages, planarconfig=None), frame="bands").image, np.moveaxis(pages, 0, 2))


def test_a_stack_with_one_header_is_not_taken_for_one_frame():
    data = tiff(np.ones((7, 5, 6), "u2"), imagej=True, truncate=True, planarconfig=None)
    assert refusal(data) == "is a stack with a header for its first frame alone. Set `frame: 0`, or export a frame."
    assert decoded(data, frame=0).size == (5, 6)


def test_sixteen_bits_in_other_formats():
    pixels = RANDOM.integers(65536, size=(8, 8, 4), dtype=np.uint16)
    assert_array_equal(decoded(imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True)).image, pixels)
    assert values(b"P5 1 1 65535\n\1\2") == [[[258]]]
    assert values(b"P6 1 1 65535\n\1\2\0\3\xff\xff") == [[[258, 3, 65535]]]


@pytest.mark.parametrize("data", [b"P5 4 1 3\n\0\1\2\3", b"P2\n# made by hand\n4 1\n3\n0 1 # a remark\n2 3\n"])
def test_a_pgm_is_stretched_as_an_image_and_not_as_a_mask(data):
    picture = decoded(data, data)
    assert (picture.image.ravel().tolist(), picture.mask.ravel().tolist()) == ([0, 85, 170, 255], [0, 1, 2, 3])


def test_an_mpo_photo_gives_its_first_frame():
    assert values(frames("MPO"))[0][0] == [10] * 3


def test_overviews_are_no_frames_and_a_mask_page_is_validity():
    with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
        writer.write(np.array([[1, 2]], "u1"), metadata=None)
        writer.write(np.array([[True, False]]), subfiletype=4, photometric="mask", metadata=None)
        writer.write(np.array([[1]], "u1"), subfiletype=1, metadata=None)
    picture = decoded(buffer.getvalue())
    assert (picture.image.ravel().tolist(), picture.valid.ravel().tolist()) == ([1, 2], [True, False])


@pytest.mark.parametrize(
    ("pixels", "nodata"),
    [
        (np.array([[-9999, 1]], "i2"), -9999),
        (np.array([[-3.4e38, 1]], "f4"), -3.4e38),
        (np.array([[0.1, 1]], "f4"), 0.1),
        (np.array([[np.nan, 1]], "f8"), float("nan")),
        (np.array([[-np.inf, 1]], "f4"), float("-inf")),
        (np.array([[65535, 1]], "u2"), 65535),
    ],
)
def test_nodata_is_compared_in_the_files_type(pixels, nodata):
    assert decoded(tiff(pixels, nodata)).valid.ravel().tolist() == [False, True]
    assert decoded(tiff(pixels, 1), nodata=nodata).valid.ravel().tolist() == [False, True]


def test_nodata_that_the_type_cannot_hold_marks_nothing():
    assert decoded(tiff(np.array([[241, 0]], "u1"), -9999)).valid is None


def test_the_nodata_of_a_palette_is_an_index():
    colormap = np.zeros((3, 256), "u2")
    colormap[0] = 65535
    picture = decoded(tiff(np.array([[0, 1]], "u1"), 0, photometric="palette", colormap=colormap))
    assert picture.valid.tolist() == [[[False] * 3, [True] * 3]]


def test_infinity_is_refused():
    assert refusal(tiff(np.array([[np.inf, 1]], "f4"))) == (
        "holds infinity. If that marks missing pixels, set `nodata: .inf` or `nodata: -.inf`."
    )


def heic(orientation):
    pixels = np.zeros((64, 128, 3), np.uint8)
    pixels[:, :64] = 200
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(buffer := io.BytesIO(), exif=exif(orientation))
    return buffer.getvalue()


def test_heic_comes_upright():
    image = decoded(heic(6)).image
    assert image.shape == (128, 64, 3)
    assert_allclose(image[[10, -10], 30, 0], [200, 0], atol=4)


def test_heic_without_the_extra_names_it(monkeypatch):
    data = heic(1)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert refusal(data).startswith("is a HEIC picture. It needs the extra zeromean[heic].")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP"])
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_a_cut_file_is_refused(format, share):
    data = encoded(photo(1, (64, 64)), format)
    assert refusal(data[: int(len(data) * share)]).startswith("is damaged or cut short (")


def test_stray_bytes_in_and_after_a_whole_file_do_no_harm():
    jpeg, other = encoded(photo(1), "JPEG"), encoded(photo(1))
    assert values(jpeg.replace(b"\xff\xda", b"\0\0\xff\xda", 1)) == values(jpeg + b"trailer" * 9) == values(jpeg)
    assert values(other + b"trailer" * 9) == values(other)


SAMPLES = [encoded(photo(1, (8, 8)), format, exif=exif(6)) for format in ("JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP")]


@pytest.mark.parametrize("data", SAMPLES, ids=lambda data: data[:3].hex())
@given(changes=st.lists(st.tuples(st.integers(4, 200), st.integers(0, 255)), min_size=1, max_size=4))
def test_damage_gives_pixels_or_a_plain_error(data, changes):
    damaged = bytearray(data)
    for offset, byte in changes:
        damaged[offset % len(data)] = byte
    try:
        assert decoded(bytes(damaged), max_pixels=10_000).image.ndim == 3
    except BadInput as error:
        assert error.remedy


def test_max_pixels_is_the_bound():
    data = encoded(np.zeros((3, 4, 3)))
    assert decoded(data, max_pixels=12).size == (3, 4)
    assert refusal(data, max_pixels=11) == "claims 3 x 4 pixels. If it is really that large, raise `max-pixels`."


def test_masks_keep_their_numbers():
    image = encoded([[1, 2]])
    palette = Image.frombytes("P", (2, 1), bytes([0, 10]))
    palette.putpalette([255, 0, 0] * 11)
    masks = [encoded(palette, format) for format in ("PNG", "TIFF", "BMP")]
    masks += [encoded([[0, 10]]), encoded([[[0] * 3, [10] * 3]]), png([[0, 10]]), tiff(np.array([[0, 10]], "i4"), 0)]
    assert [decoded(image, mask).mask.tolist() for mask in masks] == [[[[0], [10]]]] * len(masks)
    assert decoded(image, encoded(Image.fromarray(np.array([[False, True]])))).mask.tolist() == [[[0], [1]]]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (
            encoded(RED_AND_BLUE),
            "has a mask that is in colour. Give each colour its class in load, "
            'as in `mask-values: {"#000000": 0, "#804080": 1}`. For a set in colour, `init` writes it.',
        ),
        (encoded([[1]]), "is 1 x 2, but its mask is 1 x 1. If it is only scaled, set `resize-masks: true` in load."),
        (encoded([[1], [2]]), "is 1 x 2, but its mask is 2 x 1. Give both the same size."),
        (b"", "has a mask that is empty. Replace or remove it."),
    ],
)
def test_bad_masks(mask, message):
    assert refusal(encoded([[1, 2]]), mask) == message


def test_damage_to_any_byte_of_a_pngs_pixels_is_noticed():
    data = encoded(photo(1, (4, 4)))
    for offset in range(data.index(b"IDAT") + 4, data.index(b"IEND") - 4):
        assert "damaged" in refusal(data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :])


def test_many_damaged_pngs_do_not_end_the_process():
    """imagecodecs drops a reference to None for each, and Python 3.11 aborts when the last is gone."""
    gc.collect()  # the garbage of other tests holds references to None too
    data, before = encoded(Image.fromarray(photo(1, (16, 16))).quantize(4)), sys.getrefcount(None)
    for _ in range(2000):
        refusal(data[:-30] + bytes(10) + data[-20:])
    assert sys.getrefcount(None) > before - 1000


def test_a_mask_of_four_bits_keeps_its_numbers():
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 2, 1, 4, 0, 0, 0, 0))
    mask = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"\0\x13")) + chunk(b"IEND", b"")
    assert decoded(encoded([[0, 0]]), mask).mask.ravel().tolist() == [1, 3]


@pytest.mark.parametrize("colour", [(255, 0, 0), (0, 0, 255), (0, 0, 0)])
@pytest.mark.parametrize("spacing", [4, 37])
def test_a_jpeg_of_thin_lines_is_not_halved(colour, spacing):
    pixels = np.full((256, 256, 3), 255)
    pixels[:, 3::spacing] = colour
    data = encoded(pixels, "JPEG", quality=92)
    raster = codecs.read(data, SizeGuard(10**6), None, lambda height, width: (32, 32))
    assert_array_equal(raster.pixels, Image.open(io.BytesIO(data)))


@pytest.mark.parametrize(
    ("format", "options", "lossy"),
    [
        ("JPEG", {}, True),
        ("WEBP", {}, True),
        ("WEBP", {"lossless": True}, False),
        ("TIFF", {"compression": "jpeg"}, True),
        ("TIFF", {}, False),
        ("JPEG2000", {"irreversible": True}, True),
        ("JPEG2000", {}, False),
        ("PNG", {}, False),
    ],
)
def test_a_codec_tells_whether_it_loses_values(format, options, lossy):
    assert codecs.read(encoded(photo(1), format, **options), SizeGuard(10**6), None, None, indices=True).lossy == lossy


def test_a_scaled_mask_is_resized_only_if_asked(project):
    project.add("in/a.png", encoded(np.ones((4, 6))))
    project.add("masks/a.png", encoded([[0, 1, 2], [3, 4, 5]]))
    load = {"path": "in", "masks": "masks"}
    assert "set `resize-masks: true` in load" in project.declare(load).error()
    project.build(load | {"resize-masks": True})
    assert project.column("mask").reshape(4, 6).tolist() == np.kron([[0, 1, 2], [3, 4, 5]], np.ones((2, 2))).tolist()
    project.add("masks/a.png", encoded(np.zeros((3, 2))))
    assert "Give both the same size." in project.error()
