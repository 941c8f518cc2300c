"""A project's own stages."""

import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose
from project import COMMAND, ROOT, encoded, photo, series

import zeromean
from zeromean import Transform

SHIFT = '''
import os
{}
from zeromean import ValueStage

class Shift(ValueStage, frozen=True):
    """Adds a number."""
    times: int = 1

    def apply(self, values):
        return {}
'''


def test_the_example_learns_and_runs_in_workers(project):
    shutil.copytree(ROOT / "stages", project.root / "stages")
    image = photo(0, (21, 21)) // 2
    project.add("in/a.png", encoded(image))
    project.declare("in", "to-unit-range", {"./stages/auto_gamma.py": {"median": 0.6}})
    result = zeromean.build(project.root / "pipeline.yaml")
    assert_allclose(np.median(project.column("image"), (0, 2, 3)), 0.6, 1e-6)
    assert_allclose(
        result.fitted["./stages/auto_gamma.py"]["image"]["gamma"], np.log(0.6) / np.log(np.median(image, (0, 1)) / 255)
    )
    assert list(project.record("manifest")["plugins"]) == ["./stages/auto_gamma.py"]


@pytest.mark.parametrize(
    ("line", "name", "file"),
    [
        ("import helper", "helper.STEP", "stages/helper.py"),
        ("from helper import STEP", "STEP", "stages/helper.py"),
        ("from . import helper", "helper.STEP", "stages/helper.py"),
        ("from stages.helper import STEP", "STEP", "stages/helper.py"),
        ("import tools.helper", "tools.helper.STEP", "stages/tools/helper.py"),
        ("import stages.helper, sys", "stages.helper.STEP", "stages/helper.py"),
        ("import tools.helper as tool", "tool.STEP", "stages/tools/helper.py"),
        ("def late(): import helper; return helper.STEP", "late()", "stages/helper.py"),
        ("from tools import STEP", "STEP", "stages/tools/__init__.py"),
        ("from helper import STEP", "STEP", "helper.py"),
    ],
)
def test_an_edited_helper_is_noticed(project, line, name, file):
    project.add("in.csv", series([1]))
    project.add("stages/shift.py", SHIFT.format(line, f"values + {name} * self.times"))
    for step in (1, 2):
        project.add(file, f"STEP = {step}\n")
        assert project.build("in.csv", {"./stages/shift.py": {"times": 10}}).column("x").tolist() == [1 + 10 * step]


def test_a_table_stage_can_learn_with_a_summary_of_its_own(project):
    project.add("in.csv", "name,x\nab,1\nabcd,2\n")
    project.add(
        "length.py",
        '''
from dataclasses import dataclass
import numpy as np
from zeromean import Batch, Column, TableStage

@dataclass(frozen=True)
class Longest:
    bulky, of_text = False, True
    length: int

    @classmethod
    def of(cls, values):
        return cls(max(map(len, values.to_pylist())))

    def merge(self, other):
        return Longest(max(self.length, other.length))

class Length(TableStage, frozen=True):
    """A text's length, as a share of the longest."""

    def accepts(self, column):
        return column.kind == "text"

    def needs(self, column):
        return Longest

    def fit(self, summary):
        return {"longest": summary.length}

    def outputs(self, columns, fitted):
        return dict.fromkeys(columns, Column(kind="number", scaled=True))

    def apply(self, batch, longest):
        [(name, cells)] = batch.columns.items()
        return Batch({name: np.array([len(text) / longest for text in cells.to_pylist()])})
''',
    )
    zeromean.build(project.declare("in.csv", {"./length.py": {"columns": "name"}}).root / "pipeline.yaml")
    assert project.column("name").tolist() == [0.5, 1]


@pytest.mark.parametrize(
    ("line", "result", "message"),
    [
        ("", "values.nothing", "shift.py:11: AttributeError: 'numpy.ndarray' object has no attribute 'nothing'"),
        ("import nowhere", "values", "pipeline.yaml:4: shift.py:3: ModuleNotFoundError: No module named 'nowhere'"),
        ("def", "values", "pipeline.yaml:4: shift.py:3: invalid syntax"),
    ],
)
def test_a_fault_in_a_plug_in_names_its_line(project, line, result, message):
    project.add("in.csv", series([1]))
    project.add("shift.py", SHIFT.format(line, result))
    assert project.declare("in.csv", "./shift.py").error() == message


def test_a_crash_names_the_files_in_flight(project):
    for level in range(3):
        project.add(f"in/{level}.png", encoded([[level]]))
    before = project.build("in").digests()
    project.add(
        "crash.py",
        "import os, signal\nfrom zeromean import ImageStage\n"
        "class Crash(ImageStage, frozen=True):\n"
        "    def apply(self, picture):\n"
        "        if picture.image.max() == 1: os.kill(os.getpid(), signal.SIGSEGV)\n"
        "        yield picture\n",
    )
    project.declare("in", "./crash.py")
    result = subprocess.run([COMMAND, "build"], cwd=project.root, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "a worker died" in result.stderr and "in/1.png" in result.stderr and "Traceback" not in result.stderr
    assert project.digests() == before


def image_stage(project, *lines):
    body = "".join(f"        {line}\n" for line in lines)
    start = "from zeromean import ImageStage\nclass Own(ImageStage, frozen=True):\n    def apply(self, picture):\n"
    project.add("stages/own.py", start + body)
    return "./stages/own.py"


def test_a_rebuild_keeps_every_picture_that_a_plug_in_made_of_one(project):
    stage = image_stage(project, "yield picture", "yield picture.moved(lambda plane: plane[:, ::-1])")
    project.add("in/b.png", encoded([[1, 2]]))
    project.build("in", stage)
    project.add("in/b.png", encoded([[1, 2]])).rename(project.root / "in/c.png")
    assert project.build("in", stage).column("image").ravel().tolist() == [1, 2, 2, 1]
    assert "reused 1 images" in project.summary


def test_a_plug_in_that_keeps_one_channel_is_served_as_it_was_built(project):
    path = project.add("in/a.png", encoded([[[200, 10, 10]]]))
    project.build("in", image_stage(project, "yield picture._replace(image=picture.image[..., :1])"))
    assert Transform.load(project.out, plugins=project.root / "stages").apply(path)["image"].tolist() == [[[200]]]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("return picture", "own.py: its `apply` must yield each Picture"),
        ("yield picture.image", "own.py: its `apply` must yield each Picture"),
        ("return [next(iter([]))]", "own.py:4: StopIteration"),
        ("raise SystemExit(0)", "own.py:4: SystemExit"),
    ],
)
def test_a_slip_in_an_image_stage_is_named(project, line, words):
    project.add("in/a.png", encoded([[1]]))
    assert words in project.declare("in", image_stage(project, line)).error()
