"""The names of files make the table, and masks get their classes."""

import numpy as np
import pytest
from pictures import dot
from PIL import Image
from project import encoded

import zeromean

CITIES = {"path": "left/{split}/{city}/{frame}_left.png", "masks": "gt/{split}/{city}/{frame}_ids.png"}


@pytest.fixture
def cities(project):
    for split, city, level, stored in [("train", "ulm", 10, 7), ("train", "bonn", 30, 8), ("val", "jena", 200, 26)]:
        project.add(f"left/{split}/{city}/{city}_01_left.png", dot(level))
        project.add(f"gt/{split}/{city}/{city}_01_ids.png", dot(stored))
        project.add(f"gt/{split}/{city}/{city}_01_color.png", dot(0))
    return project


def test_fields_give_splits_and_columns(cities):
    cities.build(CITIES | {"mask-values": {7: 0, 8: 1, "other": 255}}, "fit-stats", "encode")
    assert cities.fitted("image")["mean"] == [20]
    assert cities.column("id").tolist() == ["train/bonn/bonn_01_left.png", "train/ulm/ulm_01_left.png"]
    assert (cities.column("city").tolist(), cities.column("frame", "val").tolist()) == (["bonn", "ulm"], ["jena_01"])
    assert (cities.column("mask").ravel().tolist(), cities.column("mask", "val").item()) == ([1, 0], 255)
    assert zeromean.Transform.load(cities.out).apply(dot(1), dot(8))["mask"].item() == 1


def test_a_value_with_no_class_names_its_file(cities):
    assert cities.declare(CITIES | {"mask-values": {"7-8": 0}}).error().splitlines()[:2] == [
        "left/val/jena/jena_01_left.png: has a mask that holds 26, which has no class.",
        "  Add it to `mask-values`, or give `other` a class there.",
    ]


def test_a_split_may_have_no_masks(cities):
    cities.build(CITIES | {"masks": {"train": CITIES["masks"]}})
    assert "mask" in zeromean.Dataset(cities.out)[0] and "mask" not in zeromean.Dataset(cities.out, "val")[0]


def test_a_field_groups_the_split(project):
    for number in range(40):
        project.add(f"in/p{number % 8}_{number}.png", dot(number))
    project.build("in/{patient}_{scan}.png", {"split": {"train": 0.5, "test": 0.5, "group": "patient"}})
    train, test = set(project.column("patient")), set(project.column("patient", "test"))
    assert train and test and not train & test


def test_the_label_is_a_class_and_goes_into_other_patterns_as_typed(project):
    for name, level in {"dog.0": 1, "cat.0": 2, "cat.1": 3}.items():
        project.add(f"in/{name}.png", dot(level))
        project.add(f"masks/{name}.png", dot(level + 10))
    project.build({"path": "in/{label}.{number}.png", "masks": "masks/{label}.{number}.png"})
    assert (project.column("label").tolist(), project.column("mask").ravel().tolist()) == ([0, 0, 1], [12, 13, 11])


@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_colours_become_classes(project, mode):
    colours = Image.fromarray(np.array([[[128, 64, 128], [0, 0, 0], [128, 64, 128]]], np.uint8))
    project.add("in/a.png", encoded(np.zeros((1, 3))))
    project.add("masks/a.png", encoded(colours.quantize() if mode == "P" else colours))
    load = {"path": "in", "masks": "masks", "mask-values": {"#804080": 300, "#000000": 0}}
    assert project.build(load).column("mask").ravel().tolist() == [300, 0, 300]
    assert 'holds "#000000", which has no class' in project.declare(load | {"mask-values": {"#804080": 3}}).error()


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"1-5": 0, 5: 1}, "gives 5 two classes"),
        ({"#ffffff": 1, 0: 0}, "either stored values"),
        ({"road": 1}, "'road'"),
    ],
)
def test_mistakes_in_mask_values(project, values, said):
    assert said in project.declare({"path": "in", "masks": "masks", "mask-values": values}).error("check")


def test_a_folder_may_have_braces_in_its_name(project):
    project.add("{old}/a.png", dot(1))
    assert project.build("{old}").column("id").tolist() == ["a.png"]
