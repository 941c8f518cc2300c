"""Several builds at once."""

import subprocess

from project import COMMAND, STANDARDIZE, series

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
