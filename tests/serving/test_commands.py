"""`zeromean apply`, and `zeromean.build` in a script."""

import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from project import PIXELS, SMALL, STANDARDIZE, encoded, photo, read_column

from zeromean import Dataset, Transform, ZeromeanError

SCRIPT = """\
import zeromean

print("started")
stages = [{"load": {"path": "in.csv"}}, "./stages/same.py", "fit-stats", "normalize", {"write": {"path": "out"}}]
build = zeromean.build({"stages": stages}, workers=2)
print(build.fitted["fit-stats"]["a"]["mean"], build.rows, len(build.parts["train"]))
"""


@pytest.fixture
def fitted(project):
    project.add("train.csv", "a,c,y\n0,x,no\n2,y,yes\n,x,no\n1,,no\n")
    stages = ["fit-stats", {"normalize": {"method": "min-max"}}, "encode", "shuffle"]
    return project.build({"path": "train.csv", "target": "y"}, *stages, format="parquet")


def test_new_rows_keep_their_order_and_are_compared_with_train(fitted):
    fitted.add("new.csv", "C;extra;A\nz;1;8,5\nx;1;\n;1;\nx;1;1\nx;1;-1\n")
    lines = [line.split() for line in fitted.run("apply", "out", "new.csv", "--out", "new").splitlines()]
    assert pq.read_table(fitted.root / "new/rows").to_pydict() == {
        "a": [4.25, None, None, 0.5, -0.5],
        "c=x": [0, 1, None, 1, 1],
        "c=y": [0, 0, None, 0, 0],
    }
    assert [line[:5] for line in lines[2:4]] == [
        ["a", "40.00%", "(25.00%)", "-", "40.00%"],
        ["c", "20.00%", "(25.00%)", "20.00%", "-"],
    ]
    assert Dataset(fitted.root / "new")[0] == {"a": 4.25, "c=x": 0, "c=y": 0}


@pytest.mark.parametrize(
    ("text", "out", "said"),
    [
        ("c,y\nx,no\n", "new", "'a'"),
        ("a,c\n1,x\n12 kg,x\n", "new", "'12 kg'"),
        ("a,c,y\n1,x,maybe\n", "new", "'maybe'"),
        ("a,c\n1,x\n", "out", "is a build"),
    ],
)
def test_apply_refuses_and_leaves_the_build(fitted, text, out, said):
    before = fitted.digests()
    assert said in fitted.error("apply", "out", fitted.add("new.csv", text), "--out", out)
    assert fitted.digests() == before and not (fitted.root / "new").exists()


@pytest.mark.parametrize(
    ("text", "load"),
    [("n:a\nx:1\ny:3\nz:4\n", {"delimiter": ":"}), ("n,a\nx,1\ny,3\nTotal,4\n", {"skip-last": 0})],
)
def test_apply_reads_the_file_that_was_built_from(project, text, load):
    project.add("in.csv", text)
    project.build({"path": "in.csv", **load}, "to-unit-range", dtype="float64")
    project.run("apply", "out", "in.csv", "--out", "new")
    assert read_column(project.root / "new", "a").tolist() == [0, 2 / 3, 1]


def test_new_pictures_get_the_bits_of_the_build(project):
    paths = project.add_photos(4)
    built = project.build("in", *SMALL, *PIXELS).column("image")
    for path in paths[:2]:
        project.add(f"flat/{path.name}", path.read_bytes())
    project.run("apply", "out", "flat", "--out", "new")
    assert_array_equal(read_column(project.root / "new", "image"), built[:2])
    project.run("apply", "out", "in", "--out", "new")
    assert read_column(project.root / "new", "label").tolist() == [0, 0, 1, 1]


def test_the_gaps_of_filled_text_are_not_taken_for_none(project):
    project.add("in.csv", "a,c\n1,x\n2,\n")
    project.build("in.csv", {"impute": {"with": "most-frequent", "columns": "c"}}, "encode", *STANDARDIZE)
    assert "50.00% (-)" in project.run("apply", "out", "in.csv", "--out", "new")


def test_a_script_needs_no_main_guard(project):
    project.add("in.csv", "a\n0\n4\n")
    project.add("stages/same.py", "import zeromean\nclass Same(zeromean.ValueStage):\n  def apply(self, x): return x\n")
    printed = subprocess.check_output([sys.executable, project.add("script.py", SCRIPT)], cwd=project.root, text=True)
    assert printed == "started\n2.0 {'train': 2} 1\n"


def test_a_scaled_target_may_be_absent_from_held_out_data(project):
    project.add("a.csv", "price,area\n1,10\n3,30\n")
    project.add("b.csv", "area\n40\n")
    both = {"columns": ["price", "area"]}
    project.build(
        {"path": {"train": "a.csv", "test": "b.csv"}, "target": "price"}, {"fit-stats": both}, {"normalize": both}
    )
    assert np.load(project.out / "test/part-00000.npz").files == ["area"]
    project.run("apply", "out", "b.csv", "--out", "new")
    assert read_column(project.root / "new", "area").tolist() == [2]
    with pytest.raises(ZeromeanError, match=r"invert\(\{'price': predictions\}\)"):
        Transform.load(project.out).invert(np.zeros(2))


def test_a_fit_for_each_pixel_refuses_another_size(project):
    project.add("in/a.png", encoded(photo(0, (4, 4))))
    project.add("new/a.png", encoded(photo(0, (1, 4))))
    project.build("in", {"fit-stats": {"per": "pixel"}}, "normalize")
    assert "on 4 x 4, but an image is 1 x 4" in project.error("apply", "out", "new", "--out", "applied")
