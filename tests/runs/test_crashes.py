"""A build is failed or killed at each of its file operations in turn."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from project import COMMAND, PIXELS, SMALL, Project, encoded, photo, series

from zeromean.engines.local import LocalEngine
from zeromean.publish import locking
from zeromean.system import local, platform, storage

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link", "os.chmod", "test.write", "test.swap")
NOT_REACHED = 77


def build_until(project, operation, how, can_swap):
    """Builds in a child process, which is stopped at the numbered operation. Returns False if there are fewer."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 1, -signal.SIGKILL, NOT_REACHED), "the failure was not handled"
        return status != NOT_REACHED
    status, count = 3, itertools.count()
    try:
        write, exchange = storage.Writer.write, platform.exchange
        storage.Writer.write = lambda file, data: (file.size or sys.audit("test.write"), write(file, data))[1]
        platform.exchange = lambda *folders: (sys.audit("test.swap"), can_swap and exchange(*folders))[1]

        def hook(event, arguments):
            is_ours = event in CHANGES or (event == "open" and str(project.root) in str(arguments[0]))
            if is_ours and next(count) == operation:
                if how == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        sys.addaudithook(hook)
        status = project.call("build", "--workers", 1).status
        status = status if next(count) > operation else NOT_REACHED
    finally:
        os._exit(status)


@pytest.mark.parametrize(
    ("source", "how", "can_swap"),
    [("in", "kill", True), ("in", "fail", True), ("in.csv", "kill", False), ("in.csv", "fail", False)],
)
def test_the_old_build_stays_whole_and_the_next_run_is_right(tmp_path, monkeypatch, source, how, can_swap):
    monkeypatch.setattr(LocalEngine, "isolate", lambda self, tasks: None)  # one process sees every operation
    start, project = Project(tmp_path / "start"), Project(tmp_path / "project")
    stages = [*SMALL * (source == "in"), *PIXELS]
    start.add_photos(1)
    start.add("in.csv", series([1, 3]))
    start.build(source, *stages).add("out/notes.txt", "mine")
    old = start.digests()
    start.add_photos(2)
    start.add("in.csv", series([1, 3, 8]))
    shutil.copytree(start.declare(source, *stages, "shuffle").root, project.root)
    project.run()
    new = project.digests()
    for operation in itertools.count():
        shutil.rmtree(project.root)
        shutil.copytree(start.root, project.root)
        if not build_until(project, operation, how, can_swap):
            break
        if not can_swap and not project.out.exists():  # between two renames: the next run, even a failing one, mends it
            project.error("build", "--set", "load.path=nowhere")
        assert project.digests() in (old, new), operation
        project.run()
        assert project.digests() == new, operation
        assert sorted(os.listdir(project.root)) == [".zeromean", "in", "in.csv", "out", "pipeline.yaml"], operation
    assert operation > 30


SLOW = """
import os, pathlib, time
from zeromean import ImageStage

class Slow(ImageStage, frozen=True):
    def apply(self, picture):
        if os.environ.get("SLOW") and picture.size == (5, 5):
            pathlib.Path("started").touch()
            time.sleep(60)
        yield picture.window(0, 0, 4, 4)
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_build_leaves_no_worker_and_goes_on_from_there(project, stop):
    project.add_photos(6)
    project.add("in/b/last.png", encoded(photo(0, (5, 5))))
    project.add("slow.py", SLOW)
    project.declare("in", "./slow.py", *PIXELS)
    command = [COMMAND, "build", "--workers", "1"]
    process = psutil.Popen(command, cwd=project.root, env=os.environ | {"SLOW": "1"}, stderr=subprocess.PIPE, text=True)
    while not (project.root / "started").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    assert "another build is using it" in project.error()
    workers = process.children(recursive=True)
    process.send_signal(stop)
    message = process.communicate(timeout=30)[1]  # the pipe closes when the last worker has ended
    assert process.returncode == (-stop if stop == signal.SIGKILL else 130) and "Traceback" not in message
    assert workers and (stop == signal.SIGKILL or not any(worker.is_running() for worker in workers))
    assert not project.out.exists()
    assert "reused 6 images, decoded 1" in project.run()


def test_a_build_that_cannot_fit_is_refused_before_it_starts(project, monkeypatch):
    project.add_photos(10)
    monkeypatch.setattr(local.Local, "free_bytes", lambda self, location: (1, 1_000_000))
    message = project.declare("in", {"resize": {"size": [100, 100]}}, *PIXELS).error()
    assert message.startswith("out: the build needs at least 1.2 MB on this disk, which has 1 MB free.")
    assert not list(project.root.rglob("*.entry"))


def test_a_second_build_is_refused_while_the_first_runs(project):
    project.add("in.csv", series([1]))
    with locking.locked(str(project.root / ".out.zeromean.lock"), "out"):
        assert project.declare("in.csv").error() == "out: another build is using it. Wait for that one to end."
