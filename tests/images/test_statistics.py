"""Fits and splits on images, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pictures import add_all, classes, dot, images, npy, tiff
from project import PIXELS, STANDARDIZE, encoded


def scenes(project, dtype="u2", shape=(3, 10, 12, 5)):
    """The values as floats, with NaN for nodata."""
    pixels = (
        np.random.default_rng(0).gamma(2, 20 if dtype == "u1" else 900, shape).clip(1, 255 if dtype == "u1" else None)
    )
    pixels = pixels.astype(dtype)
    pixels[0, :4, :7] = pixels[1, 5:, :, 2] = 0
    add_all(project, {f"{at}.tif": tiff(scene, nodata=0) for at, scene in enumerate(pixels)})
    return np.where(pixels == 0, np.nan, pixels.astype(float))


def test_pixels_are_pooled_and_padding_is_left_out(project):
    add_all(project, {"a.png": dot(255), "b.png": encoded([[0, 0, 0]])}).build("in", {"pad": {"size": 3}}, *PIXELS)
    assert (project.fitted("image")["count"], project.fitted("image")["mean"]) == ([4], [0.25])
    assert_allclose(images(project)[0].ravel(), [0] * 4 + [3**0.5] + [0] * 4, rtol=1e-6)


@pytest.mark.parametrize(("tag", "load"), [(-9999, {}), (None, {"nodata": -9999})])
@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_nodata_is_left_out(project, tag, load, dtype):
    project.add("in/a.tif", tiff(np.array([[-9999, 1, 3]], dtype), tag))
    project.build({"path": "in", **load}, "fit-stats", "normalize", fill=-5)
    assert (project.fitted("image")["count"], images(project).ravel().tolist()) == ([2], [-5, -1, 1])


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize(("per", "axes"), [("channel", (0, 1, 2)), ("pixel", 0), ("all", None)])
def test_fit_stats_pools_as_asked(project, per, axes, dtype):
    values = scenes(project, dtype)
    project.build("in", {"fit-stats": {"per": per}}, "normalize")
    std = np.nanstd(values, axes)
    expected = (values - np.nanmean(values, axes)) / np.where(std == 0, 1, std)
    assert_allclose(images(project), np.nan_to_num(expected), atol=1e-5)


@pytest.mark.parametrize(("dtype", "side"), [("u1", 200), ("u2", 200), ("i2", 200), ("f4", 12)])
def test_clip_at_exact_percentiles_then_standardize(project, dtype, side):
    values = scenes(project, dtype, (3, side, side, 5))
    project.build("in", {"tile": {"size": side + 1}}, {"clip": {"quantiles": [0.02, 0.98]}}, "fit-stats", "normalize")
    clipped = values.clip(*np.nanquantile(values, [0.02, 0.98], (0, 1, 2)))
    assert_allclose(project.fitted("image")["max"], np.nanmax(clipped, (0, 1, 2)), rtol=1e-12)
    expected = (clipped - np.nanmean(clipped, (0, 1, 2))) / np.nanstd(clipped, (0, 1, 2))
    assert_allclose(images(project)[:, :side, :side], np.nan_to_num(expected), atol=1e-5)


def test_robust(project):
    values = scenes(project)
    low, median, high = np.nanquantile(values, [0.25, 0.5, 0.75], (0, 1, 2))
    project.build("in", {"normalize": {"method": "robust"}})
    assert_allclose(images(project), np.nan_to_num((values - median) / (high - low)), atol=1e-5)


def test_shuffle_keeps_each_rows_parts_together(project):
    levels = np.arange(60, dtype=np.uint8)
    add_all(project, {"x.npy": npy(levels.reshape(-1, 1, 1)), "y.npy": npy(levels)}).build(
        "in", {"shuffle": {"seed": 1}}
    )
    order = project.column("label")
    assert sorted(order) == levels.tolist() != order.tolist()
    assert_array_equal(images(project).ravel(), order)
    assert [int(name[-2:]) for name in project.column("id")] == order.tolist()


@pytest.mark.parametrize("tile_first", [False, True])
@pytest.mark.parametrize(("options", "key"), [({}, slice(0, 9)), ({"group": r"^p\d+"}, slice(0, 3))])
def test_groups_and_scenes_stay_together_and_only_train_is_fitted(project, options, key, tile_first):
    add_all(project, {f"p{at // 2:02}-{at % 2}.png": encoded(np.full((2, 2), at)) for at in range(24)})
    stages = [{"split": {"train": 0.5, "test": 0.5, **options}}, {"tile": {"size": 1}}]
    found = classes(project.build("in", *stages[:: -1 if tile_first else 1], "fit-stats"))
    train, test = ({name[key] for name in found[split]} for split in ("train", "test"))
    assert train and test and not train & test
    assert_allclose(project.fitted("image")["mean"], images(project).mean())


def test_stratify_gives_exact_shares_of_each_class(project):
    add_all(project, {f"{'aab'[at % 3]}/{at}.png": dot(at) for at in range(24)})
    project.build("in", {"split": {"train": 0.75, "test": 0.25, "stratify": True}})
    assert project.record("manifest")["splits"]["test"]["classes"] == {"a": 4, "b": 2}


def test_two_hundred_bands_of_16_bits(project):
    scenes = np.random.default_rng(0).integers(9000, size=(3, 4, 4, 200), dtype=np.uint16)
    project.add("in.npy", npy(scenes))
    project.build({"path": "in.npy", "layout": "hwc"}, *STANDARDIZE, layout="hwc")
    assert_allclose(project.column("image"), (scenes - scenes.mean((0, 1, 2))) / scenes.std((0, 1, 2)), atol=1e-6)
