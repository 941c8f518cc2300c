"""`fit-stats` with `by`, against pandas."""

import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from project import encoded, photo, read_column

from zeromean import Transform, ZeromeanError
from zeromean.run import build, fit, shared_parameters

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"store": RNG.choice([f"s{number}" for number in range(12)] + [None], 900)})
ROWS["x"] = (1e9 + RNG.normal(size=900) * ROWS.store.str.len().fillna(9)).round(3).mask(RNG.random(900) < 0.1)
ROWS["z"] = RNG.lognormal(size=900).round(3)
ROWS["sales"] = RNG.integers(1000, size=900)
ROWS.loc[ROWS.store == "s3", "x"] = np.nan
TRAIN, TEST = ROWS[:700][ROWS.store[:700] != "s5"], ROWS[700:]
NAMES = ["x", "z", "sales"]


@pytest.fixture
def built(project, small_blocks, monkeypatch):
    small_blocks(1024)
    monkeypatch.setattr(fit, "_MB", 512)

    def built(*stages, train=TRAIN, test=TEST):
        project.add("in/train.csv", train.to_csv(index=False))
        project.add("in/test.csv", test.to_csv(index=False))
        return project.build({"path": "in", "target": "sales"}, *stages, dtype="float64")

    return built


def of_groups(name, figure, **options):
    overall = getattr(TRAIN[name], figure)(**options)
    return TEST.store.map(getattr(TRAIN.groupby("store")[name], figure)(**options)).fillna(overall)


@pytest.mark.parametrize("ddof", [0, 1])
def test_each_group_has_its_own_fit_and_an_unseen_one_the_overall(built, ddof):
    project = built({"fit-stats": {"by": "store", "ddof": ddof, "columns": NAMES}}, {"normalize": {"columns": NAMES}})
    for name in NAMES:
        expected = (TEST[name] - of_groups(name, "mean")) / of_groups(name, "std", ddof=ddof)
        assert_allclose(project.column(name, "test"), expected, atol=1e-6)
        assert project.fitted(name)["std"] == pytest.approx(TRAIN[name].std(ddof=ddof))


def test_one_normalize_takes_grouped_and_plain_fits(built):
    fits = [{"fit-stats": {"by": "store", "columns": "z"}}, {"fit-stats": {"columns": "x"}}]
    project = built(*fits, {"normalize": {"method": "min-max"}})
    low, high = of_groups("z", "min"), of_groups("z", "max")
    assert_allclose(project.column("z", "test"), (TEST.z - low) / (high - low))
    assert (np.nanmin(project.column("x")), (project.column("x") == 1).sum()) == (0, 1)


@pytest.mark.parametrize("numbered", [False, True])
def test_every_door_agrees_and_invert_takes_the_key(built, numbered):
    train, test = (rows.assign(store=rows.store.str[1:].astype(float)) if numbered else rows for rows in (TRAIN, TEST))
    stages = [{"fit-stats": {"by": "store", "columns": NAMES}}, {"normalize": {"columns": NAMES}}]
    project = built(*stages, train=train, test=test.drop(columns="sales"))
    assert "unseen" in project.run("apply", "out", "in/test.csv", "--out", "new")
    assert "within each 'store'" in project.run("check")
    project.run("report", "out", "--out", "report.html")
    assert "as written only" not in (project.root / "report.html").read_text()
    project.run("export", "out", "--to", "onnx", "--out", "transform.onnx")
    feeds = {"store": test.store.to_numpy(float) if numbered else test.store.fillna("").to_numpy(object)}
    feeds |= {name: test[name].to_numpy() for name in ("x", "z")}
    exported = onnxruntime.InferenceSession(project.root / "transform.onnx").run(["z_out"], feeds)[0]
    transform = Transform.load(project.out)
    table, singles = transform.apply_table(test), [transform.apply(row)["z"] for row in test.to_dict("records")]
    for served in (exported, table.z, singles, read_column(project.root / "new", "z")):
        assert_array_equal(served, project.column("z", "test"))

    assert_allclose(transform.invert(table).sales, test.sales, atol=1e-9)
    forecasts = np.column_stack([table.sales, table.sales])
    assert_allclose(transform.invert({"store": test.store, "sales": forecasts})["sales"][:, 1], test.sales, atol=1e-9)
    with pytest.raises(ZeromeanError, match="needs the column 'store'"):
        transform.invert({"sales": [0.0]})


def test_pictures_by_their_camera(project):
    pictures = [photo(number, (6, 5)) // (1 + number % 2) for number in range(6)]
    for number, pixels in enumerate(pictures):
        project.add(f"in/{'ab'[number % 2]}/{number}.png", encoded(pixels))
    stages = ["to-unit-range", {"fit-stats": {"by": "camera"}}, "normalize"]
    project.build("in/{camera}/{number}.png", *stages, layout="hwc")
    for camera, written in enumerate(np.split(project.column("image"), 2)):
        own = np.array(pictures[camera::2], float)
        assert_allclose(written, (own - own.mean((0, 1, 2))) / own.std((0, 1, 2)), atol=1e-5)
    served = Transform.load(project.out).apply({"image": pictures[1], "camera": "b"})
    assert_array_equal(served["image"], project.column("image")[3])
    assert "does not support" in project.declare("in/{camera}/{number}.png", *stages, scale="on-read").error("check")


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([{"fit-stats": {"by": "stor"}}], "Did you mean 'store'?"),
        ([{"fit-stats": {"by": "sales"}}], "is the target"),
        ([{"fit-stats": {"by": "store"}}, {"normalize": {"method": "robust"}}], "would not use the fit"),
        ([{"fit-stats": {"by": "store"}}, {"encode": {"columns": "store"}}, "normalize"], "as fit-stats saw it"),
    ],
)
def test_mistakes(project, stages, message):
    project.add("in.csv", TEST.to_csv(index=False))
    assert message in project.declare({"path": "in.csv", "target": "sales"}, *stages).error("check")


def test_large_parameters_reach_worker_processes_through_a_file(built, monkeypatch):
    stages = [{"fit-stats": {"by": "store"}}, "normalize", {"encode": {"columns": "store", "as": "target"}}, "impute"]
    on_threads = built(*stages).digests()
    monkeypatch.setattr(shared_parameters, "_LARGE", 64)
    monkeypatch.setattr(build, "_repays_processes", lambda *_: True)
    project = built(*stages)
    shutil.rmtree(project.out)
    project.run("build", "--workers", 2)
    assert project.digests() == on_threads
