import datetime
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from project import PIXELS, ROOT, SMALL, STANDARDIZE, Project, series

from zeromean import Dataset, ZeromeanError
from zeromean.formats import parquet
from zeromean.serve import block_cache, epoch

FORMATS = {
    "npz": {"format": "npz"},
    "deflated": {"format": "npz", "compression": "deflate"},
    "parquet": {"format": "parquet"},
    "zstd": {"format": "parquet", "compression": "zstd"},
}


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """A TMPDIR of the test's own."""
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.fixture
def decodes(monkeypatch):
    """Has an entry for each row group that was decoded."""
    read, calls = parquet.ParquetPart.read, []
    monkeypatch.setattr(parquet.ParquetPart, "read", lambda *arguments: calls.append(1) or read(*arguments))
    return calls


@pytest.fixture(scope="module")
def by_class(tmp_path_factory):
    """50 classes of 100 rows, one after another, in 100 row groups."""
    project = Project(tmp_path_factory.mktemp("by_class"))
    project.add("in.csv", "x,kind\n" + "".join(f"{row},{row // 100}\n" for row in range(5000)))
    return project.build("in.csv", format="parquet", shard_size=50).out


@pytest.fixture(scope="module", params=FORMATS)
def built(request, tmp_path_factory):
    """60 pictures of 300 KB in two parts, so that each part has several blocks."""
    project = Project(tmp_path_factory.mktemp("built"))
    pixels = np.random.default_rng(0).integers(256, size=(60, 16, 16, 3), dtype=np.uint8)
    np.savez(project.root / "in.npz", images=pixels, labels=np.arange(60))
    enlarged = {"resize": {"size": [160, 160], "filter": "nearest"}}
    project.build(
        {"path": "in.npz", "labels": "labels"}, enlarged, "to-unit-range", shard_size=40, **FORMATS[request.param]
    )
    return project.out, project.column("image")


def test_rows_come_in_any_order_and_from_threads(built):
    rows, images = Dataset(built[0]), built[1]
    order = np.random.default_rng(0).integers(-60, 60, 50)
    with ThreadPoolExecutor(2) as pool:
        for index, row in zip(order, pool.map(rows.__getitem__, order), strict=True):
            assert np.array_equal(row["image"], images[index]) and row["label"] == index % 60
            row["image"][:] = 0  # the caller's own
    assert len(rows) == 60 and np.array_equal(pickle.loads(pickle.dumps(rows))[order[-1]]["image"], images[order[-1]])
    for index in (60, -61):
        with pytest.raises(IndexError):
            rows[index]


def test_a_slice_gives_what_it_gives_of_an_array(built):
    rows, images = Dataset(built[0]), built[1]
    for span in np.s_[10:20, 35:45, 2:5, -3:, 50:99, ::7, 55:3:-20, 9:9, 70:]:
        found = rows[span]
        assert_array_equal(found["image"], images[span], strict=True)
        assert found["label"].tolist() == list(range(60))[span]
        found["image"][:] = 0  # the caller's own


def test_batches_hold_every_row_once(built, monkeypatch):
    monkeypatch.setattr(epoch, "_BUFFER_BYTES", 9 << 20)
    rows, images = Dataset(built[0]), built[1]

    def labels(**options):
        batches = list(rows.batches(7, **options))
        assert all(np.array_equal(batch["image"], images[batch["label"]]) for batch in batches)
        return [batch["label"].tolist() for batch in batches]

    assert labels() == [list(range(at, min(at + 7, 60))) for at in range(0, 60, 7)]
    shuffled = labels(shuffle=True, seed=1)
    assert sorted(np.concatenate(shuffled)) == list(range(60)) and list(map(len, shuffled)) == [7] * 8 + [4]
    assert labels(shuffle=True, seed=1, drop_last=True) == shuffled[:-1] != labels(shuffle=True, seed=2)[:-1]


def test_random_access_decodes_a_row_group_about_once(project, decodes):
    project.add("in.csv", "x,note\n" + "".join(f"{at},{'long ' * 40}{at}\n" for at in range(200)))
    rows = Dataset(project.build("in.csv", format="parquet", shard_size=20).out)
    for index in np.random.default_rng(0).permutation(200):
        assert rows[index] == {"x": index, "note": f"{'long ' * 40}{index}"}
    assert rows[15:25]["note"].tolist() == [f"{'long ' * 40}{index}" for index in range(15, 25)]
    assert len(decodes) < 20


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_every_format_and_a_url_give_the_same_cells(project, write):
    day = datetime.date(2020, 1, 2)
    table = pa.table({"x": [0.0, None, 2.0], "y": [1, None, 3], "text": ["a", None, "ccc"], "day": [day] * 3})
    pq.write_table(table, project.root / "in.parquet")
    project.build({"path": "in.parquet", "target": "y"}, *STANDARDIZE, "stack", shard_size=1, **write)
    url = f"memory://{project.root.name}"
    fsspec.filesystem("memory").put(str(project.out), url, recursive=True)
    for rows in (Dataset(project.out), Dataset(url)):
        [batch] = rows.batches(5)
        assert_array_equal(batch["features"], np.float32([[-1], [np.nan], [1]]), strict=True)
        assert_array_equal(batch["y"], [1, np.nan, 3])
        assert [(row["text"], row["day"]) for row in rows] == [(text, "2020-01-02") for text in ("a", "", "ccc")]


def test_classes_and_an_unknown_split(project):
    project.add_photos(4)
    assert Dataset(project.build("in", *SMALL, *PIXELS).out).classes == ("a", "b")
    with pytest.raises(ZeromeanError, match=r"no split 'trian'\.\s+Did you mean 'train'"):
        Dataset(project.out, "trian")


@pytest.mark.parametrize("format", ["npz", "parquet"])
def test_a_rebuilt_or_cut_part_gives_no_rows(project, format):
    project.add("in.csv", series([1, 2]))
    rows = Dataset(project.build("in.csv", format=format).out)
    assert rows[0] == {"x": 1}
    project.add("in.csv", series([3, 4]))
    project.run()
    with pytest.raises(ZeromeanError, match="has changed since it was opened"):
        list(rows.batches(2))
    [part] = (project.out / "train").iterdir()
    for content in (bytes(part.stat().st_size), b"short"):
        part.write_bytes(content)
        with pytest.raises(ZeromeanError, match=rf"part-00000\.{format}: is damaged"):
            Dataset(project.out)[0]


@pytest.mark.parametrize("format", ["npz", "parquet"])
def test_a_rebuild_is_noticed_even_if_its_files_keep_their_times(project, format):
    project.add("in.csv", series([1, 2, 3, 4]))
    rows = Dataset(project.build("in.csv", format=format, shard_size=2).out)
    assert rows[0] == {"x": 1}
    before = (project.out / "manifest.json").stat()
    project.add("in.csv", series([5, 6, 7, 8]))
    project.run()
    os.utime(project.out / "manifest.json", ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ZeromeanError, match="has changed since it was opened"):
        rows[3]


def test_a_rebuild_in_the_middle_of_a_read_is_noticed(project, monkeypatch):
    project.add("in.csv", series([1, 2]))
    rows, read = Dataset(project.build("in.csv", format="parquet").out), parquet.ParquetPart.read
    project.add("in.csv", series([3, 4]))
    monkeypatch.setattr(parquet.ParquetPart, "read", lambda *arguments: project.run() and read(*arguments))
    with pytest.raises(ZeromeanError, match="has changed since it was opened"):
        rows[0]


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_a_flipped_bit_or_a_cut_never_gives_other_rows(project, write):
    project.add("in.csv", "x1,x3,note\n" + "".join(f"{row},{row / 7},n{row % 9}\n" for row in range(300)))
    [part] = project.build("in.csv", **write).out.glob("train/*")
    content, random, refused = part.read_bytes(), np.random.default_rng(0), 0
    expected = {name: project.column(name).tolist() for name in ("x1", "x3", "note")}
    # Half of the flips fall near the end, in the footer or the directory.
    for byte in [*random.integers(len(content), size=60), *random.integers(-500, 0, size=60)]:
        damaged = bytearray(content)
        damaged[byte] ^= 1 << random.integers(8)
        part.write_bytes(damaged)
        try:
            [batch] = Dataset(project.out).batches(300)
        except ZeromeanError as error:
            assert "part-00000" in str(error)
            refused += 1
        else:
            assert {name: cells.tolist() for name, cells in batch.items()} == expected
    assert refused > 40
    for length in random.integers(len(content), size=10):
        for tail in (b"", bytes(len(content) - length)):
            part.write_bytes(content[:length] + tail)
            with pytest.raises(ZeromeanError, match="is damaged"):
                Dataset(project.out)[0]


def test_a_single_row_is_checked_too(built, tmp_path):
    part = shutil.copytree(built[0], tmp_path / "copy") / f"train/part-00001{next(built[0].glob('train/*')).suffix}"
    content = bytearray(part.read_bytes())
    content[len(content) // 2] ^= 1
    part.write_bytes(content)
    rows = Dataset(tmp_path / "copy")
    with pytest.raises(ZeromeanError, match=r"part-00001.*is damaged"):
        for index in range(40, 60):
            assert_array_equal(rows[index]["image"], built[1][index])


@pytest.mark.parametrize("name", ["table-npz", "table-parquet"])
def test_a_part_with_no_checksums_is_checked_against_the_manifest(tmp_path, name):
    [part] = shutil.copytree(ROOT / "tests/fixtures/format-1" / name, tmp_path / name).glob("train/*")
    assert len(Dataset(tmp_path / name)[:]) > 0
    content = bytearray(part.read_bytes())
    content[10] ^= 1
    part.write_bytes(content)
    with pytest.raises(ZeromeanError, match="hash is not the manifest's"):
        Dataset(tmp_path / name)[0]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("count", "size", "ranks"), [(100, 8, 3), (97, 8, 3), (97, 2, 4), (5, 8, 3), (64, 8, 2)])
def test_ranks_get_every_row_once_in_equally_many_batches(project, count, size, ranks, shuffle):
    project.add("in.csv", series(range(count)))
    rows = Dataset(project.build("in.csv", shard_size=30).out)

    def epochs(**options):
        shares = [rows.batches(size, shuffle, seed=1, rank=rank, ranks=ranks, **options) for rank in range(ranks)]
        return [[batch["x"].tolist() for batch in share] for share in shares]

    assert sorted(row for share in epochs() for batch in share for row in batch) == list(range(count))
    assert len(set(map(len, epochs()))) == 1 and all(0 < len(batch) <= size for share in epochs() for batch in share)
    full_batches = [size] * (count // ranks // size)
    assert [list(map(len, share)) for share in epochs(drop_last=True)] == [full_batches] * ranks


def test_ranks_must_share_a_seed(by_class):
    with pytest.raises(ZeromeanError, match="seed=epoch"):
        Dataset(by_class).batches(8, shuffle=True, rank=0, ranks=2)
    with pytest.raises(ZeromeanError, match="no rank 2 among 2"):
        Dataset(by_class).batches(8, rank=2, ranks=2)


def classes_in_a_batch(batches):
    return np.mean([len(set(batch["kind"])) for batch in batches])


@pytest.mark.parametrize("ranks", [1, 4])
def test_a_sorted_split_that_outgrows_the_buffer_is_well_mixed(by_class, temporary, decodes, monkeypatch, ranks):
    monkeypatch.setattr(epoch, "_BUFFER_BYTES", 4000)
    rows = Dataset(by_class)
    batches = [batch for rank in range(ranks) for batch in rows.batches(50, True, seed=0, rank=rank, ranks=ranks)]
    assert sorted(np.concatenate([batch["x"] for batch in batches])) == list(range(5000))
    # 50 independent draws from 50 classes hit 50 * (1 - (49 / 50) ** 50) of them.
    assert classes_in_a_batch(batches) == pytest.approx(31.8, abs=1) and len(decodes) <= 102


@pytest.mark.parametrize("free_bytes", [0, 40_000, 1 << 30])
def test_a_split_of_many_pools_is_decoded_twice_at_most(by_class, temporary, decodes, monkeypatch, free_bytes):
    def disk_usage(_):
        return SimpleNamespace(free=free_bytes - sum(path.stat().st_size for path in files_in(temporary)))

    monkeypatch.setattr(block_cache.shutil, "disk_usage", disk_usage)
    for name, value in {"_BUFFER_BYTES": 8000, "_POOL_BYTES": 30_000, "_FEWEST_RUNS": 1000}.items():
        monkeypatch.setattr(epoch, name, value)
    rows = Dataset(by_class)
    batches = [batch for rank in range(2) for batch in rows.batches(50, True, seed=0, rank=rank, ranks=2)]
    assert sorted(np.concatenate([batch["x"] for batch in batches])) == list(range(5000))
    assert len(decodes) <= 200 and classes_in_a_batch(batches) > 4
    assert sum(path.stat().st_size for path in files_in(temporary)) <= free_bytes / 3


def read_backwards(rows):
    assert [rows[index]["x"] for index in range(4999, 0, -50)] == list(range(4999, 0, -50))


def test_processes_share_one_decoded_copy_until_the_last_leaves(by_class, temporary, decodes):
    first = Dataset(by_class)
    worker = multiprocessing.get_context("fork").Process(target=read_backwards, args=[first])
    worker.start()
    worker.join()
    second = pickle.loads(pickle.dumps(first))
    read_backwards(second)
    assert worker.exitcode == 0 and len(decodes) <= 1
    del first
    assert len(files_in(temporary)) > 90
    del second
    assert not files_in(temporary)


def test_the_copy_of_a_killed_process_is_removed_and_never_read(by_class, temporary):
    script = "import os, sys, zeromean; rows = zeromean.Dataset(sys.argv[1]); rows[90], rows[0]; os._exit(0)"
    subprocess.run([sys.executable, "-c", script, by_class], check=True)
    [block] = [path for path in files_in(temporary) if path.name == "0"]
    block.write_bytes(block.read_bytes()[:-800] + bytes(800))
    assert Dataset(by_class)[7]["x"] == 7 and not files_in(temporary)


def test_a_folder_that_others_can_write_to_is_not_used(by_class, temporary):
    read_backwards(Dataset(by_class))
    [folder] = temporary.iterdir()
    folder.chmod(0o777)
    read_backwards(rows := Dataset(by_class))
    assert rows and not files_in(temporary)


def test_a_notebook_shows_the_first_rows_as_text(project):
    project.add("in.csv", "<b>x</b>,note\n" + "".join(f"{row},<script>{row}\n" for row in range(9)))
    page = Dataset(project.build("in.csv").out)._repr_html_()
    assert "9 rows" in page and "<th>&lt;b&gt;x&lt;/b&gt;</th>" in page and "<td>&lt;script&gt;4</td>" in page
    assert "<script" not in page and "&gt;5" not in page


@pytest.mark.parametrize("format", ["npz", "parquet"])
@pytest.mark.parametrize(("labels", "stages"), [("01", []), ("ab", ["encode"])])
def test_integers_are_floats_only_for_gaps_in_their_split_or_in_train(project, format, labels, stages):
    first, second = labels
    project.add("train.csv", f"n,y\n1,{first}\n,{second}\n")
    project.add("validation.csv", f"n,y\n3,{second}\n4,\n")
    project.add("test.csv", "n\n5\n")
    paths = {split: f"{split}.csv" for split in ("train", "validation", "test")}
    project.build({"path": paths, "target": "y"}, *stages, format=format, shard_size=1)
    assert_array_equal(Dataset(project.out)[:]["y"], np.int64([0, 1]), strict=True)
    assert_array_equal(Dataset(project.out, "validation")[:1]["y"], np.float64([1]), strict=True)
    assert_array_equal(Dataset(project.out, "test")[:]["n"], np.float64([5]), strict=True)


def test_the_output_of_apply_opens_in_the_layout_of_format_1_too(project):
    project.add("in.csv", series([1, 2]))
    project.build("in.csv", format="parquet").run("apply", "out", "in.csv", "--out", "new")
    new = project.root / "new"
    assert pq.read_table(new / "rows")["x"].to_pylist() == [1, 2]
    (new / "rows/part-00000.parquet").rename(new / "part-00000.parquet")
    (new / "manifest.json").write_text((new / "manifest.json").read_text().replace("rows/part", "part"))
    assert Dataset(new)[:]["x"].tolist() == [1, 2]
