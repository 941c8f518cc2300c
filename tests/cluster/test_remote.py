"""Reading URLs, and what is made of a store's failures."""

import io
import socket
import sys
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st
from project import STANDARDIZE, series

from zeromean.run import cluster
from zeromean.system import remote, retrying, storage
from zeromean.system.retrying import StoreError

DATA = bytes(range(251)) * 4


def raising(error, times=10**9):
    tries = Counter()

    def watch(request, name):
        tries[name] += 1
        if tries[name] <= times:
            raise error

    return staticmethod(watch)


def test_passing_failures_are_retried(store, monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_PATIENCE", 60)
    monkeypatch.setattr(retrying, "PATIENCE", 60)
    store.objects.update({f"b/{at}": bytes([at]) for at in range(40) if at != 7})
    store.watch = raising(ConnectionResetError(), times=1)
    found = list(storage.at("mock://b").read_each(f"mock://b/{at}" for at in range(40)))
    assert isinstance(found.pop(7), FileNotFoundError)
    assert found == [bytes([at]) for at in range(40) if at != 7]


def test_small_files_are_fetched_together(store):
    together = threading.Barrier(8, timeout=60)
    store.cat_file = lambda self, path, start, end: bytes([together.wait()])
    assert sorted(storage.at("mock://b").read_each(["mock://b/x"] * 8)) == [bytes([at]) for at in range(8)]


@pytest.mark.parametrize(
    ("error", "fact"),
    [(TimeoutError(), "does not answer"), (PermissionError(), "refuses access"), (OSError(5, "odd"), "request failed")],
)
def test_trouble_with_the_store_is_never_one_files_fault(store, error, fact):
    store.watch = raising(error)
    with pytest.raises(StoreError, match=fact) as caught:
        list(storage.at("mock://b").read_each(["mock://b/x"]))
    assert not isinstance(caught.value, OSError)


def test_an_error_holds_no_credentials(store, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hush-of-the-environment")
    store.watch = raising(ValueError("hush-of-the-environment at mock://me:hush@b/x?sig=hush"))
    with pytest.raises(StoreError) as caught:
        storage.read("mock://me:hush@b/x")
    assert str(caught.value) == (
        "mock://b/x: the request failed (... at mock://b/x). Check the URL and the store's settings."
    )
    assert caught.value.__suppress_context__


def test_a_failed_file_does_not_appear(store):
    with pytest.raises(KeyError), storage.create("mock://b/x") as file:
        file.write(b"half")
        raise KeyError
    assert store.objects == {}


def test_walk_leaves_out_folder_marks_and_barred_folders(store):
    store.objects.update(dict.fromkeys(["b/in/", "b/in/a/", "b/in/a/1", "b/in/no/deep/2", "b/in/3", "b/input/4"], b""))
    assert sorted(storage.at("mock://b").walk("mock://b/in", lambda name: name != "no")) == ["3", "a/1"]


@given(st.lists(st.tuples(st.integers(0, 1100), st.integers(-1, 300))), st.booleans())
def test_a_stream_reads_as_a_file_does(steps, ignores_ranges):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(remote, "_LEAST_BLOCK", 16)
        raw = remote._Stream(len(DATA), lambda start, stop: DATA if ignores_ranges else DATA[start:stop])
        file = io.BufferedReader(raw, 8)
        for start, count in steps:
            file.seek(start)
            assert file.read(count) == (DATA[start:] if count < 0 else DATA[start : start + count])


@pytest.fixture
def site(project):
    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            return super().send_head() if self.path.endswith("?token=hush") else self.send_error(403)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=project.root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_web_address_gives_the_local_bytes_and_its_token_is_not_recorded(project, site):
    project.add("a.csv", series(range(100_000)))
    local = project.build("a.csv", *STANDARDIZE).digests()
    assert project.build(f"{site}/a.csv?token=hush", *STANDARDIZE, path="web").digests() == local
    project.out = project.root / "web"
    assert project.digests() == local
    assert project.declare(f"{site}/a.csv?token=wrong").error().startswith(f"{site}/a.csv: the store refuses access.")


def test_an_unknown_kind_of_url(project):
    assert project.declare("s4://b/x").error().startswith("s4://b/x: fsspec cannot reach this kind of URL.")


@pytest.mark.parametrize(
    ("module", "extra", "path", "options"),
    [("s3fs", "s3", "s3://b/x", []), ("distributed", "dask", "a.csv", ["--scheduler", "tcp://127.0.0.1:1"])],
)
def test_a_missing_extra_is_named(project, monkeypatch, module, extra, path, options):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"needs the extra zeromean[{extra}]" in project.declare(path).error("build", *options)


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{}", "nonsense://127.0.0.1:{}", "127.0.0.1:x{}"])
@pytest.mark.parametrize("accepts", [False, True])
def test_an_unreachable_scheduler(project, monkeypatch, form, accepts):
    monkeypatch.setattr(cluster, "FIRST_PATIENCE", 0.2)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if accepts:
            held.listen()
        address = form.format(held.getsockname()[1])
        error = project.declare("a.csv").error("build", "--scheduler", address)
    assert error.startswith(f"{address}: no Dask scheduler answers there.")
