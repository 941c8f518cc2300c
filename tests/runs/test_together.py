"""Several builds at once."""

import subprocess
import time

from project import COMMAND, STANDARDIZE, read_column, series

from zeromean.publish import claim


def start(project, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([COMMAND, "build", *arguments], cwd=project.root, **pipes)


def test_ranks_that_build_one_folder_wait_and_only_one_works(project):
    project.add("in.csv", series([1, 3]))
    project.declare("in.csv", *STANDARDIZE)
    with claim(str(project.out)):
        ranks = [start(project) for _ in range(3)]
        for rank in ranks:
            assert rank.stderr.readline() == "out: waiting for another build that is using it.\n"
        assert not project.out.exists()
    summaries = [rank.communicate()[0] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0, 0]
    assert sorted("up to date" in summary for summary in summaries) == [False, True, True]
    assert project.column("x").tolist() == [-1, 1]


GATE = """
import os, pathlib, time
from zeromean import ValueStage

class Gate(ValueStage, frozen=True):
    def apply(self, values):
        if "GATE" in os.environ and 3 in values:
            pathlib.Path("waiting").touch()
            while not os.path.exists("open"):
                time.sleep(0.02)
        return values
"""


def test_builds_of_one_pipeline_run_side_by_side_and_share_its_cache(project, monkeypatch):
    project.add("in.csv", series([1, 3]))
    project.add("other.csv", "x;y\n5;6\n")
    project.add("gate.py", GATE)
    project.declare("in.csv", "./gate.py", "fit-stats", "normalize")
    with monkeypatch.context() as patch:
        patch.setenv("GATE", "1")
        first = start(project)
    try:
        while not (project.root / "waiting").exists():
            assert first.poll() is None, first.stderr.read()
            time.sleep(0.02)
        assert "reused 2 rows" in project.run("build", "--set", "write.path=second")
        # This one has no use for what the first has cached, and would remove it if it were alone.
        project.run("build", "--set", "write.path=third", "--set", "load.path=other.csv", "--set", "load.delimiter=;")
    finally:
        project.add("open", "")
        errors = first.communicate()[1]
    assert first.returncode == 0, errors
    assert project.column("x").tolist() == read_column(project.root / "second/train", "x").tolist() == [-1, 1]
    project.run("build", "--set", "write.path=fourth")
    assert len(list(project.root.glob(".zeromean/*/*.entry"))) == 1
