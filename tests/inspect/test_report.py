import io
import shutil
import tracemalloc

import numpy as np
import pytest
from annotations import blank, coco
from numpy.testing import assert_allclose
from pictures import add_all
from PIL import Image, ImageColor
from project import PIXELS, SMALL, STANDARDIZE, encoded, photo, series

from zeromean.inspect.report.charts import bin_edges
from zeromean.inspect.report.measurements import Measurements
from zeromean.inspect.report.samples import samples

DOUBLE = """
from zeromean import ValueStage

class Double(ValueStage, frozen=True):
    def apply(self, values):
        return values * 2

    def invert(self, values):
        return values / 2
"""


def report(project, *options):
    project.run("report", "out", "--out", "pages/report.html", *options)
    return (project.root / "pages/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("format", "layout"), [("npz", "chw"), ("parquet", "hwc")])
def test_image_figures_are_those_of_the_files(project, format, layout):
    pixels = np.array([photo(at, (6, 5)) for at in range(4)])
    for at, image in enumerate(pixels):
        project.add(f"in/{at}.png", encoded(image))
    project.build("in", "to-unit-range", {"normalize": {"preset": "half"}}, format=format, layout=layout)
    train, green = Measurements(str(project.out), None).train, pixels[..., 1].ravel()
    written = green / 127.5 - 1
    assert_allclose(train.figures["green"], [120, 0, written.mean(), written.std(), written.min(), written.max()], 1e-6)
    assert_allclose(train.before["green"], green, atol=1e-4)
    assert_allclose(train.examples[3].before["image"], pixels[3], atol=1e-4)


def test_stacked_columns_are_measured_and_undone_by_name(project):
    project.add("in.csv", "x,c,y\n160,a,no\n,b,yes\n200,a,yes\n")
    project.build({"path": "in.csv", "target": "y"}, *STANDARDIZE, "encode", "stack", format="parquet")
    train = Measurements(str(project.out), None).train
    assert train.figures["x"] == (2, 1, 0, 1, -1, 1)
    assert train.before["x"].tolist() == [160, 200]
    assert train.classes == {"no": 1, "yes": 2}
    assert "c=a" in report(project)


def test_the_page_needs_only_the_build_and_lists_its_findings(project):
    same = encoded(photo(1), "JPEG")
    for name in ("train/<b>/1.jpg", "test/<b>/copy.jpg"):
        project.add(f"in/{name}", same)
    project.add("in/train/<b>/<i>.jpg", b"")
    project.build({"path": "in", "on-error": "skip", "max-skipped": 0.5}, *SMALL, *PIXELS)
    shutil.rmtree(project.root / "in")
    page = report(project)
    assert "Duplicates in different splits: 1" in page and "copy.jpg" in page
    assert "Skipped files or rows: 1" in page and "&lt;b&gt;/&lt;i&gt;.jpg" in page
    assert "<b>/" not in page and "http" not in page.replace("http-equiv", "")
    assert page == report(project)


def test_constant_and_empty_columns_are_named(project):
    project.add("in.csv", "x,same,never,big\n1,7,,1e300\n2,7,,-1e300\n")
    columns = {"columns": ["x", "same", "never"]}
    page = report(project.build("in.csv", {"fit-stats": columns}, {"normalize": columns}))
    assert "Constant columns in train: 1" in page and "<code>same</code>" in page
    assert "Missing in all of train: 1" in page and "<code>never</code>" in page


def test_a_table_of_text_has_a_page(project):
    project.add("in.csv", "city,land\nOslo,Norway\n")
    assert "There are no numbers to draw" in (page := report(project.build("in.csv"))) and "Oslo" in page


def test_a_stage_that_cannot_be_undone_is_said(project):
    project.add("in.csv", "x,z\n3,4\n1,0\n")
    page = report(project.build("in.csv", {"normalize": {"method": "unit-length"}}))
    assert "shown as written only" in page and "cannot be undone" in page


def test_a_plug_in_runs_only_from_a_named_folder(project):
    project.add("in.csv", series([1, 2, 4]))
    project.add("stages/double.py", DOUBLE)
    project.build("in.csv", "./stages/double.py")
    assert "shown as written only" in report(project)
    assert Measurements(str(project.out), str(project.root / "stages")).train.before["x"].tolist() == [1, 2, 4]


def test_the_columns_that_drift_most_are_drawn(project):
    values = np.random.default_rng(0).normal(size=(20, 30))
    for name, shift in (("train", 0), ("test", 5 * np.eye(30)[27])):
        header = ",".join(f"c{at}" for at in range(30))
        np.savetxt(project.add(f"in/{name}.csv", ""), values + shift, "%.3f", ",", header=header, comments="")
    charted = Measurements(str(project.build("in", *STANDARDIZE).out), None).charted
    assert len(charted) < 30 and "c27" in charted


def test_evenly_spread_levels_draw_a_flat_histogram():
    values = np.arange(256.0).repeat(10) / 255
    heights = np.histogram(values, bin_edges(values), density=True)[0]
    assert_allclose(heights, heights[0])


def test_tensorboard_reads_the_events(project):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    pixels = photo(0, (6, 5))
    project.add("in/a.png", encoded(pixels))
    report(project.build("in", *PIXELS), "--tensorboard", "events")
    events = EventAccumulator(str(project.root / "events/train")).Reload()
    before, after = (events.Histograms(f"red/{when}")[0].histogram_value for when in ("before", "after"))
    assert sum(before.bucket) == 30 and before.sum == pytest.approx(pixels[..., 0].sum())
    assert (after.sum, after.sum_squares) == pytest.approx((0, 30), abs=1e-4)
    assert (
        np.asarray(Image.open(io.BytesIO(events.Images("samples-before/00")[0].encoded_image_string))) == pixels
    ).all()


def test_a_folder_that_is_no_build_is_an_error(project):
    project.add("out/notes.txt", "")
    assert "params.json" in project.error("report", "out")


def test_only_a_page_is_overwritten(project):
    data = project.add("in.csv", series([1, 2]))
    assert "not a report that zeromean wrote" in project.build("in.csv").error("report", "out", "--out", "in.csv")
    page = project.add("report.html", "<title>mine</title>")
    assert "not a report that zeromean wrote" in project.error("report", "out")
    assert (data.read_text(), page.read_text()) == (series([1, 2]), "<title>mine</title>")
    for _ in range(2):
        project.run("report", "out", "--out", "other.html")


def test_boxes_are_drawn_in_the_colours_of_the_legend_and_counted(project):
    boxes = [("dog", 20, 20, 120, 60), ("car", 140, 10, 180, 90)]
    add_all(project, blank(["a.png"])).add("coco.json", coco({"a.png": boxes}).replace("dog", "<dog>"))
    project.build({"path": "in", "boxes": "coco.json"}, {"resize": {"longer": 100}}, {"pad": {"size": 100}})
    measured = Measurements(str(project.out), None)
    [sample] = samples(measured, measured.train)
    pixels = np.asarray(sample.panels["after"])
    for name, expected in {"<dog>": (30, 105, 180, 165), "car": (210, 90, 270, 210)}.items():
        rows, columns = np.nonzero((pixels == ImageColor.getrgb(sample.legend[name])).all(2))
        assert (columns.min(), rows.min(), columns.max(), rows.max()) == expected
    page = report(project)
    assert "<b>2</b>boxes of 2 classes" in page and "Boxes of each class" in page and "<dog>" not in page


def test_a_pair_has_a_panel_for_each_image_and_each_class_of_a_mask_its_colour(project):
    mask = np.arange(8).repeat(8).reshape(8, 8) * 6
    add_all(
        project, {"a/1.png": encoded(photo(0, (8, 8))), "b/1.png": encoded(photo(1, (8, 8))), "m/1.png": encoded(mask)}
    )
    project.build({"path": "in/a/{name}.png", "files": {"later": "in/b/{name}.png"}, "masks": "in/m"}, *PIXELS)
    measured = Measurements(str(project.out), None)
    [sample] = samples(measured, measured.train)
    assert list(sample.panels) == ["before", "after", "mask", "later (before)", "later (after)"]
    assert_allclose(sample.panels["later (before)"], photo(1, (8, 8)))
    drawn = {str(6 * row): "#" + bytes(sample.panels["mask"].getpixel((0, row))).hex() for row in range(8)}
    assert drawn == sample.legend and len(set(drawn.values())) == 8


@pytest.mark.parametrize("write", [{"format": "parquet"}, {"layout": "hwc"}], ids=str)
def test_a_large_picture_is_measured_without_a_copy(project, monkeypatch, write):
    pixels = photo(0, (1500, 2000))
    project.add("in/a.bmp", encoded(pixels, "BMP"))
    project.build("in", "to-unit-range", **write)
    monkeypatch.setattr("zeromean.formats.huge_tensors.HUGE", 1)
    monkeypatch.setattr("zeromean.inspect.report.measurements._BATCH_VALUES", 1 << 16)
    monkeypatch.setattr("zeromean.inspect.report.tally._SLAB_VALUES", 1 << 16)
    monkeypatch.setattr("zeromean.inspect.report.measurements._LARGEST_SAMPLE", 64)
    tracemalloc.start()
    figures = Measurements(str(project.out), None).train.figures
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert figures["blue"].mean == pytest.approx(pixels[..., 2].mean() / 255)
    assert peak < 1.9 * 4 * pixels.size
