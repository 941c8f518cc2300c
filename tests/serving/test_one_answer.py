"""Any pipeline gives new rows one result, through every door and from every form. `check` agrees with `build`."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from project import STANDARDIZE, Project, encoded, photo, read_column

import zeromean
from zeromean import Transform, ZeromeanError

TEXTS = ["city", "code", "alley"]
#: A pipeline takes at most one of each, in this order.
CHOICES = [
    [{"filter": {"keep": "a < 4 or missing(a)"}}, "dedupe", {"sample": {"share": 0.8}}],
    [
        {"derive": {"d": "a / n if b > 0 else b"}},
        {"derive": {"a": "log(a)", "e": "city == 'Oslo'"}},
        {"drop": {"columns": "b"}},
    ],
    [{"dates": {"columns": "day", "cyclic": "weekday"}}, {"dates": {"columns": "day", "parts": ["month"]}}],
    [{"split": {"train": 0.8, "test": 0.2}}, {"split": {"order": "n", "train": 0.8, "test": 0.2}}],
    [
        "impute",
        {"impute": {"with": "median", "indicator": True}},
        {"impute": {"with": "most-frequent", "columns": "city"}},
    ],
    [
        {"clip": {"quantiles": [0.1, 0.9]}},
        "power",
        {"quantile-transform": {"count": 9}},
        {"bin": {"columns": "a", "count": 3}},
    ],
    [STANDARDIZE, [{"fit-stats": {"by": "code"}}, "normalize"], {"normalize": {"method": "robust"}}],
    [
        {"encode": {"columns": TEXTS}},
        {"encode": {"columns": [*TEXTS, "n", "flag"], "as": "ordinal"}},
        {"encode": {"columns": [*TEXTS, "flag"], "top": 2, "missing": "category"}},
        {"encode": {"columns": TEXTS, "as": "frequency"}},
        {"encode": {"columns": [*TEXTS, "n"], "as": "target"}},
        {"encode": {"columns": "city", "as": "multi-hot", "separator": "s"}},
    ],
    ["stack", ["impute", {"pca": {"components": 1, "columns": ["a"]}}], "shuffle"],
]
cases = st.fixed_dictionaries(
    {
        "stages": st.tuples(*(st.sampled_from([*choices, None]) for choices in CHOICES)),
        "train": st.sampled_from(["csv", "parquet"]),
        "seed": st.integers(0, 99),
    }
)


def rows(random, count, is_new):
    def holed(values):
        return pa.array(values, mask=random.random(count) < 0.15)

    unseen = ["Nice"] * is_new
    return pa.table(
        {
            "id": [f"r{number:02}" for number in range(count)],
            "a": holed(random.lognormal(size=count).round(3)),
            "b": random.normal(size=count).round(3),
            "n": random.integers(1, 5 + is_new, count),
            "flag": (holed if is_new else pa.array)(random.random(count) < 0.5),
            "city": holed(random.choice(["Oslo", "Rome", "Paris", *unseen], count)),
            "code": random.choice(["007", "010", "1.0", "25"], count),
            "alley": random.choice(["NA", "Pave", "Grvl"], count, p=[0.6, 0.2, 0.2]),
            "day": [f"2024-{month:02}-{day:02}" for month, day in random.integers(1, (13, 29), (count, 2))],
            "y": random.normal(size=count).round(3),
        }
    )


def save(table, path):
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        frame = pl.from_arrow(table)
        (frame.write_csv if path.suffix == ".csv" else frame.write_ndjson)(path)
    return path.name


def flat(stages):
    return [stage for item in stages if item for stage in (item if isinstance(item, list) else [item])]


def numbers(cells):
    return np.array([np.nan if cell is None or cell is pd.NA else cell for cell in cells], float)


def onnx_results(project, new):
    outcome = project.call("export", "out", "--to", "onnx", "--out", "model.onnx")
    if outcome.status:
        assert re.search("dates|encode|derive|no value stage", outcome.err), outcome.err
        return None
    session, feeds = onnxruntime.InferenceSession(project.root / "model.onnx"), {}
    for input in session.get_inputs():
        cells = new[input.name]
        is_text = "string" in input.type
        feeds[input.name] = (
            np.array(cells.cast(pa.string()).fill_null(""), object) if is_text else numbers(cells.to_pylist())
        )
    names = [output.name.removesuffix("_out") for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def results_by_door(project, case, load, stages, new):
    transform = Transform.load(project.out)
    for form in ("csv", "jsonl", "parquet"):
        project.run("apply", "out", save(new, project.root / f"new.{form}"), "--out", form)
        yield f"apply, {form}", pq.read_table(project.root / form / "rows").to_pydict()
    yield "Arrow", transform.apply_table(new).to_pydict()
    yield "Polars", transform.apply_table(pl.from_arrow(new)).to_dict(as_series=False)
    tables = {"pandas": new.to_pandas()}
    if case["train"] == "csv":  # 007 is now 7, and NA is missing
        tables["read_csv"] = pd.read_csv(project.root / "new.csv")
    for name, table in tables.items():
        yield name, transform.apply_table(table).to_dict("list")
        yield f"{name}, by row", pd.DataFrame([transform.apply(row) for _, row in table.iterrows()]).to_dict("list")
    yield "dict", pd.DataFrame(list(map(transform.apply, new.drop(["y"]).to_pylist()))).to_dict("list")
    if case["train"] == "parquet":
        fitted = zeromean.fit(stages, pq.read_table(project.root / load["path"]), id="id", target="y", dtype="float64")
        yield "fit", fitted.apply_table(new).to_pydict()
    if not any(case["stages"][0::3][:2]):  # a build drops and divides rows
        for form in ("csv", "parquet"):
            project.run("build", "--set", "params=out", "--set", f"load.path=new.{form}", "--set", "write.path=again")
            yield f"params, {form}", pq.read_table(project.root / "again/train").sort_by("id").to_pydict()


@settings(max_examples=20)
@given(cases)
def test_every_door_gives_one_answer(tmp_path_factory, case):
    project, random = Project(tmp_path_factory.mktemp("case")), np.random.default_rng(case["seed"])
    load = {"path": save(rows(random, 80, False), project.root / f"in.{case['train']}"), "id": "id", "target": "y"}
    stages, new = flat(case["stages"]), rows(random, 12, True)
    project.declare(load, *stages, format="parquet", dtype="float64")
    checked, built = project.call("check"), project.call("build")
    assert (checked.status, checked.err) == (built.status, built.err)
    if built.status:
        return
    transform = Transform.load(project.out)
    expected = transform.apply_table(new).to_pydict()
    made = [name for name, column in transform.params.written.items() if column.kind == "number" and name != "y"]
    for door, result in results_by_door(project, case, load, stages, new):
        assert result["id"] == new["id"].to_pylist(), door
        for name in made:
            assert_allclose(numbers(result[name]), numbers(expected[name]), 1e-12, 1e-12, err_msg=f"{door}: {name}")
    for name, values in (onnx_results(project, new) or {}).items():
        if name in made:
            assert_allclose(values, numbers(expected[name]), 1e-9, 1e-9, err_msg=f"ONNX: {name}")


IMAGE_CHOICES = [
    [
        [{"resize": {"shorter": 10}}, {"center-crop": {"size": 8}}],
        {"resize": {"size": [6, 9]}},
        {"center-crop": {"size": 26}},
    ],
    [None, {"filter": {"keep": "mean(photo) > 0"}}, "dedupe"],
    [None, "to-unit-range", "log1p", {"clip": {"quantiles": [0.1, 0.9]}}, {"quantile-transform": {"count": 20}}],
    [STANDARDIZE, [{"fit-stats": {"per": "pixel"}}, "normalize"], {"normalize": {"method": "robust"}}],
]


@settings(max_examples=6)
@given(
    st.tuples(*map(st.sampled_from, IMAGE_CHOICES)), st.sampled_from(["PNG", "JPEG"]), st.sampled_from(["chw", "hwc"])
)
def test_every_door_gives_a_picture_one_answer(tmp_path_factory, stages, format, layout):
    project = Project(tmp_path_factory.mktemp("case"))
    paths = [project.add(f"in/{seed}.{format}", encoded(photo(seed), format)) for seed in range(7)]
    project.add("train.csv", "name\n0\n1\n2\n3\n")
    project.add("new.csv", "name\n4\n5\n6\n")
    files = {"photo": f"in/{{name}}.{format}"}
    project.build({"path": "train.csv", "id": "name", "files": files}, *flat(stages), layout=layout)
    project.run("build", "--set", "params=out", "--set", "load.path=new.csv", "--set", "write.path=again")
    project.run("apply", "out", "new.csv", "--out", "applied", "--set", f"load.files.photo={files['photo']}")
    expected, transform = read_column(project.root / "again", "photo"), Transform.load(project.out)
    assert_array_equal(read_column(project.root / "applied", "photo"), expected)
    forms = [str, Path.read_bytes] + [Image.open, lambda path: np.asarray(Image.open(path))] * (format == "PNG")
    for form in forms:
        assert_array_equal([transform.apply(form(path))["photo"] for path in paths[4:]], expected)
    step = transform.to_sklearn()
    assert_array_equal(step.transform(pd.DataFrame({"photo": map(str, paths[4:])})), expected.reshape(3, -1))


def test_a_group_is_known_though_encode_pools_it(project):
    project.add("in.csv", "code,x\n007,1\n007,3\n010,10\n010,30\n010,20\n")
    project.build("in.csv", {"fit-stats": {"by": "code"}}, "normalize", {"encode": {"columns": "code", "top": 1}})
    assert Transform.load(project.out).apply({"code": 7, "x": 3})["x"] == 1


def test_booleans_are_stacked_from_any_form(project):
    pq.write_table(pa.table({"flag": [True, False], "x": [1, 2]}), project.root / "in.parquet")
    transform = Transform.load(project.build("in.parquet", "stack").out)
    project.add("new.csv", "flag,x\nTrue,1\nfalse,1\n1.0,1\n,1\n")
    project.run("apply", "out", "new.csv", "--out", "new")
    assert_allclose(np.load(project.root / "new/rows/part-00000.npz")["features"][:, 0], [1, 0, 1, np.nan])
    served = [transform.apply({"flag": flag, "x": 1})["features"][0] for flag in (np.True_, "FALSE", 1, None)]
    assert_allclose(served, [1, 0, 1, np.nan])
    project.add("new.csv", "flag,x\nmaybe,1\n")
    assert "new.csv:2: column 'flag' holds true or false" in project.error("apply", "out", "new.csv", "--out", "new")
    with pytest.raises(ZeromeanError, match="takes true or false"):
        transform.apply({"flag": 2, "x": 1})


@pytest.mark.parametrize(("other", "codes"), [("NA", [1, 0, 2]), ("", [0, np.nan, 1])])
def test_pandas_may_not_blur_two_meanings_of_missing(project, other, codes):
    path = project.add("in.csv", f"veneer,x\nNone,1\n{other},2\nStone,3\n")
    transform = Transform.load(project.build("in.csv", {"encode": {"as": "ordinal"}}).out)
    with pytest.raises(ZeromeanError, match="keep_default_na=False"):
        transform.apply_table(pd.read_csv(path))
    assert_allclose(transform.apply_table(pd.read_csv(path, keep_default_na=False))["veneer"], codes)
    assert transform.apply({"veneer": None})["veneer"] is None


@pytest.mark.parametrize(
    "setting",
    [
        "write.path=in",
        "write.path=notes",
        "write.path=notes/a.txt",
        "write.path=notes/a.txt/below/build",
        "write.path=/",
        "write.path=http://127.0.0.1:9/build",
        "cache=notes/a.txt",
        "params=notes",
        "load.target=z",
    ],
)
def test_check_refuses_what_build_refuses(project, setting):
    project.add("in/a.csv", "x\n1\n2\n")
    project.add("notes/a.txt", "mine")
    project.declare("in", *STANDARDIZE)
    assert project.error("check", "--set", setting) == project.error("build", "--set", setting)


def test_check_counts_the_rows_of_all_files(project):
    for number in range(3):
        project.add(f"in/{number}.csv", "x\n" + "1\n" * 10 * (number + 1))
    pq.write_table(pa.table({"x": [1] * 5}), project.root / "in/3.parquet")
    assert "about 65 rows" in project.declare("in").run("check")


@pytest.mark.parametrize(
    "stages",
    [
        [{"clip": {"to": [2, 6]}}, {"to-unit-range": {"from": [0, 8]}}],
        [{"clip": {"to": [2, 6]}}, {"to-unit-range": {"from": [3, 4]}}, {"clip": {"to": [0, 2]}}],
        [{"clip": {"to": [2, 6]}}, {"to-unit-range": {"from": [0, 8]}}, "log1p"],
        [{"clip": {"to": [2, 6]}}, {"to-unit-range": {"from": [0, 8]}}, {"normalize": {"mean": 0.5, "std": 0.5}}],
    ],
)
def test_check_states_the_range_of_the_build(project, stages):
    project.add("in.csv", "x\n0\n9\n")
    built = project.build("in.csv", *stages).column("x")
    stated = re.findall(r"to \[(\S+), (\S+)\]", project.run("check"))[-1]
    assert_allclose(np.array(stated, float), built, 1e-4)
