"""Reading URLs, and what is made of a store's failures."""

import gzip
import io
import os
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from botocore.exceptions import ClientError
from hypothesis import given
from hypothesis import strategies as st
from project import COMMAND, STANDARDIZE, series
from s3fs.errors import translate_boto_error

from zeromean.engines import cluster
from zeromean.system import retrying, storage, stream, web
from zeromean.system.retrying import StoreError

DATA = bytes(range(251)) * 4
SIGNED = "key=a%2Fb%3a%7E&signature=x%2By%3D~"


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
    store.objects.update({f"b/{index}": bytes([index]) for index in range(40) if index != 7})
    store.watch = raising(ConnectionResetError(), times=1)
    found = list(storage.at("mock://b").read_each(f"mock://b/{index}" for index in range(40)))
    assert isinstance(found.pop(7), FileNotFoundError)
    assert found == [bytes([index]) for index in range(40) if index != 7]


@pytest.mark.parametrize("code", ["XAmzContentSHA256Mismatch", "RequestLimitExceeded"])
def test_what_s3s_libraries_would_retry_is_retried(store, monkeypatch, code):
    monkeypatch.setattr(retrying, "FIRST_PATIENCE", 60)
    monkeypatch.setattr(retrying, "PATIENCE", 60)
    response = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": 400}}
    store.watch = raising(translate_boto_error(ClientError(response, "PutObject")), times=1)
    storage.write("mock://b/x", b"1")
    assert store.objects == {"b/x": b"1"}


def test_small_files_are_fetched_together(store):
    together = threading.Barrier(8, timeout=60)
    store.cat_file = lambda self, path, start, end: bytes([together.wait()])
    assert sorted(storage.at("mock://b").read_each(["mock://b/x"] * 8)) == [bytes([index]) for index in range(8)]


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
        "mock://b/x: the request failed (... at mock://b/x).\n  Check the URL and the store's settings."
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


@pytest.mark.parametrize("error", [ConnectionResetError(), OSError(5, "odd"), FileNotFoundError()])
def test_a_failed_listing_never_drops_a_folder(store, project, monkeypatch, error):
    store.objects.update({"b/in/a/1.csv": b"x\n1\n", "b/in/b/2.csv": b"x\n2\n"})
    before, failures = project.build("mock://b/in").digests(), [error] * 1000

    def watch(request, name):
        if (request, name) == ("list", "b/in/b") and failures:
            raise failures.pop()

    store.watch = staticmethod(watch)
    assert "mock://b/in/b" in project.error()
    assert project.digests() == before
    if isinstance(error, ConnectionError):
        monkeypatch.setattr(retrying, "PATIENCE", 60)
        monkeypatch.setattr(retrying, "FIRST_PATIENCE", 60)
        failures[:] = [error]
        project.run()
        assert project.digests() == before and not failures


@given(st.lists(st.tuples(st.integers(0, 1100), st.integers(-1, 300))))
def test_a_stream_reads_as_a_file_does(steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "MIN_BLOCK", 16)
        patch.setattr(io, "DEFAULT_BUFFER_SIZE", 8)
        raw = stream.Stream(len(DATA), lambda start, stop: DATA[start:stop])
        file = io.BufferedReader(raw, 8)
        for start, count in steps:
            file.seek(start)
            assert file.read(count) == (DATA[start:] if count < 0 else DATA[start : start + count])


def test_one_long_read_is_one_request(store):
    store.objects["b/x"], fetched = bytes(8 << 20), []
    store.cat_file = lambda self, path, start, end: fetched.append(end - start) or bytes(end - start)
    with storage.at("mock://b").open("mock://b/x") as file:
        file.seek(5)
        assert len(file.read(1_000_001)) == 1_000_001
    assert len(fetched) == 1 and fetched[0] < 1_200_000


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def site(project):
    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            return super().send_head() if self.path.endswith("?token=hush") else self.send_error(403)

        def log_message(self, *arguments):
            pass

    with serving(partial(Handler, directory=project.root)) as url:
        yield url


def test_a_server_that_compresses_gives_the_ranges_of_the_file(store, monkeypatch):
    """A range counts the bytes that are sent, so it is of no use with a compressed answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            packs = "gzip" in self.headers["Accept-Encoding"]
            first, _, last = self.headers.get("Range", "0-9999").removeprefix("bytes=").partition("-")
            body = (gzip.compress(DATA) if packs else DATA)[int(first) : int(last) + 1]
            self.send_response(206 if "Range" in self.headers else 200)
            self.send_header("Content-Encoding", "gzip" if packs else "identity")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.setattr(stream, "MIN_BLOCK", 16)
    with serving(Handler) as url:
        assert storage.read(f"{url}/x", 100, 200) == DATA[100:200]


def test_a_server_that_falls_silent_is_given_up(store, monkeypatch):
    monkeypatch.setattr(web, "_SILENCE", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(StoreError, match="does not answer"):
        storage.read(f"http://127.0.0.1:{silent.getsockname()[1]}/x")


def test_a_web_address_gives_the_local_bytes_and_its_token_is_not_recorded(project, site):
    project.add("a.csv", series(range(100_000)))
    local = project.build("a.csv", *STANDARDIZE).digests()
    assert project.build(f"{site}/a.csv?token=hush", *STANDARDIZE, path="web").digests() == local
    project.out = project.root / "web"
    assert project.digests() == local
    refusal = project.declare(f"{site}/a.csv?token=wrong").error()
    assert refusal == f"{site}/a.csv: the server refuses access.\n  Check the address, and its token or password."


def without_ranges(body, requests, tells_size=True):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            is_moved = self.path == "/moved.csv"
            self.send_response(302 if is_moved else 200)
            self.send_header("Location", f"/a.csv?{SIGNED}")
            if tells_size:
                self.send_header("Content-Length", 0 if is_moved else len(body))
            self.end_headers()
            return not is_moved

        def do_GET(self):
            if self.do_HEAD():
                requests.append(self.path)
                with suppress(ConnectionError):
                    self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    return serving(Handler)


def test_a_server_without_ranges_is_asked_once_in_a_run(project):
    body, requests = bytearray(series(range(100_000)).encode()), []
    with without_ranges(body, requests) as url:
        assert project.build(f"{url}/a.csv").column("x").tolist() == list(range(100_000))
        assert requests == ["/a.csv"]
        body[2:3] = b"7"  # and nothing in the headers tells
        assert project.build(f"{url}/a.csv").column("x")[0] == 7


def test_a_server_that_tells_no_size(project):
    with without_ranges(series(range(100_000)).encode(), [], tells_size=False) as url:
        assert project.build(f"{url}/a.csv").column("x").tolist() == list(range(100_000))


@pytest.mark.parametrize(
    ("typed", "sent"),
    [(f"a.csv?{SIGNED}",) * 2, ("moved.csv", f"a.csv?{SIGNED}"), ("é 5%.csv?a=b c", "%C3%A9%205%25.csv?a=b%20c")],
)
def test_a_signed_query_is_sent_as_it_is(project, typed, sent):
    with without_ranges(b"x\n1\n", requests := []) as url:
        project.build(f"{url}/{typed}")
    assert set(requests) == {f"/{sent}"}


def test_the_proxy_of_the_environment_is_used(project):
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    with without_ranges(b"x\n1\n", requests := []) as proxy, without_ranges(b"x\n2\n", []) as url:
        project.declare(f"{url}/a.csv")
        subprocess.run([COMMAND, "build", "-q"], cwd=project.root, env=environment | {"HTTP_PROXY": proxy}, check=True)
    assert requests == [f"{url}/a.csv"] and project.column("x").tolist() == [1]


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
