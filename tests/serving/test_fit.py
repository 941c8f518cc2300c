"""`zeromean.fit`, a frame as input to a build, and what a notebook shows."""

import multiprocessing.process
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from project import STANDARDIZE, encoded, photo

import zeromean
from zeromean import Transform, ZeromeanError
from zeromean.system import in_memory
from zeromean.system.local import Local

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "size": np.where(RANDOM.random(300) < 0.1, np.nan, RANDOM.lognormal(4, 0.5, 300).round(1)),
        "rooms": RANDOM.integers(1, 7, 300),
        "city": RANDOM.choice(["Oslo", "Rome", "Bern"], 300),
        "sold": [f"2024-{month:02}-{day:02}" for month, day in RANDOM.integers(1, (13, 29), (300, 2))],
        "price": RANDOM.normal(300, 50, 300).round(),
    }
)
STAGES = [
    {"filter": {"keep": "rooms < 6"}},
    {"derive": {"per_room": "size / rooms"}},
    {"dates": {"columns": "sold", "parts": ["month"]}},
    {"split": {"train": 0.8, "test": 0.2}},
    {"impute": {"with": "median"}},
    {"encode": {"as": "target", "columns": "city"}},
    *STANDARDIZE,
]


def build(project, table, *stages, **load):
    return zeromean.build(
        {"cache": False, "stages": [{"load": {"path": table, **load}}, *stages, {"write": {"path": project.out}}]}
    )


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.table, pa.record_batch])
def test_a_fit_is_that_of_a_build_of_the_same_rows(project, form):
    built = build(project, project.add("in.csv", TABLE.to_csv(index=False)), *STAGES, target="price")
    transform = zeromean.fit(STAGES, form(TABLE), target="price")
    assert transform.fitted == built.fitted and transform.params.train_rows == built.rows["train"]
    transform.save(project.root / "fit")
    expected = Transform.load(built.path).apply_table(TABLE)
    for twin in (transform, pickle.loads(pickle.dumps(transform)), Transform.load(project.root / "fit")):
        pd.testing.assert_frame_equal(twin.apply_table(TABLE), expected)
    project.run("apply", "fit", "in.csv", "--out", "applied")


def test_a_fit_uses_no_file_or_process_and_keeps_no_rows(monkeypatch):
    monkeypatch.delattr(Local, "create")
    monkeypatch.delattr(multiprocessing.process.BaseProcess, "start")
    monkeypatch.delattr("os.makedirs")
    monkeypatch.setattr("zeromean.readers.tables.held._PIECE_BYTES", 1)
    values = RANDOM.normal(5, 2, (20_000, 2))
    transform = zeromean.fit(STANDARDIZE, values, dtype="float64")
    assert_allclose(transform.apply_table(values), (values - values.mean(0)) / values.std(0), atol=1e-12)
    assert len(pickle.dumps(transform)) < 10_000 and not in_memory.STORE.walk(in_memory.SCHEME[:-1])


def test_a_fit_makes_no_copy_of_the_table(monkeypatch):
    monkeypatch.setattr("zeromean.system.limits.cores", lambda: 1)  # each thread has a batch of its own
    table = pd.DataFrame({f"x{number}": RANDOM.normal(size=1_000_000) for number in range(8)})
    tracemalloc.start()
    zeromean.fit(STANDARDIZE, table)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < table.memory_usage().sum()


def test_frames_are_input_to_a_build(project):
    splits = {"train": TABLE[:200], "test": pl.from_pandas(TABLE[200:].drop(columns="price"))}
    built = build(project, splits, *STANDARDIZE, target="price")
    rooms = TABLE.rooms.to_numpy()
    assert_allclose(project.column("rooms", "test"), (rooms[200:] - rooms[:200].mean()) / rooms[:200].std(), atol=1e-6)
    assert built.rows == {"train": 200, "test": 100} and build(project, splits, *STANDARDIZE, target="price").up_to_date
    splits["train"] = TABLE[:200].assign(rooms=rooms[:200] + 1)
    assert not build(project, splits, *STANDARDIZE, target="price").up_to_date


def test_a_frame_names_files_and_joins_a_table(project):
    pixels = np.array([photo(seed, (6, 6)) for seed in range(4)])
    for number, image in enumerate(pixels):
        project.add(f"in/{number}.png", encoded(image))
    partners = project.add("more.csv", "name,age\n0,10\n1,20\n2,30\n3,40\n")
    load = {"files": {"photo": f"{project.root}/in/{{name}}.png"}, "join": {"path": partners, "key": "name"}}
    table = pd.DataFrame({"name": range(4)})
    for fitted in (zeromean.fit(STANDARDIZE, table, **load).fitted, build(project, table, *STANDARDIZE, **load).fitted):
        assert_allclose(fitted["fit-stats"]["photo"]["mean"], pixels.mean((0, 1, 2)))
        assert fitted["fit-stats"]["age"]["mean"] == 25


def test_the_types_of_pandas():
    table = pd.DataFrame(
        {
            "zip": pd.Categorical([150, 20, 150]),
            "count": pd.array([1, None, 3], "Int64"),
            "typed": ["1", "?", 5.0],
            7: np.array([0, 2, 4], ">f4"),
        },
        index=list("abc"),
    )
    result = zeromean.fit(["impute", "encode"], table).apply_table(table)
    expected = {"zip=20": [0, 1, 0], "zip=150": [1, 0, 1], "count": [1, 2, 3], "typed": [1, 3, 5], "7": [0, 2, 4]}
    assert result.to_dict("list") == expected and list(result.index) == list("abc")


def test_a_result_and_its_frame_can_be_changed_apart():
    table = pd.DataFrame({"x": [0.0, 4.0], 7: [1.5, 2.5], "note": ["a", "b"]}, index=[3, 3])
    result = zeromean.fit([{"to-unit-range": {"columns": "x"}}], table).apply_table(table)
    table.iloc[0, 1], result.iloc[1, 1] = -1.0, -2.0
    assert result.to_dict("list") == {"x": [0, 1], "7": [1.5, -2], "note": ["a", "b"]}
    assert table[7].tolist() == [-1, 2.5] and list(result.index) == [3, 3]


@pytest.mark.parametrize(
    ("stages", "table", "load", "said"),
    [
        ("impute", TABLE, {}, "Give a list"),
        (["impute"], "in.csv", {}, "use `zeromean.build`"),
        (["impute"], np.zeros((2, 3, 4)), {}, "not a table of rows and columns"),
        (["impute"], TABLE[:0], {}, "no rows"),
        (["impute"], TABLE, {"target": "prize"}, "Did you mean 'price'"),
        (["impute"], TABLE, {"skip_rows": 1}, "takes no 'skip-rows'"),
        (["impute"], np.array([[1], [np.inf]]), {}, "the frame:1: column 'x0'"),
        (["impute"], np.array([[2**60 + 1]]), {}, "too large for float64"),
        (["imput"], TABLE, {}, "Did you mean 'impute'"),
    ],
)
def test_mistakes(stages, table, load, said):
    with pytest.raises(ZeromeanError, match=said):
        zeromean.fit(stages, table, **load)


def test_saving_replaces_only_a_saved_fit(project):
    transform, built = zeromean.fit(["impute"], TABLE), build(project, TABLE, "encode", drop="sold")
    project.add("mine/params.json", '{"rate": 0.1}')
    before = project.digests()
    for folder, said in ((built.path, "is a build"), (project.root / "mine", "not a saved fit")):
        with pytest.raises(ZeromeanError, match=said):
            transform.save(folder)
    assert project.digests() == before
    for each in (Transform.load(built.path), transform):
        each.save(project.root / "fit")
    assert repr(Transform.load(project.root / "fit")) == "Transform(impute)"


def test_a_notebook_shows_users_text_as_text(project):
    table = pd.DataFrame({"<b>x": ["<script>", "y"], "n": [1, 4]})
    for shown in (zeromean.fit([*STANDARDIZE, "encode"], table), build(project, table, *STANDARDIZE, "encode")):
        page = shown._repr_html_()
        assert "&lt;script&gt;" in page and "&lt;b&gt;x" in page and "<script" not in page and "mean 2.5" in page


def test_scikit_learn_is_optional():
    script = """
import sys; sys.modules["sklearn"] = None
import numpy, zeromean
from zeromean import *
assert zeromean.fit(["impute"], numpy.array([[1], [numpy.nan]])).apply_table(numpy.array([[numpy.nan]])) == 1
zeromean.Preprocessor
"""
    assert (
        "pip install scikit-learn"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
