"""Builds on real Dask processes, from and to a real S3 server. Each must have the local build's bytes."""

import hashlib
import os
import shutil
import signal
import subprocess
import threading
import uuid
from contextlib import contextmanager

import numpy as np
import pytest
import s3fs
from integration.servers import KEY, SECRET, Cluster, Store, free_ports, until
from project import COMMAND, PIXELS, ROOT, SMALL, STANDARDIZE, encoded, photo

import zeromean
from zeromean.core.errors import ZeromeanError
from zeromean.engines import cluster as driver
from zeromean.system import storage
from zeromean.system.s3 import FileSystem

SPLIT = {"split": {"train": 0.8, "test": 0.2}}
PHOTOS = [SPLIT, *SMALL, *PIXELS, "shuffle"]
PLUGIN = """
import os, time
from zeromean import ValueStage
from helper import FACTOR

class Scale(ValueStage):
    ending: str = ""

    def apply(self, values):
        if "WORKER" in os.environ and self.ending == "crash":
            os._exit(1)
        if "WORKER" in os.environ and self.ending == "error":
            raise KeyError("boom")
        if "WORKER" in os.environ and self.ending == "slow":
            time.sleep(1)
        return values * FACTOR
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in store.environment().items():
            patch.setenv(name, value)
        FileSystem.clear_instance_cache()
        config = {"retries": {"mode": "legacy", "max_attempts": 8}}  # SeaweedFS fails now and then when it is busy
        store.fs = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True, config_kwargs=config)
        try:
            until(lambda: store.fs.exists("data") or store.fs.call_s3("create_bucket", Bucket="data"), "the store")
            until(lambda: store.fs.pipe_file("data/ready", b"yes"), "the store's volumes")
            yield store
        finally:
            store.end()


@pytest.fixture(scope="module")
def running(store, tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        for name in ("one", "two"):
            cluster.add(name, nanny=True, WORKER="1")
        yield cluster
    finally:
        cluster.end()


@pytest.fixture
def cluster(running):
    running.orders = running.folder / "orders"
    shutil.rmtree(running.orders, ignore_errors=True)
    running.orders.mkdir()
    running.settle()
    yield running
    for name in set(running.workers) - {"one", "two"}:
        running.remove(name)


class Site:
    """A project whose input and output lie in the store, and its local build to compare with."""

    def __init__(self, project, fs):
        self.project, self.fs, self.url = project, fs, f"s3://data/{uuid.uuid4().hex}"
        self.out = f"{self.url}/out"

    def prepare(self, source, *stages, load=None, **write):
        root, load = self.project.root, load or {}
        self.local = self.project.build({"path": source, **load}, *stages, **write).digests()
        files = (path for path in (root / "in").rglob("*") if path.is_file())
        self.fs.pipe({f"{self.url}/{path.relative_to(root)}": path.read_bytes() for path in files}, batch_size=8)
        self.project.declare({"path": f"{self.url}/{source}", **load}, *stages, path=self.out, **write)

    def build(self, cluster, on_pass=lambda label: None):
        @contextmanager
        def progress(label, total):
            on_pass(label)
            yield lambda: None

        return zeromean.build(self.project.root / "pipeline.yaml", scheduler=cluster.client, progress=progress)

    def digests(self):
        start = len(self.out) - len("s3://") + 1
        found = self.fs.cat(self.fs.find(self.out))
        return {name[start:]: hashlib.sha256(data).hexdigest() for name, data in found.items()}

    def leftovers(self):
        return [name for name in self.fs.find(self.url) if ".out.zeromean" in name or ".probe" in name]


@pytest.fixture
def site(project, store):
    return Site(project, store.fs)


def add_table(project, rows=3000):
    random = np.random.default_rng(0)
    for part in range(4):
        cells = zip(random.normal(size=rows), random.choice(["", "1", "7"], rows), strict=True)
        lines = (f"{part * rows + at},{x},{y},{'abc'[at % 3]}\n" for at, (x, y) in enumerate(cells))
        project.add(f"in/{part}.csv", "id,x,y,kind\n" + "".join(lines))


def add_plugin(project):
    project.add("stages/scale.py", PLUGIN)
    project.add("stages/helper.py", "FACTOR = 0.5\n")


def work_done(cluster):
    done = cluster.orders / "done"
    return [tuple(line.split()) for line in done.read_text().splitlines()] if done.exists() else []


def test_over_a_thousand_photos_and_a_plugin_need_no_shared_disk(site, project, cluster):
    for at in range(1100):  # in one folder, which then takes two pages
        project.add(f"in/{'a' if at < 1050 else 'b'}/{at} é+&'%41.png", encoded(photo(at, (20, 20))))
    add_plugin(project)
    site.prepare("in", SPLIT, *SMALL, "to-unit-range", "./stages/scale.py", *STANDARDIZE, format="parquet")
    (cluster.orders / "no-disk").touch()
    project.run("build", "--scheduler", cluster.address)
    assert site.digests() == site.local
    assert {name for name, _ in work_done(cluster)} == {"one", "two"}
    assert site.leftovers() == []
    assert site.build(cluster).up_to_date


def test_a_worker_dies_in_each_pass(site, project, cluster):
    project.add_photos(40)
    site.prepare("in", *SMALL)
    site.build(cluster)
    site.prepare("in", *PHOTOS)
    (cluster.orders / "die").touch()
    passes = set()
    site.build(cluster, lambda label: passes.add(label.replace(" ", "_")))
    assert site.digests() == site.local
    assert passes >= {"load", "split", "fit", "shuffle", "write", "back_up", "publish"}
    assert {path.name.removeprefix("died-") for path in cluster.orders.glob("died-*")} == passes


def test_every_task_runs_twice_and_again_in_a_later_build(site, project, cluster):
    add_table(project)
    stages = [SPLIT, "impute", "encode", *STANDARDIZE, "shuffle"]
    site.prepare("in", *stages, load={"id": "id"}, format="parquet", shard_size=2000)
    for order in ("twice", "keep", "no-disk"):
        (cluster.orders / order).touch()
    site.build(cluster)
    assert site.digests() == site.local
    (cluster.orders / "keep").rename(cluster.orders / "replay")
    site.prepare("in", *stages, load={"id": "id"}, format="parquet", shard_size=2500)
    site.build(cluster)
    assert (cluster.orders / "replayed").exists()
    assert site.digests() == site.local


def test_a_worker_joins_midway(site, project, cluster):
    project.add_photos(40)
    site.prepare("in", *PHOTOS, shard_size=2)

    def join(label):
        if label == "fit" and "late" not in cluster.workers:
            cluster.add("late")
            cluster.settle()

    site.build(cluster, join)
    assert "late" in {name for name, _ in work_done(cluster)}
    assert site.digests() == site.local


def test_the_store_stops_for_a_moment(site, project, cluster, store):
    project.add_photos(40)
    site.prepare("in", *PHOTOS, load={"on-error": "skip", "max-skipped": 1})
    restarts = []

    def stop(label):
        if label in ("load", "publish"):
            store.gateway.end()
            restarts.append(threading.Timer(2, store.open_gateway))
            restarts[-1].start()

    try:
        site.build(cluster, stop)
    finally:
        for restart in restarts:
            restart.join()
    assert len(restarts) == 2
    assert site.digests() == site.local


def test_unfit_workers_are_refused_by_name(site, project, cluster, tmp_path):
    project.add_photos(40)
    site.prepare("in", *PHOTOS, shard_size=2)
    project.add("old/simplejpeg-0.1.dist-info/METADATA", "Name: simplejpeg\nVersion: 0.1\n")

    def join(label):
        if label == "load":
            cluster.add("dated", PYTHONPATH=os.pathsep.join([str(tmp_path / "old"), str(ROOT / "src")]))
            cluster.settle()

    refusal = r"worker dated \(tcp://127.0.0.1:\d+\) is refused: it has simplejpeg 0.1, not "
    with pytest.raises(ZeromeanError, match=refusal):
        site.build(cluster, join)
    done = work_done(cluster)
    with pytest.raises(ZeromeanError, match=refusal):
        site.build(cluster)
    cluster.remove("dated")
    project.add("none/zeromean.py", "raise ModuleNotFoundError('no zeromean')")
    cluster.add("bare", faults=False, PYTHONPATH=str(tmp_path / "none"))
    cluster.settle()
    with pytest.raises(ZeromeanError, match=r"worker bare .* cannot run zeromean"):
        site.build(cluster)
    cluster.remove("bare")
    cluster.add("keyless", AWS_SECRET_ACCESS_KEY="a-wrong-secret")
    cluster.settle()
    with pytest.raises(ZeromeanError, match=r"(?s)worker keyless .* does not share the folder s3:.*refuses access"):
        site.build(cluster)
    assert work_done(cluster) == done
    assert site.fs.find(site.out) == site.leftovers() == []


@pytest.mark.skipif(not os.path.exists("/proc/self/cwd"), reason="needs a path that differs between processes")
def test_workers_that_cannot_see_a_folder_are_refused(project, cluster):
    project.add_photos(8)
    project.declare({"path": "/proc/self/cwd/in", "on-error": "skip"}, *SMALL)
    assert "is refused: it cannot read the input /proc/self/cwd/in/" in project.error(
        "build", "--scheduler", cluster.address
    )
    assert work_done(cluster) == []
    project.declare("in", *SMALL, top={"cache": "/proc/self/cwd/work"})
    assert "is refused: it does not share the folder /proc/self/cwd/work" in project.error(
        "build", "--scheduler", cluster.address
    )
    assert not project.out.exists()


@pytest.mark.parametrize(
    ("ending", "message"), [("error", r"scale.py:\d+: KeyError: 'boom'"), ("crash", "worker died")]
)
def test_a_failing_plugin_leaves_the_last_build(site, project, cluster, ending, message):
    project.add("in/a.csv", "x\n1\n2\n")
    add_plugin(project)
    site.prepare("in", *STANDARDIZE)
    site.build(cluster)
    last = site.digests()
    site.prepare("in", {"./stages/scale.py": {"ending": ending}})
    with pytest.raises(ZeromeanError, match=message):
        site.build(cluster)
    assert site.digests() == last
    assert site.leftovers() == []


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_loses_nothing(site, project, cluster, how):
    add_table(project, rows=50)
    add_plugin(project)
    site.prepare("in", *STANDARDIZE)
    site.build(cluster)
    last = site.digests()
    site.prepare("in", {"./stages/scale.py": {"ending": "slow"}}, shard_size=1)
    (cluster.orders / "done").unlink()
    with subprocess.Popen([COMMAND, "build", "--scheduler", cluster.address], cwd=project.root) as build:
        try:
            until(lambda: "write" in {label for _, label in work_done(cluster)}, "the write pass")
        finally:
            build.send_signal(how)
    assert site.digests() == last
    if how == signal.SIGINT:
        assert build.returncode == 130
        assert site.leftovers() == []
    until(lambda: not any(cluster.client.processing().values()), "the tasks to be cancelled", 20)
    assert sum(label == "write" for _, label in work_done(cluster)) < 200
    site.prepare("in", "./stages/scale.py")
    site.build(cluster)
    assert site.digests() == site.local


def test_every_command_takes_urls(site, project, cluster):
    first, *_ = project.add_photos(12)
    site.prepare("in", *SMALL, *PIXELS, format="parquet")
    project.run("build", "--workers", 2)
    assert site.digests() == site.local
    on_dask = ("--scheduler", cluster.address)
    (cluster.orders / "no-disk").touch()
    project.run("verify", site.out, "--rebuild", "pipeline.yaml", *on_dask)
    project.run("diff", site.out, "out")
    assert project.run("stats", f"{site.url}/in", "--json", *on_dask) == project.run("stats", "in", "--json")
    expected = project.column("image")
    np.testing.assert_array_equal(zeromean.Transform.load(site.out).apply(first)["image"], expected[0])
    np.testing.assert_array_equal(zeromean.Dataset(site.out, split="train")[7]["image"], expected[7])
    project.run("apply", site.out, f"{site.url}/in", "--out", f"{site.url}/new", *on_dask)
    project.run("apply", "out", "in", "--out", "new")
    assert (
        site.fs.cat(f"{site.url}/new/rows/part-00000.parquet")
        == (project.root / "new/rows/part-00000.parquet").read_bytes()
    )


@pytest.mark.parametrize("source", ["in/a.zip", "in/a.tar.gz", "in/a.npy", "in/t.parquet", "in/t*.csv"])
def test_other_kinds_of_input(site, project, cluster, source):
    import pyarrow as pa
    import pyarrow.parquet as pq

    project.add_photos(12, "raw")
    project.add("in/t1.csv", "x\n1\n2\n")
    for format in ("zip", "gztar"):
        shutil.make_archive(project.root / "in/a", format, project.root / "raw")
    np.save(project.root / "in/a.npy", np.stack([photo(at, (24, 24)) for at in range(9)]))
    pq.write_table(pa.table({"x": np.arange(1000.0)}), project.root / "in/t.parquet", row_group_size=100)
    site.prepare(source, *(STANDARDIZE if source.startswith("in/t") else [*SMALL, *PIXELS]))
    (cluster.orders / "no-disk").touch()
    site.build(cluster)
    assert site.digests() == site.local


def test_a_cache_in_the_store_serves_a_local_build(site, project):
    add_table(project, rows=50)
    local = project.build("in", *STANDARDIZE).digests()
    project.declare("in", *STANDARDIZE, top={"cache": f"{site.url}/cache"})
    for decoded in (200, 0):
        shutil.rmtree(project.out)
        assert zeromean.build(project.root / "pipeline.yaml").decoded == decoded
        assert project.digests() == local


def test_a_large_file_goes_up_in_parts_and_is_read_in_ranges(site, monkeypatch):
    monkeypatch.setattr("zeromean.system.remote._IN_MEMORY", 1 << 20)
    data, location = np.random.default_rng(0).bytes(60 << 20), f"{site.url}/large"
    storage.write(location, data)
    with storage.at(location).open(location) as file:
        assert hashlib.file_digest(file, "sha256").digest() == hashlib.sha256(data).digest()
    assert storage.read(location, len(data) - 3, len(data) + 9) == data[-3:]
    assert storage.read(location, len(data) + 1, len(data) + 9) == b""


@pytest.mark.parametrize("where", ["load", "write"])
@pytest.mark.parametrize(
    ("bucket", "environment", "message"),
    [
        ("absent", {}, "there is no such bucket"),
        ("data", {"AWS_SECRET_ACCESS_KEY": "a-wrong-secret"}, "the store refuses access"),
        ("data", {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no credentials were found"),
        (f"{KEY}:{SECRET}@data", {}, "takes no credentials"),
    ],
    ids=["bucket", "wrong", "none", "in-url"],
)
def test_trouble_with_the_store_is_plain(project, store, monkeypatch, where, bucket, environment, message):
    project.add("a.csv", "x\n1\n2\n")
    paths = {"load": "a.csv", "write": "out", where: f"s3://{bucket}/x"}
    project.declare(paths["load"], path=paths["write"])
    with monkeypatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        FileSystem.clear_instance_cache()
        error = project.error("build")
    assert message in error
    assert not any(secret in error for secret in (KEY, SECRET, "a-wrong-secret"))
    assert store.fs.ls("") == ["data"]


def test_a_store_that_is_not_there(project, store):
    endpoint = f"http://127.0.0.1:{free_ports(1)[0]}"
    project.declare("s3://data/in")
    environment = os.environ | {"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": endpoint}
    ended = subprocess.run([COMMAND, "build"], cwd=project.root, env=environment, capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr.startswith("s3://data/in: the store does not answer")


def test_a_scheduler_with_no_workers_and_one_that_dies(project, store, tmp_path, monkeypatch):
    project.add_photos(8)
    last = project.build("in", *SMALL).digests()
    project.declare("in", *SMALL, *PIXELS)
    own = Cluster(tmp_path / "cluster")
    try:
        assert "the scheduler has no workers" in project.error("build", "--scheduler", own.address)
        own.add("only", faults=False)
        own.settle()
        monkeypatch.setattr(driver, "PATIENCE", 10)

        @contextmanager
        def progress(label, total):
            if label == "write":
                own.scheduler.end()
            yield lambda: None

        with pytest.raises(ZeromeanError, match="the scheduler is gone"):
            zeromean.build(project.root / "pipeline.yaml", scheduler=own.address, progress=progress)
    finally:
        own.end()
    assert project.digests() == last
