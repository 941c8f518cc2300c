"""The Dask runner, on workers in this process."""

import threading
import time
from typing import NamedTuple

import pytest
from distributed import Client

from zeromean.engines.cluster import ClusterEngine
from zeromean.system import cancel, memory

begun, ended = threading.Event(), threading.Event()
holders = []


class Pair(NamedTuple):
    first: object
    second: object


def same(task):
    return task


def until_stopped(task):
    if task:
        begun.set()
        try:
            while True:
                cancel.checkpoint()
                ended.wait(0.01)
        finally:
            ended.set()
    return begun.wait(60)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with Client(
        processes=False, n_workers=1, threads_per_worker=2, memory_limit="12GiB", set_as_default=False, **options
    ) as client:
        yield client


def test_tasks_arrive_as_they_are_and_results_in_order(client):
    held = client.submit(int, 5, key="name")
    tasks = [(len, "abc"), Pair([1, (2,)], {"a": ("name",)}), ["name"], "name", None, *range(60), 0, 0]
    with ClusterEngine(client) as engine:
        results = list(engine.map("same", same, tasks))
    assert results == tasks
    assert type(results[1]) is Pair
    assert held.result() == 5  # and the client is still open


def test_a_long_pass_goes_in_bundles(client):
    before = client.cluster.scheduler.n_tasks
    with ClusterEngine(client) as engine, pytest.MonkeyPatch.context() as patch:
        patch.setattr("zeromean.engines.cluster._FEW_BUNDLES", 40)
        assert list(engine.map("same", same, range(403))) == list(range(403))
    assert client.cluster.scheduler.n_tasks - before == 41


def test_work_in_flight_is_bounded(client):
    with ClusterEngine(client) as engine:
        most = max(len(client.futures) for _ in engine.map("same", same, range(100)))
    assert 2 < most <= 2 * 16 + 1  # Dask forgets a batch a moment after it is released


def hold_a_large_image(task):
    with memory.Reservation("test") as reservation:
        reservation.wait_for(3 << 30)
        holders.append(task)
        time.sleep(0.2)
        together = len(holders)
        holders.remove(task)
    return together


def test_large_images_keep_within_the_workers_memory_limit(client, monkeypatch):
    monkeypatch.setattr("zeromean.system.limits.memory", lambda: 1 << 40)
    with ClusterEngine(client) as engine:
        assert list(engine.map("hold", hold_a_large_image, [0, 1])) == [1, 1]


def test_an_error_keeps_its_type(client):
    with ClusterEngine(client) as engine, pytest.raises(FileNotFoundError) as caught:
        list(engine.map("open", open, ["/no/such/file"]))
    assert caught.value.filename == "/no/such/file"


def test_stop_ends_a_running_task_and_the_engine_goes_on(client):
    with ClusterEngine(client) as engine:
        results = engine.map("wait", until_stopped, [0, 1])
        assert next(results)
        engine.stop()
        assert ended.is_set()
        assert list(engine.map("same", same, [1])) == [1]
