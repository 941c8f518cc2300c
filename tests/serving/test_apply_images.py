import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from project import PIXELS, SMALL, encoded, photo

from zeromean import Transform, ZeromeanError

CHAINS = {
    "z-score": [*SMALL, *PIXELS],
    "no value stage": SMALL,
    "bicubic": [{"resize": {"size": [12, 18], "filter": "bicubic"}}, *PIXELS],
    "padded": [{"pad": {"size": 50}}, *PIXELS],
    "per pixel": [*SMALL, {"fit-stats": {"per": "pixel"}}, "normalize"],
    "per sample": [*SMALL, {"normalize": {"per": "sample"}}],
    "clipped": [*SMALL, {"clip": {"quantiles": [0.1, 0.9]}}, "log1p", {"normalize": {"method": "robust"}}],
    "resized last": [*PIXELS, *SMALL],
}


@pytest.mark.parametrize("stages", CHAINS.values(), ids=CHAINS)
def test_every_form_of_a_picture_gives_the_bits_of_the_build(project, stages):
    paths = project.add_photos(4)
    built, transform = project.build("in", *stages).column("image"), Transform.load(project.out)
    for path, expected in zip(paths, built, strict=True):
        data = path.read_bytes()
        for form in (path, str(path), data, bytearray(data), Image.open(path), np.asarray(Image.open(path))):
            image = transform.apply(form)["image"]
            assert_array_equal(image, expected, strict=True)
            assert image.flags.writeable and image.flags.c_contiguous


def test_turned_transparent_and_grey_pictures_are_loaded_as_in_the_build(project):
    exif = Image.Exif()
    exif[0x0112] = 6
    paths = [
        project.add("in/0.jpg", encoded(photo(0), "JPEG", exif=exif)),
        project.add("in/1.png", encoded(np.dstack([photo(1, (30, 40)), photo(2, (30, 40))[..., 0]]))),
        project.add("in/2.png", encoded(photo(3)[..., 0])),
    ]
    built = project.build("in", *SMALL, *PIXELS, layout="hwc", dtype="float16").column("image")
    transform = Transform.load(project.out)
    assert_array_equal([transform(path)["image"] for path in paths], built, strict=True)
    assert_array_equal([transform(Image.open(path))["image"] for path in paths], built)


@pytest.mark.parametrize("late", [False, True])
def test_a_scene_gives_all_its_tiles_and_masks(project, late):
    scene, mask = project.add("in/a.png", encoded(photo(0, (20, 30)))), photo(1, (20, 30))[..., 0] % 3
    project.add("masks/a.png", encoded(mask))
    tile = [{"tile": {"size": 16}}]
    project.build({"path": "in", "masks": "masks"}, *(PIXELS + tile if late else tile + PIXELS))
    tiles = Transform.load(project.out).apply(scene, mask)
    assert_array_equal(tiles["image"], project.column("image"))
    assert_array_equal(tiles["mask"], project.column("mask"))
    assert [f"a.png{place}" for place in tiles["place"]] == project.column("id").tolist()


def test_threads_and_pickles_give_the_same_bits(project):
    paths = project.add_photos(6)
    built, transform = project.build("in", *SMALL, *PIXELS).column("image"), Transform.load(project.out)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal([row["image"] for row in pool.map(transform, paths * 8)], np.tile(built, (8, 1, 1, 1)))
    assert_array_equal(pickle.loads(pickle.dumps(transform))(paths[1])["image"], built[1])
    assert transform.classes == ("a", "b")


@pytest.mark.parametrize(
    ("sample", "said"),
    [
        ("absent.jpg", "absent.jpg: cannot be read"),
        (b"no picture", "the image: "),
        (encoded(photo(0), "JPEG")[:700], "the image: "),
        ({"x": 1}, "the column 'image' is missing"),
        (None, "Give a path"),
        ([[1, 2], [3]], "Give a path"),
        (np.zeros((30, 30, 3)), "holds float64"),
        (np.zeros((3, 30, 30), np.uint8), "Put the channels last"),
    ],
    ids=range(8),
)
def test_what_is_no_such_picture_is_refused(project, sample, said):
    project.add_photos(2)
    with pytest.raises(ZeromeanError, match=said):
        Transform.load(project.build("in", *SMALL, *PIXELS).out).apply(sample)


@pytest.mark.parametrize("layout", ["chw", "hwc"])
@pytest.mark.parametrize("per", ["channel", "pixel"])
def test_invert_gives_the_loaded_levels(project, layout, per):
    pixels = np.array([photo(at, (6, 8)) for at in range(3)])
    for at, each in enumerate(pixels):
        project.add(f"in/{at}.png", encoded(each))
    project.build("in", "to-unit-range", {"fit-stats": {"per": per}}, "normalize", layout=layout, format="parquet")
    transform, built = Transform.load(project.out), project.column("image")
    expected = pixels.transpose(0, 3, 1, 2) if layout == "chw" else pixels
    assert_allclose(transform.invert({"image": built})["image"], expected, atol=1e-3)
    assert_allclose(transform.invert({"image": built[1]})["image"], expected[1], atol=1e-3)
    table = transform.invert(pq.read_table(project.out / "train"))
    assert_allclose(table["image"].to_pylist(), expected.reshape(3, -1), atol=1e-3)
    with pytest.raises(ZeromeanError, match=f"3 channels, laid out {layout}"):
        transform.invert({"image": built[0].T})


def test_scikit_learn_gets_flat_images(project):
    paths = project.add_photos(2)
    built = project.build("in", *SMALL, *PIXELS).column("image")
    step = Transform.load(project.out).to_sklearn()
    assert_array_equal(step.fit_transform(paths), built.reshape(2, len(step.get_feature_names_out())))
    levels = project.build("in", *SMALL).column("image")
    assert_allclose(step.inverse_transform(step.transform(paths)), levels, atol=1e-3)


def test_a_fit_by_pixel_refuses_another_size(project):
    project.add("in/a.png", encoded(photo(0, (6, 8))))
    transform = Transform.load(project.build("in", {"fit-stats": {"per": "pixel"}}, "normalize").out)
    with pytest.raises(ZeromeanError, match="pixel by pixel"):
        transform.apply(photo(0, (1, 8)))


def test_serving_takes_an_open_file_and_refuses_channels_first(project):
    image = photo(0, (8, 9))
    project.add("in/a.png", encoded(image))
    transform = Transform.load(project.build("in", *PIXELS).out)
    assert np.array_equal(transform.apply(io.BytesIO(encoded(image)))["image"], project.column("image")[0])
    with pytest.raises(ZeromeanError, match="Put the channels last"):
        transform.apply(image.transpose(2, 0, 1))
