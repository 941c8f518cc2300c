"""derive, filter, drop and dates in a pipeline."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from project import SMALL, STANDARDIZE, encoded

from zeromean import Transform, ZeromeanError

FLATS = "id,city,area,rooms,price\n1,Oslo,50,2,100\n2,Rome,90,0,400\n3,oslo,,3,900\n"
LOAD = {"path": "in.csv", "id": "id", "target": "price"}


@pytest.fixture
def flats(project):
    project.add("in.csv", FLATS)
    return project


def test_columns_are_derived_in_the_order_written(flats):
    derive = {"size": "area / rooms", "rooms": "rooms + 1", "impressions": "rooms * 2", "city": "lower(city)"}
    flats.build(LOAD, {"derive": derive}, "encode", format="parquet")
    expected = {"city=oslo": [1, 0, 1], "rooms": [3, 1, 4], "size": [25, None, None], "impressions": [6, 2, 8]}
    assert {name: flats.table()[name] for name in expected} == expected
    row = Transform.load(flats.out).apply({"city": "OSLO", "area": 30, "rooms": 3})
    assert [row[name] for name in expected] == [1, 4, 10, 8]
    flats.build(LOAD, {"derive": dict(reversed(derive.items()))}, "encode", format="parquet")
    assert flats.table()["impressions"] == [4, 0, 6]


def test_a_condition_is_a_flag_that_is_not_scaled(flats):
    flats.build(LOAD, {"derive": {"big": "area > 60", "both": "big and rooms == 0"}}, *STANDARDIZE)
    assert_array_equal([flats.column("big"), flats.column("both")], [[0, 1, np.nan], [0, 1, 0]])


def test_a_derived_column_waits_for_those_that_a_fit_makes(flats):
    flats.build(LOAD, "encode", {"derive": {"rooms": "rooms * `city=Oslo`", "twice": "2 * rooms"}}, "fit-stats")
    assert_allclose([flats.fitted("rooms")["mean"], flats.fitted("twice")["mean"]], [2 / 3, 4 / 3])
    assert "no column 'city=Olso'" in flats.declare(LOAD, "encode", {"derive": {"x": "`city=Olso` + 1"}}).error()


def test_text_becomes_numbers_that_are_scaled(project):
    project.add("in.csv", "size\n10 m2\n30 m2\n")
    project.build("in.csv", {"derive": {"size": "number(part(size, ' ', 0))"}}, *STANDARDIZE)
    assert project.column("size").tolist() == [-1, 1]
    assert Transform.load(project.out).apply({"size": "40 m2"})["size"] == 2


def test_what_comes_from_the_target_is_no_feature(flats):
    flats.build(LOAD, {"derive": {"unit price": "price / area"}}, {"drop": {"columns": "city"}}, "stack")
    transform = Transform.load(flats.out)
    assert transform.params.written["features"].names == ("area", "rooms")
    assert "unit price" not in transform.apply({"area": 1, "rooms": 2})
    assert "target into the feature 'area'" in flats.declare(LOAD, {"derive": {"area": "price / area"}}).error("check")


@pytest.mark.parametrize("formula", ["log(price)", "1 - 2 / sqrt(log10(price / 10) + 3)", "-log1p(price * 2 - 5)"])
def test_a_derived_target_is_inverted(flats, formula):
    chosen = {"columns": "price"}
    flats.build(LOAD, {"derive": {"price": formula}}, {"fit-stats": chosen}, {"normalize": chosen}, dtype="float64")
    assert_allclose(Transform.load(flats.out).invert({"price": flats.column("price")})["price"], [100, 400, 900])


def test_a_target_under_a_new_name_gives_the_loaded_one_back(flats):
    chosen = {"columns": "y"}
    flats.build(LOAD, {"derive": {"y": "log(price)"}}, {"fit-stats": chosen}, {"normalize": chosen}, dtype="float64")
    transform, scaled = Transform.load(flats.out), flats.column("y")
    for given in ({"y": scaled}, pd.DataFrame({"y": scaled})):
        back = transform.invert(given)
        assert_allclose([back["price"], np.exp(back["y"])], [[100, 400, 900]] * 2)
    assert transform.invert({"y": scaled, "price": [1, 2, 3]})["price"] == [1, 2, 3]
    flats.run("report", "out")


def test_what_cannot_be_inverted_is_refused(flats):
    assert Transform.load(flats.build(LOAD, {"derive": {"new": "area * area"}}).out).irreversible == []
    flats.build(LOAD, {"derive": {"area": "area * area"}})
    with pytest.raises(ZeromeanError, match="derive cannot be undone"):
        Transform.load(flats.out).invert({"area": [4.0]})


def test_new_rows_need_no_column_that_is_only_dropped_or_filtered(flats):
    stages = [{"filter": {"keep": "city != 'Rome'"}}, {"derive": {"x": "rooms + 1"}}]
    flats.build(LOAD, *stages, {"drop": {"columns": ["city", "area", "rooms"]}}, format="parquet")
    assert flats.table() == {"id": [1, 3], "price": [100, 900], "x": [3, 4]}
    assert Transform.load(flats.out).apply({"rooms": 5}) == {"x": 6}


def test_classes_go_by_their_names(project):
    for name in ("cat", "dog", "owl"):
        project.add(f"in/{name}/1.png", encoded(np.zeros((4, 4))))
    project.build("in", {"filter": {"keep": "label in ['owl','cat']and 'dog' != label"}})
    assert project.column("id").tolist() == ["cat/1.png", "owl/1.png"]
    assert "Did you mean 'cat'?" in project.declare("in", {"filter": {"keep": "label == 'cats'"}}).error("check")


def test_a_filter_on_the_target_does_not_empty_a_split_that_has_none(flats):
    flats.add("new.csv", "id,city,area,rooms\n4,Oslo,1,1\n")
    load = LOAD | {"path": {"train": "in.csv", "test": "new.csv"}}
    assert "`splits" in flats.declare(load, {"filter": {"keep": "price > 100"}}).error()
    flats.build(load, {"filter": {"keep": "price > 100", "splits": "train"}}, {"derive": {"unit": "price / area"}})
    assert (flats.column("id").tolist(), flats.column("id", "test").tolist()) == ([2, 3], [4])


@pytest.mark.parametrize(
    "stage", [{"derive": {"area": "rooms + timestamp(city)"}}, {"filter": {"keep": "area > timestamp(city)"}}]
)
def test_a_date_that_cannot_be_read_names_its_stage_and_column(flats, stage):
    assert f"pipeline.yaml:6: {next(iter(stage))}: column 'city' holds 'Oslo'" in flats.declare(LOAD, stage).error()


def test_images_are_measured(project):
    for name, level in {"dark": 10, "light": 200}.items():
        project.add(f"in/{name}.png", encoded(np.full((30, 30), level)))
    project.build("in", *SMALL, {"derive": {"brightness": "mean(image)"}})
    assert project.column("brightness").tolist() == [10, 200]


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        ("derive: {x: aera + 1}", "there is no column 'aera'. Did you mean 'area'?"),
        ("derive: {x: max(area, rooms)}", "quotes"),
        ("derive: {x: \"'area'\"}", "reads no column"),
        ("derive: {id: id + 1}", "cannot replace 'id'"),
        ("filter: {keep: area}", "`area > 0`"),
        ("filter: {keep: city = 'Oslo'}", "Compare with `==`"),
        ("drop: [city]", "`drop: {columns: ...}`"),
        ("drop: {columns: citi}", "Did you mean 'city'?"),
        ("dates: {columns: city, zone: Oslo}", "no zone 'Oslo'"),
        ("dates: {columns: city, format: dd.mm.yyyy}", "strftime"),
    ],
)
def test_check_finds_mistakes(flats, stage, words):
    flats.add("pipeline.yaml", f"stages:\n- load: {{path: in.csv, id: id}}\n- {stage}\n- write: {{path: out}}\n")
    message = flats.error("check")
    assert message.startswith(f"pipeline.yaml:3: {stage.partition(':')[0]}: ") and words in message


def test_the_format_comes_from_train_and_is_saved(project):
    project.add("in/train.csv", "when,x\n13/01/2024 06:00,1\n,2\n")
    project.add("in/test.csv", "when,x\n01/02/2024,3\n")
    project.build("in", {"dates": {"columns": "when", "parts": "month", "cyclic": "hour"}}, "encode", format="parquet")
    assert project.fitted("when", "dates")["formats"] == ["%d/%m/%Y"]
    assert list(project.table()) == ["when", "when_month", "when_hour_sin", "when_hour_cos", "x"]
    assert (project.table()["when_hour_sin"], project.table("test")["when_month"]) == ([1, None], [2])
    transform = Transform.load(project.out)
    for when in ("4/3/2024", "2024-03-04", date(2024, 3, 4), datetime(2024, 3, 4, 5)):
        assert transform.apply({"when": when, "x": 1})["when_month"] == 3
    assert transform.apply({"when": None, "x": 1})["when_month"] is None
    with pytest.raises(ZeromeanError, match="'03/14/2024', which is not a real date in the format '%d/%m/%Y'"):
        transform.apply({"when": "03/14/2024", "x": 1})
    with pytest.raises(ZeromeanError, match="train's times name none"):
        transform.apply({"when": "2024-03-04T05:00Z", "x": 1})


def test_a_held_out_date_settles_nothing(project):
    project.add("in/train.csv", "when\n01/02/2024\n")
    project.add("in/test.csv", "when\n13/02/2024\n")
    assert (
        "pipeline.yaml:4: dates: column 'when' has dates"
        in project.declare("in", {"dates": {"columns": "when"}}).error()
    )


@pytest.mark.parametrize(("zone", "hours"), [("local", [12, 12]), ("UTC", [11, 10]), ("America/New_York", [6, 6])])
def test_times_in_several_zones_need_one(project, zone, hours):
    project.add("in.csv", "when\n2024-01-01T12:00+01:00\n2024-07-01T12:00+02:00\n")
    assert "zone: local" in project.declare("in.csv", {"dates": {"columns": "when"}}).error()
    assert project.build("in.csv", {"dates": {"columns": "when", "zone": zone}}).column("when_hour").tolist() == hours


@pytest.mark.parametrize("given", [{}, {"format": "%m/%d/%y"}])
def test_a_doubtful_century_is_asked_for(project, given):
    project.add("in.csv", "opened\n7/1/62\n1/27/06\n")
    assert "`first-year`" in project.declare("in.csv", {"dates": {"columns": "opened", **given}}).error()
    project.build("in.csv", {"dates": {"columns": "opened", "first-year": 1930, **given}})
    assert project.column("opened_year").tolist() == [1962, 2006]


def test_the_remedy_for_a_spreadsheets_day_numbers_works(project):
    project.add("in.csv", "x\n45322.583333\n")
    assert "round((x - 25569) * 86400)" in project.declare("in.csv", {"dates": {"columns": "x"}}).error()
    project.build(
        "in.csv", {"derive": {"x": "round((x - 25569) * 86400)"}}, {"dates": {"columns": "x", "format": "%s"}}
    )
    assert [project.column(f"x_{part}")[0] for part in ("year", "month", "day", "hour")] == [2024, 1, 31, 14]


def test_new_times_are_converted_to_the_zone_of_train(project):
    noon = datetime(2024, 7, 1, 12, tzinfo=UTC)
    pq.write_table(pa.table({"when": pa.array([noon], pa.timestamp("ms", "Asia/Tokyo"))}), project.root / "in.parquet")
    project.build("in.parquet", {"dates": {"columns": "when", "parts": ["hour", "timestamp"]}})
    assert project.column("when_hour").tolist() == [21]
    for when in (noon, "2024-07-01 14:00+02:00", "2024-07-01 21:00"):
        row = Transform.load(project.out).apply({"when": when})
        assert (row["when_hour"], row["when_timestamp"]) == (21, noon.timestamp())


def test_parts_serve_later_stages(project):
    project.add("in.csv", "day,x\n20240106,1\n20240107,2\n20240108,3\n")
    dates = {"dates": {"columns": "day", "parts": "weekday"}}
    project.build("in.csv", dates, {"filter": {"keep": "day_weekday > 4"}}, {"encode": {"columns": "day_weekday"}})
    assert project.column("day_weekday=6").tolist() == [0, 1]
    assert Transform.load(project.out).apply({"day": 20240113})["day_weekday=5"] == 1
    assert "Did you mean 'day_weekday'" in project.declare("in.csv", dates, {"derive": {"y": "day_wekday"}}).error(
        "check"
    )
