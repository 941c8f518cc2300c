"""Only what changed is decoded, and the result has the bytes of a fresh build."""

import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project import PIXELS, SMALL, STANDARDIZE, Project, encoded, photo, series

from zeromean.engines.local import LocalEngine
from zeromean.run import fingerprint
from zeromean.run.cache import Cache
from zeromean.system import local


def work(project):
    return project.run().rpartition("work")[2].strip()


def fresh(project):
    copy = Project(project.root.with_name(project.root.name + "-fresh"))
    shutil.rmtree(copy.root, ignore_errors=True)
    shutil.copytree(project.root, copy.root, ignore=shutil.ignore_patterns("out", ".*"))
    copy.run()
    return copy.digests()


def cache_bytes(project):
    return sum(path.stat().st_size for path in (project.root / ".zeromean").rglob("*") if path.is_file())


def test_only_changed_files_are_decoded_wherever_they_fall(project):
    paths = project.add_photos(100)
    assert work(project.declare("in", *SMALL, *PIXELS)) == "reused 0 images, decoded 100 (nothing was cached)"
    assert work(project).startswith("reused everything")
    paths[3].unlink()
    paths[60].rename(paths[0].with_name("000-moved.jpg"))
    project.add("in/a/0.jpg", encoded(photo(1000), "JPEG"))
    paths[80].write_bytes(encoded(photo(1001), "JPEG"))
    assert work(project) == "reused 98 images, decoded 2 (new, changed or damaged)"
    assert project.digests() == fresh(project)


def test_a_rebuild_does_not_hold_the_cache_twice(project, monkeypatch):
    project.add_photos(100)
    project.build("in", *SMALL, *PIXELS)
    before, sizes, keep_only = cache_bytes(project), [], Cache.keep_only

    def measure_first(cache, entries):
        sizes.append(cache_bytes(project))
        keep_only(cache, entries)

    monkeypatch.setattr(Cache, "keep_only", measure_first)
    project.add("in/a/0.jpg", encoded(photo(1000), "JPEG"))
    assert work(project).startswith("reused 100 images, decoded 1")
    assert sizes[-1] < 1.2 * before


@pytest.mark.parametrize(("is_damaged", "reads"), [(False, 1), (True, 2)])
def test_a_rebuild_reads_an_old_file_again_only_if_the_cache_has_lost_it(project, monkeypatch, is_damaged, reads):
    last = project.add_photos(100)[-1]
    project.build("in", *SMALL, *PIXELS)
    for chunk in (project.root / ".zeromean").rglob("*.arrows") if is_damaged else ():
        chunk.write_bytes(b"damaged")
    project.add("in/a/0.jpg", encoded(photo(1000), "JPEG"))
    read, read_whole = [], local._read_whole
    monkeypatch.setattr(local, "_read_whole", lambda path: read.append(path) or read_whole(path))
    monkeypatch.setattr(LocalEngine, "isolate", lambda engine, tasks: None)  # the reads happen in this process
    project.run()
    assert read.count(str(last)) == reads
    assert project.digests() == fresh(project)


def test_a_cache_entry_under_the_name_of_another_is_not_taken(project):
    project.add_photos(6)
    expected = project.build("in", *SMALL, *PIXELS).digests()
    entries = sorted((project.root / ".zeromean").rglob("*.entry"))
    contents = [entry.read_bytes() for entry in entries]
    for entry, content in zip(entries, contents[1:] + contents[:1], strict=True):
        entry.write_bytes(content)
    shutil.rmtree(project.out)
    project.run()
    assert project.digests() == expected


def test_a_late_change_decodes_nothing_and_an_early_one_says_why(project):
    project.add_photos(6)
    project.build("in", *SMALL, *PIXELS)
    project.declare("in", {"split": {"train": 0.9, "test": 0.1}}, *SMALL, "log1p", format="parquet", path="other")
    assert work(project) == "reused 6 images, decoded 0"
    assert work(project.declare("in", SMALL[0], {"center-crop": {"size": 8}})).endswith(
        "decoded 6 (changed: center-crop)"
    )


def test_another_library_version_decodes_again(project, monkeypatch):
    project.add_photos(3)
    project.build("in", *SMALL)
    real = fingerprint.version
    monkeypatch.setattr(fingerprint, "version", lambda name: "0.1" if name == "pillow" else real(name))
    assert work(project).endswith("decoded 3 (changed: pillow)")


def test_a_new_table_file_alone_is_parsed(project):
    for name in "bc":
        project.add(f"in/{name}.csv", series([1.5, 2, 3]))
    project.build("in", *STANDARDIZE)
    project.add("in/a.csv", series([7.5]))
    assert work(project).startswith("reused 6 rows, decoded 1")
    assert work(project.declare("in", "impute", "to-unit-range", format="parquet")) == "reused 7 rows, decoded 0"


def test_size_and_mtime_prove_nothing(project):
    path = project.add("in.csv", series([1, 3]))
    project.build("in.csv", *STANDARDIZE)
    before = path.stat()
    path.write_text(series([1, 9]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    project.run()
    assert project.fitted("x")["mean"] == 5


@pytest.mark.parametrize("source", ["in", "in.csv"])
def test_damage_to_any_one_file_is_mended(project, source):
    project.add_photos(2)
    project.add("in.csv", series([1, 3]))
    good = project.build(source, *SMALL * (source == "in"), *PIXELS).digests()
    count = len([path for path in (*project.root.glob(".zeromean/**/*"), *project.out.rglob("*")) if path.is_file()])
    for at in range(count):
        files = sorted(
            path for path in (*project.root.glob(".zeromean/**/*"), *project.out.rglob("*")) if path.is_file()
        )
        content = bytearray(files[at].read_bytes())
        content[len(content) // 2] ^= 1
        files[at].write_bytes(content)
        if project.out not in files[at].parents:
            (project.out / "params.json").unlink()  # so that the cache is needed
        project.run()
        assert project.digests() == good, files[at]


def test_the_cache_holds_only_what_can_be_used(project):
    paths = project.add_photos(10)
    size = cache_bytes(project.build("in", *SMALL))
    for round in range(3):
        for at, path in enumerate(paths):
            path.write_bytes(encoded(photo(100 + 10 * round + at), "JPEG"))
        project.build("in", *SMALL)
    assert cache_bytes(project) == pytest.approx(size, rel=0.02)
    assert (project.root / ".zeromean/.gitignore").read_text() == "*\n"


def test_two_pipelines_keep_their_own_work_until_one_is_deleted(project):
    project.add_photos(4)
    other = (project.declare("in", {"resize": {"size": [9, 9]}}, path="other").root / "pipeline.yaml").rename(
        project.root / "other.yaml"
    )
    project.run("build", other)
    both = cache_bytes(project.build("in", *SMALL))
    assert "decoded 0" in project.run("build", other, "--set", "write.format=parquet")
    other.unlink()
    assert cache_bytes(project.build("in", *SMALL)) < both


def test_the_cache_can_move_or_go(project, tmp_path_factory):
    project.add_photos(4)
    disk = tmp_path_factory.mktemp("disk")
    expected = project.build("in", *SMALL, top={"cache": str(disk)}).digests()
    assert list(disk.rglob("*.entry"))
    shutil.rmtree(project.out)
    assert project.build("in", *SMALL, top={"cache": False}).digests() == expected
    assert sorted(os.listdir(project.root)) == ["in", "out", "pipeline.yaml"]


EDITS = st.tuples(st.sampled_from(["add", "remove", "rename", "copy", "spoil", "option", "build"]), st.integers(0, 99))


def picture(number):
    pixels = photo(number, (8 + number % 5, 9))
    return encoded(pixels[..., 0] if number % 3 == 0 else pixels)


def table(number):
    cells = [number, number + 1, [7, 2.5, "", "NA"][number % 4]]
    return "x,code\n" + "".join(f"{cell},{['1', '007', 'a'][number % 3]}\n" for cell in cells)


@pytest.mark.parametrize(("content", "suffix"), [(picture, "png"), (table, "csv")])
@settings(max_examples=12)
@given(st.lists(EDITS, min_size=4, max_size=10))
def test_any_history_ends_in_the_bytes_of_a_fresh_build(tmp_path_factory, content, suffix, edits):
    project = Project(tmp_path_factory.mktemp("history"))
    for number in range(40 if suffix == "png" else 4):
        project.add(f"in/{'ab'[number % 2]}/{number}.{suffix}", content(number))

    def declare(number):
        geometry = [[{"resize": {"size": [6, 6]}}], [{"tile": {"size": 5}}]][number % 2] if suffix == "png" else []
        values = [PIXELS, [{"clip": {"quantiles": [0.1, 0.9]}}, "shuffle"], [{"split": {"train": 0.9, "test": 0.1}}]]
        load = {"path": "in", "on-error": "skip", "max-skipped": 1}
        project.declare(load, *geometry, *values[number % 3], format=["npz", "parquet"][number % 5 % 2])

    declare(0)
    project.run()
    for action, number in edits:
        files = sorted(project.root.glob("in/*/*"))
        old, new = files[number % len(files)], project.root / f"in/{'ab'[number % 2]}/{number}x.{suffix}"
        if action == "add":
            new.write_bytes(project.add("scratch", content(100 + number)).read_bytes())
        elif action == "remove" and len(files) > 2:
            old.unlink()
        elif action == "rename":
            old.replace(new)
        elif action == "copy":
            new.write_bytes(old.read_bytes())
        elif action == "spoil":
            old.write_bytes(old.read_bytes()[:50] if suffix == "png" else old.read_bytes() + b"1,2,3\n")
        elif action == "option":
            declare(number)
        elif action == "build":
            project.run()
    project.run()
    assert project.digests() == fresh(project)
