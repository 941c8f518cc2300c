"""Publishing to a store with no rename."""

import itertools
from concurrent.futures import ThreadPoolExecutor, wait

import fsspec
import pytest
from project import STANDARDIZE, series

import zeromean
from zeromean.core.errors import ZeromeanError
from zeromean.publish import leasing
from zeromean.publish.store import claim_prefix
from zeromean.record.journal import locate_build
from zeromean.system import storage

OUT = "mock://bucket/out"
NOTES = {"notes.txt": b"mine", "train/more/notes.txt": b"mine too"}


def below(store, url):
    prefix = url.removeprefix("mock://") + "/"
    return {name.removeprefix(prefix): data for name, data in store.objects.items() if name.startswith(prefix)}


def declare(project, rows):
    """Sets up a build to the store, and returns the files of the same build on disk."""
    project.add("a.csv", series(range(rows)))
    project.build("a.csv", *STANDARDIZE, shard_size=2)
    project.declare("a.csv", *STANDARDIZE, shard_size=2, path=OUT)
    return {name: (project.out / name).read_bytes() for name in project.digests()}


def add_notes(store):
    store.objects.update({f"bucket/out/{name}": data for name, data in NOTES.items()})


def publishing_requests(store, fault):
    """Calls `fault` with the number of each request that changes something, from the end of the write pass on."""
    numbers, begun = itertools.count(), []

    def watch(request, name):
        if name.endswith("next/manifest.json"):
            begun.append(name)
        if begun and request in ("put", "copy", "delete") and not name.endswith(".pulse"):
            fault(next(numbers))

    store.watch = staticmethod(watch)


def test_the_store_gets_the_local_files_and_keeps_the_users(project, store):
    declare(project, 6)
    project.run()
    add_notes(store)
    new = declare(project, 3)
    requests = []
    store.watch = staticmethod(lambda *request: requests.append(request))
    project.run()
    assert below(store, "mock://bucket") == {f"out/{name}": data for name, data in (new | NOTES).items()}
    assert not [name for request, name in requests if request in ("get", "put") and "part-" in name and "/out/" in name]
    assert zeromean.build(project.root / "pipeline.yaml").up_to_date


@pytest.mark.parametrize(("before", "after"), [(6, 3), (3, 6), (0, 3)])
def test_a_kill_at_any_request_leaves_a_whole_build(project, store, before, after):
    old = declare(project, before) if before else {}
    if before:
        project.run()
        add_notes(store)
    notes, new, moments = NOTES if before else {}, declare(project, after), []
    publishing_requests(store, lambda number: moments.append(dict(store.objects)))
    project.run()
    store.watch = staticmethod(lambda *request: None)
    seen = []
    for store.objects in moments:
        found = {name: data for name, data in below(store, locate_build(OUT)).items() if name not in notes}
        found.pop("zeromean-unfinished.json", None)
        assert found in (old, new)
        assert "manifest.json" not in below(store, OUT) or locate_build(OUT) == OUT
        seen.append((found == new, locate_build(OUT) == OUT))
        with claim_prefix(OUT):  # as the next build begins
            assert below(store, OUT) == found | notes
        assert [name for name in store.objects if not name.startswith("bucket/out/")] == []
    assert [state for state, _ in itertools.groupby(seen)] == [(False, True), (False, False), (True, True)]


@pytest.mark.parametrize("error", [PermissionError, KeyboardInterrupt])
def test_a_failure_at_any_request_puts_the_last_build_back(project, store, error):
    old = declare(project, 2)
    project.run()
    start, new, outcomes = dict(store.objects), declare(project, 3), []

    def fault(number):
        if number == len(outcomes):
            raise error

    while not outcomes or outcomes[-1] == old:
        store.objects = dict(start)
        publishing_requests(store, fault)
        status = project.call("build", "--workers", 1).status
        outcomes.append({name: data for name, data in below(store, OUT).items() if "unfinished" not in name})
        assert status or outcomes[-1] == new
    assert outcomes[-1] == new
    assert len(outcomes) > len(old) + len(new)


def test_readers_follow_the_journal(project, store):
    declare(project, 6)
    project.run()
    declare(project, 3)
    moments = []
    publishing_requests(store, lambda number: moments.append(dict(store.objects)))
    project.run()
    store.objects = [moment for moment in moments if "bucket/out/manifest.json" not in moment][-1]
    assert len(zeromean.Dataset(OUT, split="train")) == 6
    assert zeromean.Transform.load(OUT).apply({"x": 2.5})["x"] == 0
    assert "matches its manifest" in project.run("verify", OUT)


def test_builds_of_one_folder_wait_for_each_other(project, store, monkeypatch, caplog):
    monkeypatch.setattr(leasing, "LAPSE", 60)
    expected = declare(project, 3)
    with ThreadPoolExecutor(3) as ranks:
        with claim_prefix(OUT):
            builds = [ranks.submit(zeromean.build, project.root / "pipeline.yaml") for _ in range(3)]
            while f"{OUT}: waiting for another build" not in caplog.text:
                assert not wait(builds, 0.01).done
            assert below(store, OUT) == {}
        assert sorted(build.result().up_to_date for build in builds) == [False, True, True]
    assert below(store, OUT) == expected


def test_a_build_whose_lease_was_taken_changes_nothing(project, store):
    old = declare(project, 6)
    project.run()
    declare(project, 3)

    def revoke(number):
        for name in [name for name in store.objects if name.endswith(".claim")]:
            del store.objects[name]

    publishing_requests(store, revoke)
    assert "another took its place" in project.error()
    assert below(store, OUT) == old


def test_objects_in_the_way_are_left_alone(project, store):
    declare(project, 2)
    add_notes(store)
    assert "is not a zeromean build.\n  Nothing was changed." in project.error()
    assert below(store, OUT) == NOTES
    store.objects.clear()
    project.run()
    declare(project, 4)
    storage.write(f"{OUT}/train/part-00001.npz", b"mine")
    before = dict(store.objects)
    assert "train/part-00001.npz: zeromean did not write it" in project.error()
    assert store.objects == before


@pytest.mark.parametrize("path", ["mock://bucket", "mock://bucket/"])
def test_a_whole_bucket_is_refused(project, store, path):
    with pytest.raises(ZeromeanError, match="is a whole bucket"), claim_prefix(storage.resolve(".", path)):
        pass


@pytest.mark.parametrize("scheme", ["local", "memory"])
def test_a_file_system_with_folders_serves_too(project, tmp_path, scheme):
    url, fs = f"{scheme}://{tmp_path}/other", fsspec.filesystem(scheme)
    for rows in (5, 3):
        new = declare(project, rows)
        project.declare("a.csv", *STANDARDIZE, shard_size=2, path=url).run()
        assert {name.partition("/other/")[2]: fs.cat_file(name) for name in fs.find(url)} == new
