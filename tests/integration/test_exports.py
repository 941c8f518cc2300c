"""Each export in its own runtime, beside the build."""

import runpy

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from project import PIXELS, SMALL, encoded, photo
from transformers import AutoImageProcessor

EXACT = [{"resize": {"shorter": 20, "exact": True}}, {"center-crop": {"size": 16}}]
CHAINS = {
    "z-score": [*EXACT, *PIXELS],
    "levels": [*EXACT, "fit-stats", {"normalize": {"method": "min-max", "range": [-1, 1]}}],
    "preset": [{"resize": {"size": [12, 18], "filter": "bicubic"}}, "to-unit-range", {"normalize": {"preset": "half"}}],
    "unit range": [{"resize": {"size": [9, 9], "filter": "lanczos"}}, "to-unit-range"],
    "unscaled": EXACT,
}


def by_torchvision(project, paths):
    project.run("export", "out", "--to", "torchvision", "--out", "made.py")
    transform = runpy.run_path(project.root / "made.py")["transform"]
    return np.array([transform(Image.open(path)).numpy() for path in paths])


def by_hugging_face(project, paths, backend="pil"):
    project.said = project.run("export", "out", "--to", "huggingface", "--out", "made")
    processor = AutoImageProcessor.from_pretrained(project.root / "made", backend=backend)
    return processor([Image.open(path) for path in paths], return_tensors="pt")["pixel_values"].numpy()


@pytest.mark.parametrize("runtime", [by_torchvision, by_hugging_face])
@pytest.mark.parametrize("stages", CHAINS.values(), ids=CHAINS)
@pytest.mark.parametrize("bands", [slice(3), 0], ids=["rgb", "grey"])
def test_an_export_gives_the_build(project, runtime, stages, bands):
    sizes = [(40, 60), (50, 40), (40, 40)]  # both runtimes crop these alike
    paths = [project.add(f"in/{at}.png", encoded(photo(at, size)[..., bands])) for at, size in enumerate(sizes)]
    built = project.build("in", *stages).column("image")
    assert_allclose(runtime(project, paths), built, atol=1e-5, strict=True)


def test_torchvision_loads_and_crops_as_the_build_does(project):
    exif = Image.Exif()
    exif[0x0112] = 6
    paths = [
        project.add("in/0.jpg", encoded(photo(0, (40, 46)), "JPEG", exif=exif)),
        project.add("in/1.png", encoded(np.dstack([photo(1, (30, 40)), photo(2, (30, 40))[..., 0]]))),
        project.add("in/2.png", encoded(photo(3)[..., 0])),
        project.add("in/3.jpg", encoded(photo(4, (40, 46)), "JPEG", xmp=b'<rdf:Description tiff:Orientation="6"/>')),
    ]
    built = project.build({"path": "in", "background": "red"}, *SMALL, "to-unit-range").column("image")
    assert_allclose(by_torchvision(project, paths), built, atol=2.01 / 255)


def test_hugging_face_floors_the_crop_offset_and_the_export_says_so(project):
    paths = [project.add("in/0.png", encoded(photo(0, (20, 23))))]
    built = project.build("in", *EXACT, "to-unit-range").column("image")
    for backend in ("pil", "torchvision"):
        assert_allclose(by_hugging_face(project, paths, backend)[..., 1:], built[..., :-1], atol=1e-6)
    assert "floors the crop offset" in project.said


def test_onnx_scales_what_torchvision_crops(project):
    paths = project.add_photos(3)
    project.build("in", *EXACT)
    pixels = by_torchvision(project, paths).transpose(0, 2, 3, 1)
    project.build("in", *EXACT, *PIXELS).run("export", "out", "--to", "onnx", "--out", "made.onnx")
    [images] = onnxruntime.InferenceSession(project.root / "made.onnx").run(None, {"image": pixels})
    assert_allclose(images, project.column("image"), atol=1e-6)


@pytest.mark.parametrize("runtime", [by_torchvision, by_hugging_face])
def test_a_crop_that_rounds_down_is_exported_exactly(project, runtime):
    paths = [project.add(f"in/{width}.png", encoded(photo(width, (20, width)))) for width in range(20, 25)]
    project.build("in", EXACT[0], {"center-crop": {"size": [17, 16], "round": "down"}}, "to-unit-range")
    assert_allclose(runtime(project, paths), project.column("image"), atol=1e-6)
    assert "at most 0.00 levels" in project.run("export", "out", "--to", "torchvision", "--out", "made.py")
