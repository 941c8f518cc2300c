import numpy as np
import pytest
from pictures import add_all, tiff
from PIL import Image, ImageDraw
from project import SMALL, encoded

from zeromean.stages.dedupe import near_index
from zeromean.stages.dedupe.near_index import NearIndex
from zeromean.stages.dedupe.sketch import SKETCH, sketch_of

NEAR = {"dedupe": {"near": True}}


def scene(seed, size=(320, 240)):
    blotches = np.random.default_rng(seed).integers(256, size=(9, 12, 3), dtype=np.uint8)
    return Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC)


def marked(picture, *corners, fill="black"):
    picture = picture.copy()
    ImageDraw.Draw(picture).rectangle(corners, fill)
    return picture


def kept(project, pictures, *stages):
    add_all(project, {name: encoded(one) if isinstance(one, Image.Image) else one for name, one in pictures.items()})
    return project.build("in", *stages or [NEAR], *SMALL).column("id").tolist()


def test_resized_and_re_encoded_copies_are_dropped(project):
    first = scene(0)
    copies = {
        "b.jpg": encoded(first, "JPEG", quality=50),
        "c.jpg": encoded(first.reduce(2), "JPEG", quality=70),
        "d.webp": encoded(first.resize((224, 224)), "WEBP"),
        "e.png": first.resize((900, 675)),
        "f.png": first,
    }
    assert kept(project, {"a.png": first, **copies, "g.png": scene(1)}) == ["a.png", "g.png"]
    assert len(project.build("in", "dedupe", *SMALL).column("id")) == 6


def test_a_small_change_makes_another_picture(project):
    first = scene(0)
    red, green, blue = first.split()
    pictures = {
        "a.png": first,
        "b.png": marked(first, 100, 100, 112, 112, fill="white"),
        "c.png": first.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        "d.png": first.convert("L"),
        "e.png": Image.merge("RGB", (blue, green, red)),
    }
    assert kept(project, pictures) == list(pictures)


def test_plain_pictures_are_copies_only_byte_for_byte(project):
    white, slope = Image.new("L", (320, 240), 255), Image.linear_gradient("L")
    pictures = {
        "a.png": white,
        "b.png": Image.new("L", (320, 240), 254),
        "c.png": marked(white, 50, 50, 52, 50),
        "d.png": marked(white, 50, 50, 50, 52),
        "e.png": slope,
        "f.png": marked(slope, 9, 200, 10, 200),
    }
    assert kept(project, pictures | {"g.png": white}) == list(pictures)


def test_scenes_of_many_bands_with_gaps_are_compared_too(project):
    bands = np.dstack([scene(0), scene(1)]).astype(np.float32) * 40 - 900
    bands[:20, :20] = np.nan
    halved = bands.reshape(120, 2, 160, 2, 6).mean((1, 3))
    assert kept(project, {"a.tif": tiff(bands), "b.tif": tiff(halved), "c.tif": tiff(bands[::-1])}) == [
        "a.tif",
        "c.tif",
    ]


def test_every_picture_of_a_row_and_the_cells_under_by_must_agree(project):
    rows = {"a": (0, 1, "x"), "b": (0, 1, "x"), "c": (0, 2, "x"), "d": (0, 1, "y")}
    for number, (name, (before, after, _)) in enumerate(rows.items()):
        size = 320 - 8 * number, 240 - 6 * number
        add_all(project, {f"{name}1.png": encoded(scene(before, size)), f"{name}2.png": encoded(scene(after, size))})
    project.add("t.csv", "name,site\n" + "".join(f"{name},{site}\n" for name, (*_, site) in rows.items()))
    load = {"path": "t.csv", "id": "name", "files": {"before": "in/{name}1.png", "after": "in/{name}2.png"}}
    assert project.build(load, NEAR, *SMALL).column("name").tolist() == ["a", "c"]
    by_site = {"dedupe": {"near": True, "by": ["before", "site"]}}
    assert project.build(load, by_site, *SMALL).column("name").tolist() == ["a", "d"]
    assert "`near` compares pictures" in project.declare(load, {"dedupe": {"near": True, "by": "site"}}).error()


def test_the_manifest_and_the_report_name_what_was_dropped_and_the_labels_that_disagree(project):
    pictures = {
        "test/cat/a.png": scene(0),
        "train/cat/b.png": scene(1),
        "train/cat/c.png": scene(1).reduce(2),
        "train/dog/<d>.png": scene(0).reduce(2),
        "train/dog/e.png": scene(1),
        "train/dog/f.png": scene(2, (8, 8)),
        "train/dog/g.png": scene(3),
    }
    assert kept(project, pictures, {"filter": {"keep": "width(image) > 8"}}, NEAR) == [
        "train/cat/b.png",
        "train/dog/g.png",
    ]
    train = project.record("manifest")["splits"]["train"]
    assert [(row["stage"], row["id"], row.get("original-id")) for row in train["dropped-rows"]] == [
        ("filter", "train/dog/f.png", None),
        ("dedupe", "train/cat/c.png", "train/cat/b.png"),
        ("dedupe", "train/dog/<d>.png", "test/cat/a.png"),
        ("dedupe", "train/dog/e.png", "train/cat/b.png"),
    ]
    conflicts = [(row["id"], row["label"], row["original-label"]) for row in train["conflicts"]["first"]]
    assert conflicts == [("train/dog/<d>.png", "dog", "cat"), ("train/dog/e.png", "dog", "cat")]
    assert "2 of the copies had another label" in project.summary
    project.run("report", "out")
    page = (project.root / "report.html").read_text(encoding="utf-8")
    assert "Copies with another label: 2" in page and "train/dog/f.png" in page
    assert page.count("train/dog/&lt;d&gt;.png") == 2 and "<d>" not in page


@pytest.mark.parametrize("in_memory", [1, 1 << 30])
def test_the_index_finds_noisy_copies_and_compares_few_pairs(monkeypatch, in_memory):
    random, compared = np.random.default_rng(0), []
    sketches = np.zeros((3000, 1), SKETCH)
    sketches["shorter"], sketches["grey"] = 500, random.integers(2, 254, (3000, 1, 24, 24))
    copies = sketches[:500].copy()
    copies["grey"] = copies["grey"] + random.integers(-2, 3, copies["grey"].shape)
    are_copies = near_index.are_copies
    monkeypatch.setattr(near_index, "_IN_MEMORY", in_memory)
    monkeypatch.setattr(
        near_index, "are_copies", lambda known, new: compared.append(len(known)) or are_copies(known, new)
    )
    with NearIndex() as index:
        assert (index.originals(np.arange(3000), np.zeros(3000, np.uint64), sketches) == -1).all()
        assert index.originals(3000 + np.arange(500), np.zeros(500, np.uint64), copies).tolist() == list(range(500))
    assert sum(compared) < 600


def test_a_sketch_has_the_means_of_its_cells():
    pixels = np.zeros((240, 480, 1), np.uint8)
    pixels[:, 240:] = 200
    [sketch] = sketch_of(pixels, None).view(SKETCH)
    assert sketch["grey"][5, [0, 10, 13, 23]].tolist() == [0, 0, 200, 200]
    assert sketch["shorter"] == 240 and not sketch["colour"].any()


@pytest.mark.parametrize(
    ("keep", "expected"),
    [
        ("width(image) > 10", ["blank.png", "wide.png"]),
        ("height(image) > 10", ["blank.png", "tall.png"]),
        ("std(image) > 0", ["tall.png", "wide.png"]),
        ("mean(image) == 7", ["blank.png"]),
    ],
)
def test_filter_measures_a_picture_where_it_stands(project, keep, expected):
    pictures = {
        "blank.png": Image.new("L", (30, 30), 7),
        "tall.png": scene(0, (10, 30)),
        "wide.png": scene(0, (30, 10)),
    }
    assert kept(project, pictures, {"filter": {"keep": keep}}) == expected


def test_filter_drops_the_tiles_that_are_mostly_nodata_or_padding(project):
    pixels = np.ones((8, 18), np.uint16)
    pixels[:, 4:8] = pixels[:5, 8:16] = 0
    project.add("in/a.tif", tiff(pixels, nodata=0))
    project.build("in", {"tile": {"size": 8}}, {"filter": {"keep": "valid(image) >= 0.5"}})
    assert project.column("id").tolist() == ["a.tif#y00000-x00000"]
    dropped = project.record("manifest")["splits"]["train"]["dropped-rows"]
    assert [row["id"] for row in dropped] == ["a.tif#y00000-x00008", "a.tif#y00000-x00016"]
