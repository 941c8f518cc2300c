"""The build folder."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
import xxhash
from numpy.testing import assert_array_equal
from project import PIXELS, SMALL, STANDARDIZE, Project, encoded, photo, series

from zeromean import Dataset
from zeromean.formats import npz
from zeromean.record import manifest


@pytest.mark.parametrize("format", ["parquet", "npz"])
def test_the_same_bytes_anywhere_with_any_workers(tmp_path, format):
    first, second = Project(tmp_path / "one"), Project(tmp_path / "another place")
    first.add_photos(40)
    stages = [{"split": {"train": 0.7, "test": 0.3}}, *SMALL, *PIXELS, "shuffle"]
    shutil.copytree(first.declare("in", *stages, format=format, shard_size=9).root, second.root)
    second.declare(second.root / "in", *stages, format=format, shard_size=9, path=str(second.out))
    second.add("in/.DS_Store", "clutter")
    first.run("build", "--workers", 1)
    second.run("build", "--workers", 3)
    assert first.digests() == second.digests()


def test_both_formats_hold_the_same_rows_in_order(project):
    paths = project.add_photos(25)
    images = project.build("in", *SMALL, *PIXELS, shard_size=10).column("image")
    assert [len(np.load(part)["id"]) for part in sorted(project.out.glob("train/*"))] == [10, 10, 5]
    project.build("in", *SMALL, *PIXELS, format="parquet", layout="hwc", shard_size="20kB")
    assert_array_equal(project.column("image").transpose(0, 3, 1, 2), images)
    for frame in (pd.read_parquet(project.out / "train"), pl.read_parquet(project.out / "train/*")):
        assert list(frame["id"]) == [f"{path.parent.name}/{path.name}" for path in paths]
        assert list(frame["label"]) == [0] * 13 + [1] * 12


def test_parquet_of_8_bit_images_is_a_third_of_float32(project):
    for seed in range(12):
        project.add(f"in/{seed}.png", encoded(photo(seed, (96, 96))))
    project.build("in", *PIXELS, format="parquet")
    assert sum(part.stat().st_size for part in project.out.glob("train/*")) <= 0.35 * 12 * 96 * 96 * 3 * 4


@pytest.mark.parametrize(("format", "compression"), [("parquet", "zstd"), ("npz", "deflate")])
def test_compression(project, format, compression):
    project.add("in.csv", series([1, 3] * 5000))
    project.build("in.csv", *STANDARDIZE, format=format, compression=compression)
    assert project.column("x").tolist() == [-1, 1] * 5000
    assert next(project.out.glob("train/*")).stat().st_size < 4000


def test_npz_streams_columns_of_any_name_and_width(project, monkeypatch):
    monkeypatch.setattr(npz, "BATCH_BYTES", 64)
    monkeypatch.setattr(npz, "_SPOOL_BYTES", 100)
    texts = ["a" * (at % 50) for at in range(3000)] + ["the longest cell comes last." * 3]
    project.add(
        "in.csv", "file,allow_pickle,n\n" + "".join(f"{text},{at},{at or ''}\n" for at, text in enumerate(texts))
    )
    project.build("in.csv")
    assert project.column("file").tolist() == texts
    assert project.column("allow_pickle").dtype == np.int64
    assert_array_equal(project.column("n"), [np.nan, *range(1, 3001)])
    with zipfile.ZipFile(project.out / "train/part-00000.npz") as archive:
        assert {info.date_time for info in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_npz_refuses_to_round_an_integer(project):
    project.add("in.csv", "key,x\n9007199254740993,1\n,2\n")
    assert "column 'key' has missing values" in project.declare("in.csv").error()
    assert project.build("in.csv", format="parquet").table()["key"] == [9007199254740993, None]


def test_the_manifest_holds_hashes_counts_and_versions(project):
    paths = project.add_photos(4)
    record = project.build("in", *SMALL, *PIXELS, format="parquet").record("manifest")
    assert record["inputs"]["hashes"]["train:a/000.jpg"] == xxhash.xxh3_128_hexdigest(paths[0].read_bytes())
    assert set(record["outputs"]) == set(project.digests()) - {"manifest.json"}
    for name, file in record["outputs"].items():
        assert file["hash"] == xxhash.xxh3_128_hexdigest((project.out / name).read_bytes())
    assert record["splits"] == {"train": {"rows": 4, "classes": {"a": 2, "b": 2}}}
    assert (record["format"], record["libraries"]["numpy"]) == (2, np.__version__)
    assert pq.read_schema(project.out / "train/part-00000.parquet").field("image").metadata == {
        b"shape": b"[3, 16, 16]"
    }


def test_many_inputs_are_listed_outside_the_manifest(project, monkeypatch):
    monkeypatch.setattr(manifest, "LISTED", 3)
    project.add_photos(8)
    for name in "wxyz":
        project.add(f"in/b/{name}.jpg", b"")
    record = project.build({"path": "in", "on-error": "skip", "max-skipped": 0.5}, *SMALL).record("manifest")
    assert list(record["inputs"]["hashes"]) == ["train:a/", "train:b/"]
    assert len((project.out / "inputs.tsv").read_text().splitlines()) == record["inputs"]["count"] == 12
    assert (record["skipped"]["count"], len(record["skipped"]["first"])) == (4, 3)
    assert (project.out / "skipped.tsv").read_text().splitlines()[-1] == "train\tb/z.jpg\tis empty."


def test_params_list_every_stage_with_its_defaults(project):
    project.add("in.csv", "weight\n160\n180\n200\n")
    stages = project.build("in.csv", *STANDARDIZE).record("params")["stages"]
    assert [stage["stage"] for stage in stages] == ["load", "fit-stats", "normalize", "write"]
    assert (stages[1]["options"]["ddof"], stages[2]["options"]["method"]) == (0, "z-score")
    assert stages[1]["fitted"] == {
        "weight": {"count": 3, "mean": 180, "std": 16.329931618554522, "min": 160, "max": 200}
    }


def test_parquet_of_images_whose_values_never_repeat_is_no_larger_than_they_are(project):
    images = np.random.default_rng(0).random((8, 32, 32, 3), np.float32)
    project.root.mkdir(exist_ok=True)
    np.save(project.root / "in.npy", images)
    project.build("in.npy", format="parquet", layout="hwc")
    assert_array_equal(project.column("image"), images)
    assert (project.out / "train/part-00000.parquet").stat().st_size < 1.05 * images.nbytes


def test_one_long_cell_does_not_swell_an_npz(project):
    texts = ["é" * 10_000 if row == 7 else f"note {row}" for row in range(2000)]
    project.add("in.csv", "x,note\n" + "".join(f"{row},{text}\n" for row, text in enumerate(texts)))
    [part] = project.build("in.csv").out.glob("train/*")
    arrays = np.load(part)
    cells = np.split(arrays["note.values"], arrays["note.offsets"][1:-1])
    assert [cell.tobytes().decode() for cell in cells] == texts and part.stat().st_size < 100_000
    assert Dataset(project.out)[:]["note"].tolist() == texts and Dataset(project.out)[7]["note"] == texts[7]
