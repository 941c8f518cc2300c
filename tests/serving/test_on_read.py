"""`write: {scale: on-read}` and `augment`. The reference is a plain build of the same pipeline."""

import io
import pickle

import numpy as np
import pyarrow.parquet as pq
import pytest
import tifffile
from numpy.testing import assert_array_equal
from project import PIXELS, SMALL, STANDARDIZE, encoded, photo

from zeromean import Dataset, Transform, ZeromeanError
from zeromean.formats import parquet

LETTERBOX = [{"resize": {"shorter": 20}}, {"pad": {"size": 44}}]


def both(project, load, *stages, **write):
    """The images of a plain build, with the same build on-read in its place."""
    plain = project.build(load, *stages, **write).column("image")
    project.build(load, *stages, scale="on-read", **write)
    return plain


def add_scenes(project, dtype="uint16"):
    """Four bands, each with nodata of its own."""
    random = np.random.default_rng(0)
    for number in range(4):
        bands = random.integers(1, 3000, (12, 12, 4)).astype(dtype) * (random.random((12, 12, 4)) > 0.2)
        tifffile.imwrite(buffer := io.BytesIO(), bands, photometric="minisblack", planarconfig="contig")
        project.add(f"in/{number}.tif", buffer.getvalue())
    return {"path": "in", "nodata": 0}


def mirrored(row):
    return row | {"image": row["image"][..., ::-1]}


@pytest.mark.parametrize(
    ("stages", "write"),
    [
        ([*SMALL, *PIXELS], {"format": "parquet"}),
        ([*LETTERBOX, *PIXELS], {"format": "parquet", "fill": -7.5}),
        ([*LETTERBOX, *PIXELS], {"format": "parquet", "compression": "zstd", "layout": "hwc", "dtype": "float16"}),
        ([*LETTERBOX, {"normalize": {"per": "sample"}}], {"format": "npz"}),
        ([*SMALL, {"fit-stats": {"per": "pixel"}}, "normalize"], {"format": "npz", "layout": "hwc"}),
    ],
)
def test_every_way_of_reading_gives_the_bits_of_a_plain_build(project, stages, write):
    project.add_photos(12)
    plain = both(project, "in", *stages, shard_size=3, **write)
    rows = Dataset(project.out)
    assert list(rows[0]) == ["id", "image", "label"] and rows[3:3]["image"].shape == plain[:0].shape
    assert rows[:]["image"].tobytes() == plain.tobytes()
    for index in [*range(11, -1, -1), 7, 2]:
        assert_array_equal(rows[index]["image"], plain[index], strict=True)
    ids = rows[:]["id"].tolist()
    for batch in pickle.loads(pickle.dumps(rows)).batches(5, shuffle=True):
        assert_array_equal(batch["image"], plain[[ids.index(name) for name in batch["id"]]], strict=True)


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
@pytest.mark.parametrize("format", ["parquet", "npz"])
def test_nodata_is_fill_with_and_without_augmentation(project, format, dtype):
    plain = both(project, add_scenes(project, dtype), *STANDARDIZE, format=format, fill=9)
    assert (plain == 9).mean() == pytest.approx(0.2, abs=0.05)
    assert_array_equal(Dataset(project.out)[:]["image"], plain, strict=True)
    assert_array_equal(Dataset(project.out, augment=mirrored)[:]["image"], plain[..., ::-1], strict=True)


@pytest.mark.parametrize("fill", [0, -5])
def test_padding_follows_a_crop_and_a_flip(project, fill):
    project.add_photos(8)
    plain = both(project, "in", *LETTERBOX, *PIXELS, format="parquet", fill=fill)
    rows = Dataset(project.out, augment=lambda row: row | {"image": row["image"][:, 30:3:-1, 9:]})
    assert_array_equal(next(rows.batches(8))["image"], plain[:, :, 30:3:-1, 9:], strict=True)
    assert_array_equal(rows[5]["image"], plain[5, :, 30:3:-1, 9:], strict=True)


def test_the_pixels_open_without_zeromean_and_are_read_where_they_lie(project, monkeypatch):
    pictures = [photo(seed, (40, 50)) for seed in range(6)]
    for number, picture in enumerate(pictures):
        project.add(f"in/{number}.png", encoded(picture))
    plain = both(project, "in", *PIXELS, format="parquet", layout="hwc", shard_size=2)
    table = pq.read_table(project.out / "train")
    assert table["image"].to_pylist() == [picture.tobytes() for picture in pictures]
    assert table.field("image").metadata == {b"shape": b"[40, 50, 3]", b"dtype": b"uint8"}

    rows = Dataset(project.out)
    for indices in ([5, 0, 3], [2, 1, 4]):
        assert_array_equal([row["image"] for row in rows.__getitems__(indices)], plain[indices])
    monkeypatch.delattr(parquet.ParquetPart, "read")
    assert_array_equal(rows[:]["image"], plain)


def test_an_augmentation_gets_the_stored_pixels_and_the_mask(project):
    for number in range(3):
        project.add(f"in/{number}.png", encoded(photo(number, (8, 8))))
        project.add(f"masks/{number}.png", encoded(np.tri(8) * number))
    plain = both(project, {"path": "in", "masks": "masks"}, *PIXELS, format="parquet")

    def upside_down(row):
        assert_array_equal(row["image"], photo(int(row["id"][0]), (8, 8)).transpose(2, 0, 1), strict=True)
        return row | {"image": row["image"][:, ::-1], "mask": row["mask"][::-1], "flipped": True}

    [batch] = Dataset(project.out, augment=upside_down).batches(3)
    assert_array_equal(batch["image"], plain[:, :, ::-1])
    assert_array_equal(batch["mask"], np.uint8([np.tri(8)[::-1] * number for number in range(3)]), strict=True)
    assert batch["flipped"].tolist() == [True] * 3


def test_seeds_differ_by_row_epoch_and_rank_and_follow_the_epochs_seed(project):
    project.add_photos(8)
    project.build("in", *SMALL, *PIXELS, scale="on-read")
    rows = Dataset(project.out, augment=lambda row, seed: row | {"seed": seed})

    def seeds(**options):
        return [seed for batch in rows.batches(3, **options) for seed in batch["seed"].tolist()]

    drawn = seeds(seed=1, ranks=2) + seeds(seed=1, rank=1, ranks=2) + seeds(seed=2) + seeds() + seeds()
    assert len({*drawn, rows[0]["seed"], rows[0]["seed"]}) == 34 and seeds(seed=2) == drawn[8:16]


@pytest.mark.parametrize(
    ("augment", "message"),
    [
        (lambda row: row["image"], "returned ndarray"),
        (lambda row: row | {"image": row["image"] / 255}, "from uint8 into float64"),
        (lambda row: row | {"image": row["image"].transpose(1, 2, 0)}, "in the layout chw"),
        (lambda row: row | {"image": row["image"][:, : 4 + row["label"]]}, "to one size"),
    ],
)
def test_a_result_that_would_be_scaled_wrongly_is_refused(project, augment, message):
    project.add_photos(2)
    project.build("in", *SMALL, *PIXELS, scale="on-read")
    with pytest.raises(ZeromeanError, match=message):
        Dataset(project.out, augment=augment)[:]


def test_only_unscaled_pixels_can_be_augmented(project):
    project.add_photos(2)
    with pytest.raises(ZeromeanError, match="scale: on-read"):
        Dataset(project.build("in", *SMALL, *PIXELS).out, augment=mirrored)
    stored = project.build("in", *SMALL).column("image")
    assert_array_equal(Dataset(project.out, augment=mirrored)[:]["image"], stored[..., ::-1])


@pytest.mark.parametrize("command", ["check", "build"])
def test_geometry_after_scaling_is_refused(project, command):
    project.add_photos(2)
    assert "Move it before the value stages" in project.declare("in", "to-unit-range", *SMALL, scale="on-read").error(
        command
    )


def test_the_other_commands_take_such_a_build(project):
    paths = project.add_photos(6)
    plain = both(project, "in", *LETTERBOX, *PIXELS, format="parquet")
    assert_array_equal(Transform.load(project.out).apply(paths[0])["image"], plain[0], strict=True)
    project.run("verify", "out", "--rebuild", "pipeline.yaml")
    project.run("report", "out", "--out", "report.html")
    project.run("apply", "out", "in", "--out", "new")
    assert_array_equal(Dataset(project.root / "new")[:]["image"], plain, strict=True)


def test_new_data_may_have_padding_where_train_had_none(project):
    project.add("in/a.png", encoded(photo(0, (8, 8))))
    project.add("other/b.png", encoded(photo(1, (4, 8))))
    project.build("in", {"pad": {"size": 8}}, *PIXELS, scale="on-read", fill=9).run(
        "apply", "out", "other", "--out", "new"
    )
    assert (Dataset(project.root / "new")[0]["image"] == 9).mean() == 0.5


def test_a_flipped_bit_among_the_pixels_or_in_the_footer_is_noticed(project):
    for number in range(3):
        project.add(f"in/{number}.png", encoded(photo(number, (40, 50))))
    [part] = project.build("in", *PIXELS, format="parquet", scale="on-read").out.glob("train/*")
    content = part.read_bytes()
    start = content.index(photo(0, (40, 50))[..., 0].tobytes())
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    for byte in [*start + np.random.default_rng(0).integers(3 * 6000, size=8), *range(footer, len(content))]:
        part.write_bytes(content[:byte] + bytes([content[byte] ^ 16]) + content[byte + 1 :])
        with pytest.raises(ZeromeanError, match=r"part-00000\.parquet: is damaged"):
            Dataset(project.out)[1]


def test_a_loaders_batch_may_have_rows_of_several_sizes_and_respects_a_subclass(project):
    class Labels(Dataset):
        def __getitem__(self, index):
            return super().__getitem__(index)["label"]

    project.add_photos(2)
    project.build("in", *SMALL, *PIXELS, scale="on-read")
    rows = Dataset(project.out, augment=lambda row: row | {"image": row["image"][:, : 4 + row["label"]]})
    assert [row["image"].shape for row in rows.__getitems__([1, 0])] == [(3, 5, 16), (3, 4, 16)]
    assert Labels(project.out).__getitems__([1, 0]) == [1, 0]
