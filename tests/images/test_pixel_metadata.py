"""A file's bit depth and nodata value, and a mask's classes, hold in builds, in `Transform` and in ONNX."""

import imagecodecs
import numpy as np
import onnxruntime
import pytest
from geometry import pictures_after
from numpy.testing import assert_allclose, assert_array_equal
from pictures import add_all, dicom, dot, npz, png, tiff
from PIL import Image
from project import STANDARDIZE, encoded

from zeromean import Transform, ZeromeanError
from zeromean.stages.center_crop import CenterCrop
from zeromean.stages.resize import Resize

LEVELS = np.array([[0, 819, 4095, 4095]], "u2")


def jpeg2000(levels, bits):
    return imagecodecs.jpeg2k_encode(levels, codecformat="jp2", reversible=True, bitspersample=bits)


def packed_tiff(levels):
    """Two values of 12 bits take three bytes."""
    bits = (levels.reshape(-1, 1) >> np.arange(12)[::-1]) & 1
    data = tiff(np.packbits(bits)[None])
    for tag, kind, old, new in [(256, 4, 6, 4), (258, 3, 8, 12)]:
        entry = np.array([tag, kind, 1, 0], "<u2").tobytes()
        data = data.replace(entry + bytes([old]), entry + bytes([new]))
    return data


TWELVE_BITS = {
    "a.tif": packed_tiff(LEVELS),
    "a.jp2": jpeg2000(LEVELS, 12),
    "a.pgm": b"P5 4 1 4095\n" + LEVELS.astype(">u2").tobytes(),
    "a.dcm": dicom(LEVELS, 12),
}


@pytest.mark.parametrize("name", TWELVE_BITS)
def test_white_in_twelve_bits_scales_to_one(project, name):
    path = project.add(f"in/{name}", TWELVE_BITS[name])
    assert_allclose(project.build("in", "to-unit-range").column("image").ravel(), [0, 0.2, 1, 1])
    assert_allclose(Transform.load(project.out).apply(path)["image"].ravel(), [0, 0.2, 1, 1])
    assert project.build({"path": "in", "depth": 8}).column("image").ravel().tolist() == [0, 51, 255, 255]


def test_a_stated_depth_outlives_the_cache(project):
    project.add("in/a.jp2", TWELVE_BITS["a.jp2"]).rename(moved := project.root / "in/b.jp2")
    project.build("in", "to-unit-range")
    moved.rename(project.root / "in/c.jp2")
    assert project.build("in", "to-unit-range").column("image").max() == 1


def test_several_depths_have_no_one_white(project):
    add_all(project, {"a.dcm": dicom(LEVELS, 12), "b.dcm": dicom(LEVELS >> 2, 10)})
    assert project.build("in").column("image").max((1, 2, 3)).tolist() == [4095, 1023]
    assert "Set `depth: 16` in load." in project.declare("in", "to-unit-range").error()
    assert project.build({"path": "in", "depth": 16}, "to-unit-range").column("image").max((1, 2, 3)).tolist() == [1, 1]


def test_init_brings_several_depths_to_one(project):
    add_all(project, {"a.dcm": dicom(LEVELS, 12), "b.dcm": dicom(LEVELS >> 2, 10)}).run("init", "in")
    assert "depth: 16" in (project.root / "pipeline.yaml").read_text()
    project.run()


def test_a_fit_of_twelve_bits_takes_an_array_but_no_deeper_file(project):
    project.add("in/a.jp2", TWELVE_BITS["a.jp2"])
    transform = Transform.load(project.build("in", "to-unit-range").out)
    assert transform.apply(LEVELS)["image"].max() == 1
    with pytest.raises(ZeromeanError, match="white at 4095, but the image at 65535"):
        transform.apply(png(LEVELS))


def test_a_tiffs_own_nodata_is_served_from_an_array_and_in_onnx(project):
    pixels = np.array([[-9999, 1], [3, 2]], "f4")
    add_all(project, {"train/a.tif": tiff(pixels, -9999), "test/a.tif": tiff(pixels + 1, -9998)})
    expected = np.array([0, -1, 1, 0]) * 1.5**0.5
    assert_allclose(project.build("in", *STANDARDIZE).column("image").ravel(), expected, atol=1e-6)
    assert_allclose(Transform.load(project.out).apply(pixels)["image"].ravel(), expected, atol=1e-6)
    project.run("export", "out", "--to", "onnx", "--out", "model.onnx")
    [result] = onnxruntime.InferenceSession(project.root / "model.onnx").run(None, {"image": pixels[None, ..., None]})
    assert_allclose(result.ravel(), expected, atol=1e-6)


def test_files_that_disagree_on_nodata_save_none(project):
    pixels = np.array([[0, 7]], "u1")
    add_all(project, {"a.tif": tiff(pixels, 0), "b.tif": tiff(pixels, 7)}).build("in", fill=9)
    assert project.column("image").ravel().tolist() == [9, 7, 0, 9]
    assert Transform.load(project.out).apply(pixels)["image"].ravel().tolist() == [0, 7]


def with_masks(project, *masks, format="PNG"):
    for number, mask in enumerate(masks):
        project.add(f"in/{number}.png", encoded(np.zeros_like(mask)))
        project.add(f"masks/{number}.{format}", encoded(mask, format))
    return {"path": "in", "masks": "masks"}


@pytest.mark.parametrize("masks", [[[[0, 0]], [[0, 255]]], [[[128, 255]]], [[[255, 255]]]], ids=str)
def test_padding_is_never_a_class(project, masks):
    load, pad = with_masks(project, *masks), {"pad": {"size": [1, 3]}}
    assert "`mask-fill: 0`" in project.declare(load, pad).error()
    assert project.build(load, pad, mask_fill=0).column("mask")[-1].tolist() == [[*masks[-1][0], 0]]
    assert project.build(load).column("mask").tolist() == masks


def test_padding_joins_the_ignored_pixels_of_counted_classes(project):
    load = with_masks(project, [[0, 255]], [[0, 15]])
    assert project.build(load, {"pad": {"size": [1, 3]}}).column("mask").tolist() == [[[0, 255, 255]], [[0, 15, 255]]]


def test_a_jpeg_mask_needs_ranges(project):
    triangle = np.tri(32, dtype="u1")
    load = with_masks(project, 255 * triangle, format="JPEG")
    assert "`mask-values: {0-127: 0, 128-255: 1}`" in project.declare(load).error()
    assert_array_equal(project.build(load | {"mask-values": {"0-127": 0, "128-255": 1}}).column("mask")[0], triangle)


def test_a_stored_npz_is_checked_by_its_crc(project):
    project.add("in.npz", npz(x=np.full((2, 4, 4), 7, "u1")).replace(b"\7\7\7", b"\7\6\7", 1))
    assert project.declare("in.npz").error().startswith("in.npz:x: is damaged in its archive.")


def test_a_dicomdir_is_no_picture(project):
    add_all(project, {"IM0001": dicom(LEVELS), "DICOMDIR": bytes(128) + b"DICM"})
    assert project.build("in").column("id").tolist() == ["IM0001"]


def test_a_crop_far_beyond_the_picture_is_refused(project):
    project.add("in/a.png", dot(1))
    assert "would grow to 22400 x 22400" in project.declare("in", {"center-crop": {"size": 22400}}).error()


def test_only_the_kept_part_of_a_long_strip_is_resampled():
    strip = np.random.default_rng(0).integers(256, size=(2, 1100, 1), dtype=np.uint8)
    [picture] = pictures_after([Resize(shorter=128), CenterCrop(size=100)], strip, mask=strip)
    for plane, method in [(picture.image, Image.Resampling.BILINEAR), (picture.mask, Image.Resampling.NEAREST)]:
        whole = np.asarray(Image.fromarray(strip[..., 0]).resize((70_400, 128), method))
        assert_allclose(plane[..., 0].astype(int), whole[14:114, 35_150:35_250], atol=1)
