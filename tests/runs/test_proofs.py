"""`verify` and `diff`."""

import json
import shutil

import pytest
from project import PIXELS, SMALL, encoded, photo

from zeromean.record import differences, manifest


@pytest.fixture
def built(project):
    project.add_photos(6)
    project.build("in", *SMALL, *PIXELS)
    for name in ("params.json", "manifest.json"):  # as git on Windows would check them out
        project.add(f"record/{name}", (project.out / name).read_bytes().replace(b"\n", b"\r\n"))
    return project


def test_verify_names_each_file_that_is_off(built):
    assert built.run("verify", "out") == "out matches its manifest: 3 files.\n"
    built.add("out/train/part-00000.npz", "other")
    built.add("out/train/part-00001.npz", "stray")
    (built.out / "inputs.tsv").unlink()
    built.add("out/manifest.json", json.dumps(built.record("manifest") | {"notes": ["edited"]}))
    assert built.error("verify", "out").split("\n")[1:] == [
        "  manifest.json: was edited",
        "  train/part-00000.npz: differs from the manifest",
        "  inputs.tsv: is missing",
        "  train/part-00001.npz: is not in the manifest",
    ]


def test_the_two_json_files_prove_a_rebuild(built):
    shutil.rmtree(built.out)
    assert "matches a fresh build" in built.run("verify", "record", "--rebuild", "pipeline.yaml")
    built.add("in/a/000.jpg", encoded(photo(99), "JPEG"))
    assert "input: train:a/000.jpg: changed" in built.error("verify", "record", "--rebuild", "pipeline.yaml")
    assert sorted(path.name for path in built.root.iterdir()) == [".zeromean", "in", "pipeline.yaml", "record"]


def test_diff_names_the_input_the_option_and_the_library(built):
    assert built.run("diff", "record", "out") == "The builds are the same.\n"
    (built.root / "in/b/005.jpg").unlink()
    built.run("build", "--set", "fit-stats.ddof=1")
    record = built.record("manifest")
    built.add("out/manifest.json", json.dumps(record | {"libraries": record["libraries"] | {"numpy": "9"}}))
    lines = built.error("diff", "record", "out").split("\n")
    assert lines[0].startswith("library: numpy:") and lines[0].endswith('-> "9"')
    assert {"input: train:b/005.jpg: removed", "option: fit-stats.ddof: 0 -> 1", "rows: train: 6 -> 5"} < set(lines)
    assert any(line.startswith("fitted: fit-stats: image: mean:") for line in lines)


def test_with_many_inputs_the_list_names_the_file_and_the_manifest_the_folder(project, monkeypatch):
    monkeypatch.setattr(manifest, "LISTED", 3)
    monkeypatch.setattr(differences, "LISTED", 3)
    paths = project.add_photos(8)
    shutil.copytree(project.build("in", *SMALL).out, project.root / "before")
    paths[0].unlink()
    project.run()
    assert "input: train:a/000.jpg: removed" in project.error("diff", "before", "out")
    (project.root / "before/inputs.tsv").unlink()
    message = project.error("diff", "before", "out")
    assert "input: train:a/: changed" in message and "train:b/" not in message


def test_what_is_no_build_is_said(project):
    assert project.error("verify", "none") == "none/manifest.json: there is no such file.\n  Name a build's folder."
