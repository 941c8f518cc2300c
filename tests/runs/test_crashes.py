"""A build is failed or killed at each of its file operations in turn."""

import errno
import itertools
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from project import COMMAND, PIXELS, SMALL, Project, encoded, photo, series

import zeromean
from zeromean.engines.local import LocalEngine
from zeromean.system import local, platform, storage

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link", "os.chmod", "test.write", "test.swap")


def build_until(project, operation, how, swap):
    """Builds in a child process, which is stopped at the numbered operation. Returns False if there are fewer."""
    count = multiprocessing.get_context("fork").RawValue("i")  # the workers' operations count too
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        with open(reading, "rb") as pipe:
            pipe.read()  # it closes when the last worker has ended
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 1, -signal.SIGKILL), "the failure was not handled"
        return count.value > operation
    status, driver = 3, os.getpid()
    try:
        write, exchange = storage.Writer.write, platform.exchange
        storage.Writer.write = lambda file, data: (file.size or sys.audit("test.write"), write(file, data))[1]

        def exchange_as_asked(*folders):
            sys.audit("test.swap")
            if swap == "file by file":
                raise OSError(errno.EXDEV, "as overlayfs says of a lower layer")
            return swap == "one call" and exchange(*folders)

        def hook(event, arguments):
            is_ours = event in CHANGES or (event == "open" and str(project.root) in str(arguments[0]))
            if not is_ours or (how.endswith("worker") and os.getpid() == driver):
                return
            if event == "os.mkdir" and os.path.isdir(arguments[0]):  # it changes nothing
                return
            if swap == "file by file" and not count.value and event != "test.swap":  # the others cover the start
                return
            count.value += 1
            if count.value == operation + 1:
                if how.startswith("fail"):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                os.kill(os.getpid() if how == "kill a worker" else driver, signal.SIGKILL)

        platform.exchange = exchange_as_asked
        sys.addaudithook(hook)
        status = project.call("build", "--workers", 1).status
    finally:
        os._exit(status)


@pytest.mark.parametrize(
    ("source", "how", "swap"),
    [
        ("in", "kill", "one call"),
        ("in", "fail", "one call"),
        ("in", "kill a worker", "one call"),
        ("in", "fail in a worker", "one call"),
        ("in", "kill the driver of a busy worker", "one call"),
        ("in.csv", "kill", "two renames"),
        ("in.csv", "fail", "two renames"),
        ("in.csv", "kill", "file by file"),
        ("in.csv", "fail", "file by file"),
    ],
)
def test_the_old_build_stays_whole_and_the_next_run_is_right(tmp_path, monkeypatch, source, how, swap):
    tester, isolate, in_processes = os.getpid(), LocalEngine.isolate, how.endswith("worker")

    def isolate_where_it_is_tested(engine, tasks):
        if in_processes and os.getpid() != tester:
            isolate(engine, tasks)

    monkeypatch.setattr(LocalEngine, "isolate", isolate_where_it_is_tested)
    monkeypatch.setattr(os, "fsync", lambda file: None)  # a kill loses nothing that was written
    start, project = Project(tmp_path / "start"), Project(tmp_path / "project")
    stages = [*SMALL * (source == "in"), *PIXELS]
    start.add_photos(1)
    start.add("in.csv", series([1, 3]))
    start.build(source, *stages).add("out/notes/today.txt", "mine")
    old = start.digests()
    start.add_photos(2)
    start.add("in.csv", series([1, 3, 8]))
    shutil.copytree(start.declare(source, *stages, "shuffle").root, project.root)
    project.run()
    new = project.digests()
    for operation in itertools.count():
        shutil.rmtree(project.root)
        shutil.copytree(start.root, project.root)
        if not build_until(project, operation, how, swap):
            break
        if swap != "one call" and not (project.out / "manifest.json").exists():  # even a failing run mends that
            project.error("build", "--set", "load.path=nowhere")
        assert project.digests() in (old, new), operation
        project.run()
        assert project.digests() == new, operation
        assert sorted(os.listdir(project.root)) == [".zeromean", "in", "in.csv", "out", "pipeline.yaml"], operation
    assert operation > (5 if in_processes else 20)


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


def test_a_killed_proof_leaves_no_work_for_good(project):
    project.add("in/a.png", encoded(photo(0, (5, 5))))
    project.add("slow.py", SLOW)
    project.build("in", "./slow.py")
    before = set(os.listdir(project.root))
    command = [COMMAND, "verify", "out", "--rebuild", "pipeline.yaml"]
    process = subprocess.Popen(command, cwd=project.root, env=os.environ | {"SLOW": "1"}, stderr=subprocess.PIPE)
    while not (project.root / "started").exists():
        assert process.poll() is None
        time.sleep(0.02)
    process.kill()
    process.communicate()
    project.run()
    assert set(os.listdir(project.root)) == before | {"started"}


INTERRUPTED = """
import os, signal, sys, threading
from zeromean.cli.main import main

def ctrl_c(*arguments):
    os.killpg(0, signal.SIGINT)
    sum(range(100_000))

class Finalized:
    __del__ = ctrl_c

when = sys.argv.pop()
if when == "fork":
    os.register_at_fork(after_in_parent=ctrl_c)
if when == "finalizer":
    sys.addaudithook(lambda event, arguments: event == "os.mkdir" and Finalized() and None)
if when == "spawn":  # with another thread there is no fork
    def watch():
        import psutil
        while not any("popen_loky" in " ".join(child.cmdline()) for child in psutil.Process().children()):
            threading.Event().wait(0.005)
        threading.Event().wait(0.05)
        ctrl_c()
    threading.Thread(target=watch, daemon=True).start()
main()
"""


@pytest.mark.parametrize("when", ["fork", "spawn", "finalizer"])
def test_ctrl_c_at_an_awkward_moment_is_neither_lost_nor_loud(project, when):
    project.add("in/a.png", encoded(photo(0, (5, 5))))
    project.add("slow.py", SLOW)
    project.declare("in", "./slow.py")
    options = {"cwd": project.root, "env": os.environ | {"SLOW": "1"}, "start_new_session": True, "timeout": 50}
    ended = subprocess.run(
        [sys.executable, "-c", INTERRUPTED, "build", when], capture_output=True, text=True, **options
    )
    assert (ended.returncode, ended.stderr.strip()) == (130, "Stopped. The last finished build is as it was.")


def test_a_build_inside_a_daemon_process(project):
    project.add_photos(2)
    pipeline = project.declare("in", *SMALL).root / "pipeline.yaml"
    process = multiprocessing.get_context("fork").Process(target=zeromean.build, args=[pipeline], daemon=True)
    process.start()
    process.join()
    assert process.exitcode == 0 and len(project.column("image")) == 2
