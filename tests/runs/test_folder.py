"""What happens to the files that are already at `write.path`."""

import os

import pytest
from project import SMALL, STANDARDIZE, series


@pytest.fixture
def built(project):
    project.add("in.csv", series([1, 3, 5]))
    return project.build({"path": {"train": "in.csv", "test": "in.csv"}}, shard_size=1)


def test_no_old_part_remains(built):
    built.build("in.csv", format="parquet")
    assert sorted(built.digests()) == ["inputs.tsv", "manifest.json", "params.json", "train/part-00000.parquet"]
    assert not (built.out / "test").exists()


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json", ".git/config", "train/part-00000.npz"])
def test_a_folder_that_is_no_build_is_refused(project, name):
    project.add("in.csv", series([1]))
    mine = project.add(f"out/{name}", '{"mine": 1}')
    message = project.declare("in.csv").error()
    assert message == f"out: holds {name!r} and is no build. Nothing was changed. Write to a new or empty folder."
    assert mine.read_text() == '{"mine": 1}'


def test_the_users_own_files_outlive_a_rebuild(built):
    mine = [built.add(f"out/{name}", name) for name in ("notes.txt", "test/plot.png", "old/part-00000.npz")]
    (built.out / "link").symlink_to("old")
    (built.out / "empty").mkdir()
    built.build("in.csv", *STANDARDIZE)
    assert [path.read_text() for path in mine] == ["notes.txt", "test/plot.png", "old/part-00000.npz"]
    assert os.readlink(built.out / "link") == "old" and (built.out / "empty").is_dir()


def test_a_users_file_is_never_replaced_by_a_part(built):
    mine = built.add("out/train/part-00000.parquet", "mine")
    assert "zeromean did not write it" in built.declare("in.csv", format="parquet").error()
    assert mine.read_text() == "mine"


def test_a_link_to_another_disk_stays_a_link(project, tmp_path_factory):
    project.add("in.csv", series([1, 3]))
    project.out.symlink_to(tmp_path_factory.mktemp("disk"))
    project.build("in.csv").build("in.csv", *STANDARDIZE)
    assert project.out.is_symlink() and project.column("x").tolist() == [-1, 1]


def test_outputs_are_never_read_as_inputs(project):
    project.add("in/a.csv", series([1, 3]))
    project.build("in", format="parquet", path="in/first").build("in", format="parquet", path="in/second")
    assert "2 rows" in project.build("in", *STANDARDIZE, format="parquet", path="in/first").summary
    assert "Write somewhere else" in project.declare("in/first/train", path="in/first").error()


def test_a_pipeline_may_lie_among_its_images(project):
    project.add_photos(4, folder=".")
    assert project.build(".", *SMALL).build(".", *SMALL, "log1p").column("label").tolist() == [0, 0, 1, 1]


def test_a_damaged_manifest_costs_the_user_no_file(project):
    project.add("in.csv", "x\n1\n")
    project.build("in.csv")
    mine = project.add("out/new/part-00000.npz", "mine")
    project.add("out/manifest.json", (project.out / "manifest.json").read_bytes()[:80])
    project.run()
    project.add("out/manifest.json", '{"name": "zeromean"}')
    assert "is no build" in project.error() and mine.read_text() == "mine"
