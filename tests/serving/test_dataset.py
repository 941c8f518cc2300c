import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from project import PIXELS, SMALL, STANDARDIZE, Project, series

from zeromean import Dataset, ZeromeanError
from zeromean.formats import parquet
from zeromean.serve import dataset

FORMATS = {
    "npz": {"format": "npz"},
    "deflated": {"format": "npz", "compression": "deflate"},
    "parquet": {"format": "parquet"},
    "zstd": {"format": "parquet", "compression": "zstd"},
}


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
    monkeypatch.setattr(dataset, "_WINDOW", 9 << 20)
    rows, images = Dataset(built[0]), built[1]

    def labels(**options):
        batches = list(rows.batches(7, **options))
        assert all(np.array_equal(batch["image"], images[batch["label"]]) for batch in batches)
        return [batch["label"].tolist() for batch in batches]

    assert labels() == [list(range(at, min(at + 7, 60))) for at in range(0, 60, 7)]
    shuffled = labels(shuffle=True, seed=1)
    assert sorted(np.concatenate(shuffled)) == list(range(60)) and list(map(len, shuffled)) == [7] * 8 + [4]
    assert labels(shuffle=True, seed=1, drop_last=True) == shuffled[:-1] != labels(shuffle=True, seed=2)[:-1]


def test_random_access_decodes_a_row_group_about_once(project, monkeypatch):
    project.add("in.csv", "x,note\n" + "".join(f"{at},{'long ' * 40}{at}\n" for at in range(200)))
    rows, read, reads = (
        Dataset(project.build("in.csv", format="parquet", shard_size=20).out),
        parquet.ParquetPart.read,
        [],
    )
    monkeypatch.setattr(parquet.ParquetPart, "read", lambda *arguments: reads.append(1) or read(*arguments))
    for index in np.random.default_rng(0).permutation(200):
        assert rows[index] == {"x": index, "note": f"{'long ' * 40}{index}"}
    assert rows[15:25]["note"].tolist() == [f"{'long ' * 40}{index}" for index in range(15, 25)]
    assert len(reads) < 20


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
    with pytest.raises(ZeromeanError, match=r"no split 'trian'\. Did you mean 'train'"):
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
