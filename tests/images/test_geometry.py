import io

import numpy as np
import pytest
from geometry import pictures_after
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pictures import add_all, dot, images, tiff
from PIL import Image, ImageOps
from project import PIXELS, encoded, photo

from zeromean.readers.images.decoder import Decoder
from zeromean.readers.images.raster import SizeGuard
from zeromean.routing.load import Load
from zeromean.stages.center_crop import CenterCrop
from zeromean.stages.pad import Pad
from zeromean.stages.resize import Resize
from zeromean.stages.tile import Tile

SIZES = st.tuples(st.integers(1, 90), st.integers(1, 90))
FILTERS = st.sampled_from(["bilinear", "bicubic", "lanczos", "box", "nearest"])


def noise(size, channels=3, dtype=np.uint8):
    return np.random.default_rng(size).integers(np.iinfo(dtype).max, size=(*size, channels), dtype=dtype, endpoint=True)


def pillow(pixels, size, filter="bilinear"):
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return np.atleast_3d(image.resize(size[::-1], Image.Resampling[filter.upper()]))


def after(stage, *planes):
    [picture] = pictures_after([stage], *planes)
    return picture


def assert_near(actual, expected, levels):
    assert actual.shape == expected.shape
    difference = np.abs(actual.astype(int) - expected)
    assert difference.max() <= levels
    assert difference.mean() < 0.3


@given(SIZES, SIZES, st.sampled_from([1, 3]))
def test_resize_is_near_pillow(source, target, channels):
    pixels = noise(source, channels)
    assert_near(after(Resize(size=target), pixels).image, pillow(pixels, target), 2)


@pytest.mark.parametrize("side", [8, 16, 32, 64, 128, 224])
def test_resize_by_whole_factors_is_near_pillow(side):
    pixels = noise((32, 32))
    assert_near(after(Resize(shorter=side), pixels).image, pillow(pixels, (side, side)), 2)


@given(SIZES, SIZES, FILTERS, st.sampled_from([(3, np.uint8), (1, np.uint8), (1, np.uint16)]))
def test_exact_resize_is_pillow(source, target, filter, kind):
    pixels = noise(source, *kind)
    actual = after(Resize(size=target, filter=filter, exact=True), pixels).image
    assert_array_equal(actual, pillow(pixels, target, filter), strict=True)


@pytest.mark.parametrize(
    ("source", "target"), [((375, 500), (256, 341)), ((333, 100), (852, 256)), ((1, 1), (256, 256))]
)
def test_the_longer_side_is_rounded_down(source, target):
    assert after(Resize(shorter=256), noise(source)).size == target


@given(SIZES.filter(lambda size: max(size) < 9 * min(size)), st.integers(8, 60), st.integers(1, 70))
def test_resize_joined_with_a_crop_equals_the_two(size, shorter, side):
    pixels, mask, crop = noise(size), noise(size, 1), CenterCrop(size=side)
    expected = after(crop, *after(Resize(shorter=shorter, exact=True), pixels, None, mask)[:3])
    [actual] = pictures_after([Resize(shorter=shorter), crop], pixels, None, mask)
    assert_near(actual.image, expected.image, 2)
    for plane in ("valid", "mask", "mask_valid"):
        assert_array_equal(getattr(actual, plane), getattr(expected, plane))


@pytest.mark.parametrize(("size", "scale"), [((256, 384), 2), ((250, 382), 2), ((255, 384), 1), ((120, 384), 1)])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_jpeg_is_decoded_smaller_while_four_times_the_target_remains(size, scale, orientation):
    (tags := Image.Exif())[274] = orientation
    data, resize = encoded(photo(2, size), "JPEG", exif=tags), Resize(shorter=16)
    full = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    reduced = Decoder(Load(path=""), resize.least_size).image(data, SizeGuard(1 << 30)).pixels
    assert len(reduced) * scale == len(full)
    actual = after(resize, reduced)
    assert_near(actual.image, pillow(full, actual.size), 5)
    exact = Decoder(Load(path=""), Resize(shorter=16, exact=True).least_size)
    assert_array_equal(exact.image(data, SizeGuard(1 << 30)).pixels, full)


@given(SIZES, SIZES, FILTERS, st.sampled_from(["u1", "u2", "i2", "f4"]))
def test_nodata_never_bleeds_and_masks_gain_no_values(source, target, filter, dtype):
    valid = noise(source) > 100
    mask = valid[..., :1] * np.uint8(10)
    result = after(Resize(size=target, filter=filter), np.where(valid, 7, 250).astype(dtype), valid, mask)
    assert_allclose(result.image[result.valid], 7, atol=1e-3)
    assert_array_equal(result.mask, pillow(mask, target, "nearest"))
    assert_array_equal(result.valid[..., :1], result.mask == 10)


@pytest.mark.parametrize(
    ("length", "expected"), [(4, [1, 2, 3]), (5, [2, 3, 4]), (6, [3, 4, 5]), (2, [1, 2, 0]), (1, [0, 1, 0])]
)
def test_center_crop_has_torchvisions_offsets(length, expected):
    # Halves round to even: an excess of 1 starts at 0, and one of 3 at 2.
    line = np.arange(1, length + 1, dtype=np.uint8)
    assert after(CenterCrop(size=(1, 3)), line.reshape(1, -1, 1)).image.ravel().tolist() == expected
    assert after(CenterCrop(size=(3, 1)), line.reshape(-1, 1, 1)).image.ravel().tolist() == expected


@pytest.mark.parametrize(("origin", "unit"), [(1_700_000_000, 1), (0, 1e60), (0, 1e-60)])
def test_doubles_are_resized_beyond_float32s_reach(origin, unit):
    result = after(Resize(size=(1, 2), filter="box"), origin + unit * np.array([[[1.0], [2], [3], [5]]]))
    assert_allclose((result.image.ravel() - origin) / unit, [1.5, 4], rtol=1e-6)


def test_pad_centres_and_marks_its_margin():
    result = after(Pad(size=(1, 5)), np.array([[[1], [2]]], np.uint8))
    assert (result.image.ravel().tolist(), result.valid.ravel().tolist()) == ([0, 1, 2, 0, 0], [0, 1, 1, 0, 0])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[1, 2, 3], [4, 5, 0]]),
        ({"edge": "drop"}, [[1, 2, 3]]),
        ({"stride": 2}, [[1, 2, 3], [3, 4, 5]]),
        ({"stride": 4}, [[1, 2, 3], [5, 0, 0]]),
        ({"stride": 1, "edge": "drop"}, [[1, 2, 3], [2, 3, 4], [3, 4, 5]]),
    ],
)
def test_tiles(options, expected):
    tiles = pictures_after([Tile(size=(1, 3), **options)], np.arange(1, 6, dtype=np.uint8).reshape(1, 5, 1))
    assert [tile.image.ravel().tolist() for tile in tiles] == expected


def test_tiles_are_written_row_by_row_with_their_fills(project):
    project.add("in/a.tif", tiff(np.array([[1, 2, 3], [4, 9, 6], [7, 8, 5]], "u1"), nodata=9))
    project.add("masks/a.png", encoded(np.eye(3)))
    load = {"path": "in", "masks": "masks"}
    project.build(load, {"tile": {"size": 2}}, "fit-stats", fill=77)
    assert project.column("id").tolist() == [f"a.tif#y0000{y}-x0000{x}" for y in (0, 2) for x in (0, 2)]
    assert images(project).reshape(4, 4).tolist() == [[1, 2, 4, 77], [3, 77, 6, 77], [7, 8, 77, 77], [5, 77, 77, 77]]
    assert project.column("mask")[3].ravel().tolist() == [1, 255, 255, 255]
    assert (project.fitted("image")["count"], project.fitted("image")["mean"]) == ([8], [4.5])
    assert project.build(load, {"tile": {"size": 2}}, mask_fill=3).column("mask")[3].ravel().tolist() == [1, 3, 3, 3]


@pytest.mark.parametrize(
    "geometry",
    [{"resize": {"size": [9, 11]}}, {"center-crop": {"size": 8}}, {"pad": {"size": 32}}, {"tile": {"size": 16}}],
    ids=lambda stage: next(iter(stage)),
)
def test_geometry_may_follow_value_stages(project, geometry):
    pixels = noise((20, 30)).astype("f4")
    pixels[3:9, 4:14] = np.nan
    project.add("in/a.tif", tiff(pixels))
    project.add("masks/a.png", encoded(noise((20, 30))[..., 0] // 2))
    load, scale = {"path": "in", "masks": "masks"}, {"normalize": {"mean": 100, "std": 50}}
    project.build(load, geometry, scale)
    expected = {name: project.column(name) for name in ("id", "image", "mask")}
    project.build(load, scale, geometry)
    assert_allclose(project.column("image"), expected["image"], atol=1e-4)
    assert_array_equal(project.column("mask"), expected["mask"])
    assert_array_equal(project.column("id"), expected["id"])


def test_a_fit_before_a_crop_sees_the_whole_image(project):
    add_all(project, {"a.png": encoded([[0, 255, 0]]), "b.png": dot(255)})
    project.build("in", *PIXELS, {"center-crop": {"size": 1}})
    assert (project.fitted("image")["mean"], images(project).ravel().tolist()) == ([0.5], [1, 1])


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (
            {"pad": {"size": 2}},
            "is 1 x 3, too large to pad to 2 x 2.\n  Raise pad's `size`, or use `center-crop`, which crops and pads.",
        ),
        ({"tile": {"size": 2, "edge": "drop"}}, "is 1 x 3, smaller than one tile.\n  Set `edge: pad`."),
    ],
)
def test_an_image_that_does_not_fit(project, stage, message):
    project.add("in/a.png", encoded([[1, 2, 3]]))
    assert project.declare("in", stage).error().startswith(f"in/a.png: {message}\n")
