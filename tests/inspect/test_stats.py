import json
import zipfile

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image
from project import encoded, photo

FIGURES = np.mean, np.std, np.min, np.max


def stats(project, *arguments):
    return json.loads(project.run("stats", *arguments, "--json"))


def test_pixels_of_any_size_are_pooled_and_nothing_is_written(project):
    files = project.add_photos(6)
    pixels = np.concatenate([np.asarray(Image.open(path)).reshape(-1, 3) for path in files]) / 255
    before = set(project.root.rglob("*"))
    image = stats(project, "in")["image"]
    assert image["count"] == [len(pixels)] * 3
    assert_allclose([image[key] for key in ("mean", "std", "min", "max")], [f(pixels, 0) for f in FIGURES])
    assert set(project.root.rglob("*")) == before


def test_grey_counts_in_every_channel_and_depths_share_one_scale(project):
    project.add("in/a.png", encoded(Image.fromarray(np.array([[65535]], np.uint16))))
    project.add("in/b.png", encoded([[[0, 51, 255]]]))
    assert_allclose(stats(project, "in")["image"]["mean"], [0.5, 0.6, 1])


def test_only_train_counts_and_it_says_so(project):
    project.add("in/train/a/1.png", encoded([[0, 255]]))
    project.add("in/test/a/2.png", encoded([[255]]))
    text = project.run("stats", "in")
    assert "1 image in the split train, without 'test'" in text
    assert text.endswith("transforms.Normalize(mean=[0.5], std=[0.5])\n")


def test_loose_pictures_beside_folders_count(project):
    project.add("in/a.png", encoded([[255]]))
    project.add("in/more/b.png", encoded([[0, 0, 0]]))
    assert stats(project, "in")["image"]["mean"] == [0.25]


def test_an_archive_gives_what_its_folder_gives(project):
    with zipfile.ZipFile(project.root / "in.zip", "w") as archive:
        for path in project.add_photos(4):
            archive.write(path, path.relative_to(project.root))
    assert stats(project, "in.zip") == stats(project, "in")


def test_floats_stay_as_stored_and_nodata_is_left_out(project):
    tifffile.imwrite(project.root / "a.tif", np.array([[-9999, 1, 3]], np.float32))
    image = stats(project, "a.tif", "--set", "load.nodata=-9999")["image"]
    assert (image["count"], image["mean"], image["std"]) == ([2], [2], [1])
    assert "as stored" in project.run("stats", "a.tif")


def test_a_bad_file_is_named_and_can_be_skipped(project):
    project.add("in/good.png", encoded(photo(0)))
    project.add("in/bad.jpg", b"")
    assert "in/bad.jpg" in (message := project.error("stats", "in")) and "--set load." in message
    assert "Skipped 1" in project.run("stats", "in", "--set", "load.on-error=skip", "--set", "load.max-skipped=0.5")


def test_only_an_error_that_names_an_option_says_how_to_give_one(project):
    np.save(project.root / "in.npy", np.zeros((3, 3, 3, 3), np.uint8))
    assert project.error("stats", "in.npy").endswith("\nHere an option is given as `--set load.OPTION=VALUE`.")
    assert "--set" not in project.error("stats", "absent.npy")


def test_columns_follow_all_files_of_a_table(project):
    project.add("in/1.csv", "weight;late;name;never\n160;;x;\n180;;y;\n")
    project.add("in/2.csv", "weight;late;name;never\n200;1,5;z;\n")
    found = stats(project, "in")
    assert found.pop("weight") == pytest.approx({"count": 3, "mean": 180, "std": 16.32993162, "min": 160, "max": 200})
    assert found.pop("late") == {"count": 1, "mean": 1.5, "std": 0, "min": 1.5, "max": 1.5}
    assert found == {"never": {"count": 0, "mean": None, "std": None, "min": None, "max": None}}


@pytest.mark.parametrize("cell", ["12 kg", "inf"])
def test_a_stray_cell_is_an_error_with_its_row(project, cell):
    project.add("in.csv", f"x\n1\n2\n3\n{cell}\n")
    assert "in.csv:5: column 'x'" in project.error("stats", "in.csv")


@pytest.mark.parametrize("command", ["stats", "init"])
def test_a_path_with_no_data_says_what_is_there(project, command):
    project.add("in/notes.pdf", "x")
    assert "1 .pdf" in project.error(command, "in")
    assert not (project.root / "pipeline.yaml").exists()


def test_a_table_with_no_numbers_says_what_it_has(project):
    project.add("in.csv", "city,land\nOslo,Norway\n")
    assert "has no numbers to measure, but 1 row of 'city', 'land'" in project.error("stats", "in.csv")


def test_a_name_cannot_steer_the_terminal(project):
    project.add("in.csv", 'a,"\x1b[2J\nb"\n1,2\n3,4\n')
    assert r"'\x1b[2J\nb'" in project.run("stats", "in.csv")


def test_masks_within_the_folder_of_images_are_left_out(project):
    project.add("in/images/a.png", encoded([[51]]))
    project.add("in/images/masks/a.png", encoded([[3]]))
    assert json.loads(project.run("stats", "in", "--json"))["image"]["mean"] == [0.2]
