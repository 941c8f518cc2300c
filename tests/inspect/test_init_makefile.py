import os
import subprocess

import pytest
from project import COMMAND, series

ODD = "-my 'odd' \"$HOME\" $(shell touch ran) `touch ran` #1"


def make(project, *arguments):
    environment = os.environ | {"PATH": os.path.dirname(COMMAND) + os.pathsep + os.environ["PATH"], "MAKEFLAGS": ""}
    return subprocess.run(["make", *arguments], cwd=project.root, env=environment, capture_output=True, text=True)


def test_each_target_runs_and_verify_notices_other_data(project):
    project.add(f"in/{ODD}.csv", series(range(30)))
    project.run("init", f"in/{ODD}.csv", "--makefile")
    done = make(project, "check", "build", "verify", "report")
    assert done.returncode == 0, done.stderr
    assert "matches a fresh build" in done.stdout
    assert (project.root / "report.html").exists()

    project.add(f"in/{ODD}.csv", series(range(31)))
    done = make(project, "verify")
    assert done.returncode and "does not match" in done.stdout
    assert not (project.root / "ran").exists()


def test_the_paths_of_a_pipeline_and_its_build_stay_text(project):
    project.add("in.csv", series(range(30)))
    project.declare("in.csv", path=ODD)
    (project.root / "pipeline.yaml").rename(project.root / f"{ODD}.yaml")
    project.run("init", "--makefile")
    done = make(project, f"PIPELINE=./{ODD}.yaml", "build", "verify")
    assert done.returncode == 0, done.stderr
    assert (project.root / ODD / "manifest.json").exists()
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize("name", ["Makefile", "makefile", "GNUmakefile", "pipeline.yaml"])
def test_a_file_of_the_user_stays_and_nothing_is_written(project, name):
    project.add("in.csv", series(range(30)))
    theirs = project.add(name, "mine")
    assert "exists already" in project.error("init", "in.csv", "--makefile")
    assert theirs.read_text() == "mine"
    assert set(os.listdir(project.root)) == {"in.csv", name}


def test_it_needs_a_path_for_anything_but_a_makefile(project):
    assert project.call("init").status == 2
    assert project.call("init", "--makefile", "--like", "config.json").status == 2
