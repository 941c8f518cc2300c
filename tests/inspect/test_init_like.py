import json

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose
from project import encoded, photo, read_column

CLIP = {"image_processor_type": "CLIPImageProcessor"}


def test_the_stages_are_the_processors(project):
    config = CLIP | {"size": {"shortest_edge": 20}, "crop_size": 20, "image_mean": [0.5, 0.4, 0.3], "image_std": 0.25}
    pixels = photo(0, (20, 23))[..., 0]
    project.add("in/a.png", encoded(pixels))
    project.add("model/preprocessor_config.json", json.dumps(config))
    project.run("init", "in", "--like", "model")
    project.run()
    expected = (pixels[:, 1:21] / 255 - np.reshape([0.5, 0.4, 0.3], (3, 1, 1))) / 0.25
    assert_allclose(read_column(project.root / "build/in", "image"), [expected], atol=1e-6)


def test_the_numbers_beside_the_pictures_are_still_fitted(project):
    paths = project.add_photos(4)
    project.add(
        "t.csv", "file,age\n" + "".join(f"{path.parent.name}/{path.name},{n}.5\n" for n, path in enumerate(paths))
    )
    project.add("config.json", json.dumps({"feature_extractor_type": "ViTFeatureExtractor", "size": 8}))
    project.run("init", "t.csv", "--like", "config.json", "--set", "load.files.image=in/{file}")
    project.run()
    assert read_column(project.root / "build/t", "age").mean() == pytest.approx(0, abs=1e-6)
    stages = yaml.safe_load((project.root / "pipeline.yaml").read_text())["stages"]
    assert {"normalize": {"mean": 0.5, "std": 0.5, "columns": ["image"]}} in stages


@pytest.mark.parametrize(
    ("config", "fact"),
    [
        ({"image_processor_type": "DetrImageProcessor"}, "cannot equal 'DetrImageProcessor'"),
        ({"model_type": "vit"}, "has no `image_processor_type`"),
        (CLIP | {"do_pad": True}, "`do_pad: true`"),
        (CLIP | {"size": {"shortest_edge": 8, "longest_edge": 9}}, "longest_edge"),
        (CLIP | {"resample": 5}, "`resample: 5`"),
        (CLIP | {"image_std": [1, 0, 1]}, "image_std"),
        ([], "is not a config of an image processor"),
    ],
)
def test_what_cannot_be_equalled_is_refused_by_name(project, config, fact):
    project.add_photos(1)
    project.add("config.json", json.dumps(config))
    assert fact in project.error("init", "in", "--like", "config.json")
    assert not (project.root / "pipeline.yaml").exists()


def test_a_table_is_refused(project):
    project.add("t.csv", "a,b\n1,2\n3,5\n")
    project.add("config.json", json.dumps(CLIP))
    assert "--like is for grey or colour pictures" in project.error("init", "t.csv", "--like", "config.json")
