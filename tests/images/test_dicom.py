"""Single DICOM slices."""

import sys

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pictures import add_all, dicom, images
from project import encoded, photo
from pydicom import Dataset, encaps, uid

from zeromean.core.errors import BadInput
from zeromean.readers.images import codecs
from zeromean.readers.images.raster import SizeGuard

SIGNED = np.array([[-2000, -1], [0, 2047]], "i2")


def read(data, frame=None, as_mask=False):
    return codecs.read(data, SizeGuard(10_000), frame, None, as_mask)


def test_a_ct_set_comes_in_hounsfield_units_however_its_files_store_them(project):
    files = {
        "a.dcm": dicom(np.array([[24, 1024]], "u2"), 12, RescaleSlope=1, RescaleIntercept=-1024),
        "b.DCM": dicom(np.array([[-1000, 0]], "i2")),
        "1.2.840.3": dicom(np.array([[0, 2000]], "u2"), RescaleSlope=0.5, RescaleIntercept=-1000),
    }
    assert images(add_all(project, files).build("in")).reshape(3, 2).tolist() == [[-1000, 0]] * 3


def test_monochrome1_is_mirrored_within_its_depth():
    raster = read(dicom(np.array([[0, 1000, 4095]], "u2"), 12, "MONOCHROME1"))
    assert (raster.pixels.ravel().tolist(), raster.full_scale) == ([4095, 3095, 0], 4095)
    assert read(dicom(np.array([[-2048, 2047]], "i2"), 12, "MONOCHROME1")).pixels.ravel().tolist() == [2047, -2048]


def test_an_enhanced_file_keeps_its_intercept_in_a_functional_group():
    scaling, group = Dataset(), Dataset()
    scaling.RescaleSlope, scaling.RescaleIntercept = 2, -5
    group.PixelValueTransformationSequence = [scaling]
    assert read(dicom(np.array([[10]], "u2"), SharedFunctionalGroupsSequence=[group])).pixels.item() == 15


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLosslessSV1, lambda bits: imagecodecs.jpeg8_encode(bits, lossless=True, bitspersample=12)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda bits: imagecodecs.jpeg2k_encode(bits, codecformat="j2k", reversible=True)),
    ],
)
def test_compressed_pixels_keep_their_sign_and_are_refused_when_cut(syntax, encode):
    frame = bytes(encode(SIGNED.view("u2") & 0xFFF))
    assert_array_equal(
        read(dicom(SIGNED, 12, syntax=syntax, PixelData=encaps.encapsulate([frame]))).pixels[..., 0], SIGNED
    )
    with pytest.raises(BadInput, match="damaged"):
        read(dicom(SIGNED, 12, syntax=syntax, PixelData=encaps.encapsulate([frame[:-4]])))


def test_colour_comes_as_rgb():
    pixels = np.full((16, 16, 3), (200, 40, 10), "u1")
    assert_array_equal(read(dicom(pixels, photometric="RGB")).pixels, pixels, strict=True)
    frames = encaps.encapsulate([encoded(pixels, "JPEG")])
    data = dicom(pixels, photometric="YBR_FULL_422", syntax=uid.JPEGBaseline8Bit, PixelData=frames)
    assert_allclose(read(data).pixels, pixels, atol=2)


def test_frames_must_be_chosen():
    data = dicom(np.array([[[1]], [[2]]], "u2"))
    with pytest.raises(BadInput, match="holds 2 frames"):
        read(data)
    assert read(data, frame=1).pixels.item() == 2


def test_a_mask_keeps_its_stored_numbers():
    data = dicom(np.array([[0, 3]], "u1"), photometric="MONOCHROME1", RescaleSlope=2, RescaleIntercept=1)
    assert read(data, as_mask=True).pixels.ravel().tolist() == [0, 3]


def test_a_file_with_no_preamble_is_read():
    assert_array_equal(read(dicom(SIGNED)[132:]).pixels[..., 0], SIGNED)


@pytest.mark.filterwarnings("ignore")
def test_a_file_that_is_cut_anywhere_is_refused():
    data = dicom(photo(1, (8, 8))[..., 0])
    for length in range(1, len(data), 3):
        with pytest.raises(BadInput):
            read(data[:length])


def test_without_the_extra_it_is_named(monkeypatch):
    data = dicom(SIGNED)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    monkeypatch.delitem(sys.modules, f"{codecs.__name__}.dicom", raising=False)
    monkeypatch.delattr(codecs, "dicom", raising=False)
    with pytest.raises(BadInput, match=r"is a DICOM picture. It needs the extra zeromean\[dicom\]"):
        read(data)
