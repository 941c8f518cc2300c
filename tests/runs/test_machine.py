"""Limits, locales and odd files."""

import os
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from project import COMMAND, Project, encoded

from zeromean.system import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="control groups, and names that are not Unicode")

NO_LIMIT = "9223372036854771712"


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        ("0::/", {"memory.max": "5000\n", "cpu.max": "250000 100000\n"}),
        (
            "0::/slurm/job_7/step_0",
            {
                "slurm/job_7/memory.max": "5000",
                "slurm/job_7/step_0/memory.max": "max",
                "slurm/job_8/memory.max": "10",
                "slurm/cpu.max": "300000 100000",
                "slurm/job_7/step_0/cpu.max": "max 100000",
            },
        ),
        (
            "4:memory:/slurm/job_7\n2:cpu,cpuacct:/docker/abc\n0::/",
            {
                "memory/memory.limit_in_bytes": NO_LIMIT,
                "memory/slurm/job_7/memory.limit_in_bytes": "5000",
                "cpu/cpu.cfs_quota_us": "300000",
                "cpu/cpu.cfs_period_us": "100000",
                "cpu/docker/cpu.cfs_quota_us": "-1",
                "cpu/docker/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["container", "nested", "version 1"],
)
def test_the_limits_of_control_groups(project, monkeypatch, memberships, files):
    for name, text in files.items():
        project.add(name, text)
    monkeypatch.setattr(limits, "_MEMBERSHIPS", project.add("self", memberships))
    monkeypatch.setattr(limits, "_HIERARCHIES", project.root)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64))
    assert (limits.memory(), limits.cores()) == (5000, 3)


def test_accented_names_give_the_same_build_in_any_locale(project):
    for level, name in enumerate(["é/ü.png", "é/z.png", "中/\U0001f600.png", "中/\uff21.png", "z/a.png"]):
        project.add(f"données/{name}", encoded([[level]]))
    expected = project.build("données").digests()
    shutil.rmtree(project.out)
    shutil.rmtree(project.root / ".zeromean")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([COMMAND, "build", "-q"], cwd=project.root, env=os.environ | ascii_only, check=True)
    assert project.digests() == expected


LATIN = os.fsdecode(b"caf\xe9")


@pytest.mark.parametrize(("suffix", "content"), [("png", encoded([[1]])), ("csv", b"x\n1\n")], ids=["images", "tables"])
def test_latin_1_names(tmp_path, suffix, content):
    project = Project(tmp_path / LATIN)
    for name in ("a/b", f"a/{LATIN}", f"{LATIN}/{LATIN}"):
        project.add(f"in/{name}.{suffix}", content)
    project.add(f"in/a/bad-{LATIN}.{suffix}", content[:-20] if suffix == "png" else b"x\n1\n2,3,4\n")
    assert "bad-caf\\xe9" in project.declare("in").error()
    project.build({"path": "in", "on-error": "skip", "max-skipped": 1})
    assert project.record("manifest")["splits"]["train"]["rows"] == (3 if suffix == "png" else 4)
    assert f"train:caf\\xe9/caf\\xe9.{suffix}" in project.record("manifest")["inputs"]["hashes"]
    named = f"in/{LATIN}/{LATIN}.{suffix}"
    project.run("apply", "out", named, "--out", LATIN)
    project.run("stats", named, "--json")
    project.run("build", "--set", f"load.path={named}", "--set", f"write.path={LATIN}-too")


def test_a_parquet_file_with_a_latin_1_name(project):
    pq.write_table(pa.table({"x": [1, 2]}), project.root / "a.parquet")
    (project.root / "a.parquet").rename(project.add(f"in/{LATIN}.parquet", b""))
    assert project.build("in").column("x").tolist() == [1, 2]


@pytest.mark.parametrize("name", ["b.png", "b.csv", "b.parquet", "b.zip", "b.tar.gz", "b.npy"])
@pytest.mark.parametrize("path", ["in", "in/{}"])
def test_a_named_pipe_is_refused(project, name, path):
    (project.root / "in").mkdir()
    if name in ("b.png", "b.csv"):
        project.add(f"in/a{name[1:]}", encoded([[1]]) if name == "b.png" else "x\n1\n")
    os.mkfifo(project.root / "in" / name)
    message = project.declare(path.format(name)).error()
    assert name in message and "is a pipe or a device" in message
