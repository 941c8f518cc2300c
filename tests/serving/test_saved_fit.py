"""params.json as a stranger's file, and as an earlier fit."""

import json
import pickle
import shutil

import pytest
from project import PIXELS, SMALL, STANDARDIZE, Project

from zeromean import Transform, ZeromeanError
from zeromean.pipeline.names import STAGES

PLUGIN = """\
from pathlib import Path
from zeromean import ValueStage

Path({ran!r}).touch()

class Double(ValueStage, frozen=True):
    def apply(self, values):
        return values * 2
"""
GONE = object()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The text of a table's params.json, and of an image's."""
    project = Project(tmp_path_factory.mktemp("saved"))
    project.add("in.csv", "a,b,c\n0,1,x\n4,5,y\n2,9,x\n")
    robust = {"normalize": {"method": "robust", "columns": "b"}}
    table = project.build("in.csv", *STANDARDIZE, robust, {"encode": {"as": "ordinal"}}).record("params")
    project.add_photos(2)
    return {"table": json.dumps(table), "image": json.dumps(project.build("in", *SMALL, *PIXELS).record("params"))}


@pytest.mark.parametrize(
    ("kind", "path", "value", "said"),
    [
        ("table", "format", 3, "newer than this zeromean"),
        ("table", "format", "1", "damaged"),
        ("table", "format", GONE, "damaged"),
        ("table", "stages", [], "damaged"),
        ("table", "loaded", {}, "damaged"),
        ("table", "stages 0", GONE, "damaged"),
        ("table", "stages 1", GONE, "damaged"),
        ("table", "stages 2", GONE, "damaged"),
        ("table", "stages 4", GONE, "damaged"),
        ("table", "stages 2 stage", "os.system", "unknown stage 'os.system'"),
        ("table", "stages 2 options method", "best", "damaged"),
        ("table", "stages 2 options method", GONE, "an option or a fitted value is lost"),
        ("table", "stages 2 options method", "min-max", "is lost or changed"),
        ("image", "stages 6 options layout", GONE, "an option or a fitted value is lost"),
        ("table", "stages 2 fitted", {}, "damaged"),
        ("table", "stages 1 fitted a", GONE, "damaged"),
        ("table", "stages 1 fitted a std", GONE, "damaged"),
        ("table", "stages 1 fitted a std", None, "damaged"),
        ("table", "stages 1 fitted a std", 7, "a fitted value is lost or changed"),
        ("table", "stages 1 fitted a mean", "two", "damaged"),
        ("table", "stages 3 fitted b scale", 0, "damaged"),
        ("table", "stages 3 fitted b center", None, "damaged"),
        ("table", "stages 3 fitted b center", [1, 2], "damaged"),
        ("table", "stages 3 fitted b center", {}, "damaged"),
        ("table", "stages 4 fitted c categories", ["x"], "damaged"),
        ("table", "stages 4 fitted c categories", "xy", "damaged"),
        ("image", "stages 1", {"stage": "resize", "options": {}, "fitted": {}}, "damaged"),
        ("image", "stages 3", GONE, "damaged"),
        ("image", "stages 5", GONE, "damaged"),
        ("image", "stages 4 fitted image mean", [0.5, 0.5], "damaged"),
        ("image", "stages 4 fitted image mean", 0.5, "damaged"),
        ("image", "loaded image shape", [3], "damaged"),
        ("image", "loaded image shape", [None, None, 1], "damaged"),
    ],
)
def test_a_changed_file_is_an_error(saved, project, kind, path, value, said):
    parent = params = json.loads(saved[kind])
    *keys, last = (int(key) if key.isdigit() else key for key in path.split())
    for key in keys:
        parent = parent[key]
    if value is GONE:
        del parent[last]
    else:
        parent[last] = value
    with pytest.raises(ZeromeanError, match=rf"(?s)params\.json.*{said}"):
        Transform.load(project.add("params.json", json.dumps(params)))


@pytest.mark.parametrize("content", [b"", b"[]", b'{"format": 1, "sta', b"\xff\xfe", pickle.dumps({}), b"[" * 9999])
def test_what_is_no_record_is_an_error(project, content):
    with pytest.raises(ZeromeanError, match=r"params\.json: is damaged"):
        Transform.load(project.add("params.json", content).parent)


def test_a_plug_in_runs_only_from_a_named_folder_with_the_same_hash(project):
    ran = project.root / "ran"
    code = project.add("stages/double.py", PLUGIN.format(ran=str(ran)))
    project.add("in.csv", "a\n1\n2\n")
    project.build("in.csv", "./stages/double.py")
    ran.unlink()
    project.add("edited/double.py", code.read_text().replace("2", "3"))
    for folder, said in [(None, "name its folder"), ("out", "has no 'double.py'"), ("edited", "hash differs")]:
        with pytest.raises(ZeromeanError, match=said):
            Transform.load(project.out, plugins=folder and project.root / folder)
    assert "--plugins" in project.error("apply", "out", "in.csv", "--out", "new")
    assert not ran.exists()
    transform = Transform.load(project.out, plugins=code.parent)
    assert pickle.loads(pickle.dumps(transform)).apply({"a": 4}) == {"a": 8}
    assert transform.irreversible == ["./stages/double.py"]


def test_an_option_of_a_later_release_takes_its_default(project, monkeypatch):
    project.add("in.csv", "a\n0\n4\n")
    shutil.copy(project.build("in.csv", *STANDARDIZE).out / "params.json", old := project.root / "old.json")

    class Normalize(STAGES["normalize"], frozen=True):
        shift: float = 0.0

    monkeypatch.setattr("zeromean.stages.normalize.Normalize", Normalize)
    assert Transform.load(old).apply({"a": 6}) == {"a": 2}
    top = {"params": "old.json"}
    project.declare("in.csv", *STANDARDIZE, top=top).run()
    shifted = {"normalize": {"shift": 1}}
    assert "was fitted with `shift: 0.0`" in project.declare("in.csv", "fit-stats", shifted, top=top).error()


def test_a_lost_option_of_a_plug_in_is_an_error(project):
    code = PLUGIN.format(ran=str(project.root / "ran")).replace("    def apply", "    by: float = 2\n\n    def apply")
    project.add("stages/double.py", code)
    project.add("in.csv", "a\n1\n2\n")
    params = project.build("in.csv", {"./stages/double.py": {"by": 3}}).record("params")
    del params["stages"][1]["options"]["by"]
    with pytest.raises(ZeromeanError, match="lacks its option 'by'"):
        Transform.load(project.add("params.json", json.dumps(params)), plugins=project.root / "stages")


def test_params_keeps_a_fit_of_the_same_stages_only(project):
    project.add("in.csv", "a,c\n0,x\n4,y\n")
    shutil.copy(project.build("in.csv", *STANDARDIZE, "encode").out / "params.json", project.root / "old.json")
    project.add("in.csv", "a,c\n8,z\n2,y\n")
    top = {"params": "old.json"}
    project.declare("in.csv", {"split": {"train": 1}}, *STANDARDIZE, "encode", top=top, format="parquet").run()
    assert project.table() == {"a": [3, 0], "c=x": [0, 0], "c=y": [0, 1]}
    assert "old.json has encode here" in project.declare("in.csv", *STANDARDIZE, top=top).error()
    other = {"normalize": {"method": "min-max"}}
    assert '`method: "z-score"`' in project.declare("in.csv", "fit-stats", other, "encode", top=top).error()


def test_a_kept_fit_never_learns(project):
    project.add("in.csv", "x,y\n1,2\n3,6\n")
    project.build({"path": "in.csv", "target": "y"}, *STANDARDIZE, path="old")
    message = project.declare("in.csv", *STANDARDIZE, top={"params": "old"}).error()
    assert (
        message
        == 'pipeline.yaml:3: load: old was fitted with `target: "y"`.\n  Match it, or remove `params` to fit anew.'
    )
