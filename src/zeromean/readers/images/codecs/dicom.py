"""One slice of a DICOM file, in the units of its modality, such as Hounsfield's.

Grey slices are always float32: within one set, files differ in depth, sign, slope and intercept.
"""

import io
from typing import Any

import imagecodecs
import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import BadInput
from zeromean.readers.images.codecs import jpeg
from zeromean.readers.images.raster import Frame, Raster, SizeGuard, full_scale_of, needs_extra, pick_frame

try:
    import pydicom
    from pydicom import encaps, uid
    from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
    from pydicom.pixels.utils import pixel_array
except ImportError:
    raise needs_extra("DICOM", "dicom") from None

# pydicom needs further packages for these, and imagecodecs is at hand.
_DECODERS: dict[str, Any] = {
    uid.JPEGExtended12Bit: imagecodecs.jpeg_decode,
    uid.JPEGLossless: imagecodecs.jpeg_decode,
    uid.JPEGLosslessSV1: imagecodecs.jpeg_decode,
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
}
_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless)
_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


def read(data: bytes, guard: SizeGuard, frame: Frame, indices: bool) -> Raster:
    dataset = pydicom.dcmread(io.BytesIO(data), force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
    if not any(element in dataset for element in _PIXEL_ELEMENTS):
        raise BadInput("is a DICOM file with no pixels, such as a report, or is cut short.", "Replace or remove it.")
    guard.check(dataset.Rows, dataset.Columns, dataset.SamplesPerPixel, "float32")
    frame_count = int(dataset.get("NumberOfFrames") or 1)
    index = pick_frame(frame_count, frame)
    stored = np.atleast_3d(_stored(dataset, index, frame_count, guard))
    if indices:
        return Raster(stored, lossy=dataset.file_meta.TransferSyntaxUID in _LOSSY)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return Raster(_from_palette(dataset, stored[..., 0]))
    if dataset.SamplesPerPixel > 1:
        return Raster(stored, full_scale=full_scale_of(dataset.BitsStored, stored))
    return _grey(dataset, stored, index)


def _stored(dataset: Any, index: int, frame_count: int, guard: SizeGuard) -> Array:
    """The stored numbers of one frame, with any colour as RGB."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in (*_DECODERS, *uid.UncompressedTransferSyntaxes, uid.JPEGBaseline8Bit, uid.RLELossless):
        raise BadInput(f"is DICOM in an encoding that is not supported ({syntax.name}).", "Save it uncompressed.")
    if syntax == uid.JPEGBaseline8Bit:  # pydicom's decoder would pass over corrupt data
        jpeg.checked(encaps.get_frame(dataset.PixelData, index, number_of_frames=frame_count), guard)
    if syntax in _DECODERS:
        encoded = encaps.get_frame(dataset.PixelData, index, number_of_frames=frame_count)
        return _decompressed(dataset, encoded)
    values = pixel_array(dataset, index=index)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _decompressed(dataset: Any, encoded: bytes) -> Array:
    if not encoded.rstrip(b"\0\xff").endswith(b"\xff\xd9"):  # the end marker of all these formats
        raise ValueError("its pixels have no end marker")
    values: Array = _DECODERS[dataset.file_meta.TransferSyntaxUID](encoded)
    if values.shape[:2] != (dataset.Rows, dataset.Columns):
        raise ValueError("its pixels have another size than its header says")
    if dataset.PixelRepresentation == 1 and values.dtype.kind == "u":
        # The codec knows no sign, so the highest stored bit is carried into those above it.
        unused_bits = 8 * values.itemsize - min(dataset.BitsStored, 8 * values.itemsize)
        values = (values << unused_bits).view(f"i{values.itemsize}") >> unused_bits
    return values


def _from_palette(dataset: Any, indices: Array) -> Array:
    """In 8 bits, like the RGB files that one ultrasound machine writes beside these."""
    colours = apply_color_lut(indices, dataset)[..., :3]
    if colours.max() > 255:  # some files keep 8-bit colours in 16-bit entries
        colours >>= 8
    return colours.astype(np.uint8)


def _grey(dataset: Any, stored: Array, index: int) -> Raster:
    """Applies the modality's transform (PS3.3, C.11.1). MONOCHROME1 is mirrored within its range, so white is high."""
    scaling = _scaling(dataset, index)
    if scaling.get("ModalityLUTSequence"):
        values, slope, intercept = apply_modality_lut(stored, scaling), 1.0, 0.0
        bits = scaling.ModalityLUTSequence[0].LUTDescriptor[2]
    else:
        values, bits = stored, dataset.get("BitsStored", 0)
        slope, intercept = float(scaling.get("RescaleSlope") or 1), float(scaling.get("RescaleIntercept") or 0)
    is_unsigned = values.dtype.kind == "u"
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        values = (2**bits - 1 if is_unsigned else -1) - values
    if (slope, intercept) == (1, 0):
        return Raster(values.astype(np.float32), full_scale=2**bits - 1 if is_unsigned else None)
    return Raster((values * slope + intercept).astype(np.float32))


def _scaling(dataset: Any, index: int) -> Any:
    """The dataset that holds slope and intercept. Enhanced DICOM keeps them per frame, or once for all frames."""
    of_frame = dataset.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1]
    for group in [*of_frame, *dataset.get("SharedFunctionalGroupsSequence", [])]:
        if group.get("PixelValueTransformationSequence"):
            return group.PixelValueTransformationSequence[0]
    return dataset
