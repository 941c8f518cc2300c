"""`init --like` beside the processor itself."""

import json

import pytest
from numpy.testing import assert_allclose
from PIL import Image
from project import encoded, photo, read_column
from transformers import AutoImageProcessor

FAMILIES = (
    "Beit Bit Blip CLIP ChineseCLIP ConvNext DeiT Levit MobileNetV1 MobileNetV2 PoolFormer Pvt Segformer Siglip ViT"
)
CASES = [
    *((family, {}) for family in FAMILIES.split()),
    *((family, {"size": 40, "crop_size": 33}) for family in FAMILIES.split() if family != "Siglip"),
    ("Bit", {"size": {"shortest_edge": 64}, "crop_size": {"height": 50, "width": 57}, "image_std": [0.1, 0.2, 0.3]}),
    ("CLIP", {"size": [30, 40], "do_center_crop": False, "resample": 1}),
    ("ConvNext", {"size": {"shortest_edge": 45}, "crop_pct": 0.9}),
    ("PoolFormer", {"size": {"height": 40, "width": 50}, "crop_size": 36}),
    ("Beit", {"size": 48, "do_center_crop": True, "crop_size": 41, "resample": 0}),
    ("ViT", {"size": 30, "rescale_factor": 1 / 127.5, "image_mean": 1.0, "image_std": 1.0}),
    ("ViT", {"size": 30, "do_normalize": False}),
    ("ViT", {"size": 30, "do_rescale": False, "image_mean": [120.0, 110.0, 100.0], "image_std": [60.0, 50.0, 55.0]}),
]


@pytest.mark.parametrize(("family", "settings"), CASES, ids=str)
def test_the_build_equals_the_processor(project, family, settings):
    sizes = [(60, 83), (97, 60), (300, 421), (75, 75)]
    paths = [project.add(f"in/{n}.jpg", encoded(photo(n, size), "JPEG")) for n, size in enumerate(sizes)]
    config = {"image_processor_type": f"{family}ImageProcessor", **settings}
    model = project.add("model/preprocessor_config.json", json.dumps(config)).parent
    project.run("init", "in", "--like", "model")
    project.run()
    processor = AutoImageProcessor.from_pretrained(model, backend="pil", local_files_only=True)
    expected = processor([Image.open(path) for path in paths], return_tensors="np")["pixel_values"]
    assert_allclose(read_column(project.root / "build/in", "image"), expected, atol=1e-5)
