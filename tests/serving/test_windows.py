import numpy as np
import pytest
from numpy.testing import assert_array_equal
from project import STANDARDIZE, series

from zeromean import Dataset, ZeromeanError
from zeromean.serve import windows as module


def readings(days):
    """Two stations, the latest day first. x is the day, plus 100 at station b, and y is minus x."""
    rows = [(station, day, day + 100 * (station == "b")) for day in reversed(days) for station in "ab"]
    return "station,date,x,y\n" + "".join(f"{station},2024-01-{day:02},{x},{-x}\n" for station, day, x in rows)


@pytest.fixture(params=["held in memory", "read on demand"])
def weather(project, request, monkeypatch):
    if request.param == "read on demand":
        monkeypatch.setattr(module, "_HELD_BYTES", 0)
    project.add("train.csv", readings(range(1, 11)))
    project.add("test.csv", readings(range(11, 14)))
    load = {"path": {"train": "train.csv", "test": "test.csv"}, "target": "y"}
    return project.build(load, format="parquet", shard_size=7).out


def test_windows_stay_within_a_series(weather):
    windows = Dataset(weather).windows(4, horizon=2, by="station", order="date")
    assert (len(windows), windows.columns, windows.targets) == (10, ("x", "y"), ("y",))
    for window, first in zip(windows, [1, 2, 3, 4, 5, 101, 102, 103, 104, 105], strict=True):
        assert window["past"].tolist() == [[x, -x] for x in range(first, first + 4)]
        assert window["future"].tolist() == [[-first - 4], [-first - 5]]
    assert windows[4:6]["past"].shape == (2, 4, 2) and windows[4:6]["station"].tolist() == ["a", "b"]
    assert windows[-1]["station"] == "b"
    with pytest.raises(IndexError):
        windows[10]


def test_the_first_windows_take_their_past_from_the_split_before(weather):
    rows, options = Dataset(weather, "test"), {"by": "station", "order": "date", "columns": ["x"]}
    windows = rows.windows(4, horizon=2, history="train", **options)[:]
    assert windows["past"][:, :, 0].tolist() == [list(range(first, first + 4)) for first in (7, 8, 107, 108)]
    assert windows["future"][:, 0, 0].tolist() == [-11, -12, -111, -112]
    ending_here = rows.windows(3, horizon=0, stride=2, history="train", **options)
    assert ending_here[:]["past"][:, -1, 0].tolist() == [11, 13, 111, 113]
    with pytest.raises(ZeromeanError, match="later than this split's first"):
        Dataset(weather).windows(2, history="test", **options)


def test_no_window_at_all_is_an_error(weather):
    rows, options = Dataset(weather, "test"), {"by": "station", "order": "date"}
    assert len(rows.windows(2, **options)) == 2
    with pytest.raises(ZeromeanError, match=r"(?s)window of 4 rows.*The longest has 3 rows.*`history`"):
        rows.windows(3, **options)
    with pytest.raises(ZeromeanError, match="`horizon` must lie in this split"):
        rows.windows(2, horizon=4, history="train", **options)


@pytest.mark.parametrize(
    ("load", "stages"),
    [
        ("all.csv", [{"split": {"train": 0.5, "middle": 0.25, "test": 0.25, "order": "x"}}]),
        ("all.csv", [{"split": {"from": {"test": 9, "middle": 6}, "order": "x"}}]),
        ({"path": {"train": "a.csv", "validation": "b.csv", "test": "c.csv"}}, []),
    ],
)
def test_history_must_lead_up_to_the_split(project, load, stages):
    for name, days in {"all": range(12), "a": range(6), "b": range(6, 9), "c": range(9, 12)}.items():
        project.add(f"{name}.csv", series(days))
    out, middle = project.build(load, *stages).out, "middle" if stages else "validation"
    with pytest.raises(ZeromeanError, match=rf"history=\['train', '{middle}'\]"):
        Dataset(out, "test").windows(5, history="train")
    with pytest.raises(ZeromeanError, match="does not come before 'train'"):
        Dataset(out).windows(2, history="test")
    first = Dataset(out, "test").windows(5, columns=["x"], history=[middle, "train"])[0]
    assert first["past"].ravel().tolist() == [4, 5, 6, 7, 8]


def test_several_columns_order_a_series_and_a_glob_chooses_columns(project):
    project.add("in.csv", "year,month,x1,x2,z\n2024,1,3,30,0\n2023,12,2,20,0\n2024,2,4,40,0\n2023,2,1,10,0\n")
    [window] = Dataset(project.build("in.csv").out).windows(3, order=["year", "month"], columns=["x*"])
    assert (window["past"].tolist(), window["future"].tolist()) == ([[1, 10], [2, 20], [3, 30]], [[4, 40]])


def test_windows_with_gaps_can_be_left_out(project):
    x, y = [0, 1, 2, "", 4, 5, 6, 7, 8], [0, 1, 2, 3, 4, 5, "", 7, 8]
    project.add("in.csv", "day,x,y\n" + "".join(f"{day},{x[day]},{y[day]}\n" for day in reversed(range(9))))
    rows = Dataset(project.build({"path": "in.csv", "target": "y"}).out)
    # A gap in x spoils only a past, and one in y only a future.
    assert rows.windows(2, order="day", columns=["x"], drop_missing=True)[:]["future"].ravel().tolist() == [2, 3, 7, 8]
    with pytest.raises(ZeromeanError, match="every window has a missing value"):
        rows.windows(6, order="day", drop_missing=True)


def test_scaled_values_stay_float32_and_a_vector_gives_its_entries(project):
    project.add("in.csv", "a,b\n0,4\n2,2\n0,4\n2,2\n")
    [window] = Dataset(project.build("in.csv", *STANDARDIZE, "stack").out).windows(3)
    assert_array_equal(window["past"], np.float32([[-1, 1], [1, -1], [-1, 1]]), strict=True)
    assert window["future"].tolist() == [[1, -1]]


@pytest.mark.parametrize(
    ("content", "stages", "options", "message"),
    [
        (readings([1, 2]), [], {"order": "date"}, "two rows where 'date' is 2024-01-01"),
        (readings([1, 2]), [], {"by": "staton"}, "Did you mean 'station'"),
        (readings([1, 2]), ["encode"], {"by": "station"}, "name it under `except`"),
        (readings([1, 2]), [], {"columns": ["station"]}, "holds no numbers"),
        ("day,x\n9/1/2024,1\n10/1/2024,2\n", [], {"order": "day"}, "none shows the order of day, month"),
        ("day,x\n1 Jan 68,1\n1 Jan 69,2\n", [], {"order": "day"}, "either century"),
        ("day,x\n2024-01-01,1\nsoon,2\n", [], {"order": "day"}, "'day' holds 'soon'"),
        ("day,x\n1,1\n,2\n", [], {"order": "day"}, "'day' is missing in some rows"),
        (series(range(40)), ["shuffle"], {}, "is shuffled"),
        (series(range(40)), [{"split": {"train": 0.5, "test": 0.5}}], {}, "split at random"),
    ],
)
def test_an_order_that_is_not_known_is_refused(project, content, stages, options, message):
    project.add("in.csv", content)
    with pytest.raises(ZeromeanError, match=message):
        Dataset(project.build("in.csv", *stages).out).windows(1, **options)


@pytest.mark.parametrize(
    "earliest_first",
    [
        ["2010-1-1 9:00", "2010-1-1 10:00", "2010-9-1 0:00", "2010-10-1 0:00"],
        ["Dec 31 1999", "Jan 1 2000", "Feb 1 2000", "Apr 1 2000"],
        ["2/1/2024", "1/2/2024", "13/2/2024", "1/3/2024"],  # one date, in one part, shows that the day is first
        ["2024-10-27T02:30+02:00", "2024-10-27T02:00+01:00", "2024-10-27T02:30+01:00", "2024-10-27T02:00Z"],
    ],
)
def test_order_reads_dates_as_people_write_them(project, earliest_first):
    project.add("in.csv", "day,x\n" + "".join(f"{earliest_first[x]},{x}\n" for x in (3, 1, 0, 2)))
    [window] = Dataset(project.build("in.csv", shard_size=1).out).windows(4, horizon=0, order="day")
    assert window["past"].tolist() == [[0], [1], [2], [3]]


def test_order_reads_dates_in_the_format_that_split_was_given(project):
    project.add("in.csv", "day,x\n1/2/2024,1\n2/1/2024,0\n1/3/2024,2\n")
    split = {"order": "day", "format": "%d/%m/%Y", "from": {"test": "2024-03-01"}}
    [window] = Dataset(project.build("in.csv", {"split": split}).out).windows(1, order="day")
    assert (window["past"].tolist(), window["future"].tolist()) == ([[0]], [[1]])


def test_a_series_that_is_only_a_target_is_told_how_to_be_scaled(project):
    project.add("in.csv", "sold\n1\n2\n")
    error = project.declare({"path": "in.csv", "target": "sold"}, *STANDARDIZE).error()
    assert "the target 'sold' only if `columns` names it" in error


DAYS = "day,x\n13/01/2024,1\n14/01/2024,2\n15/01/2024,3\n16/01/2024,4\n01/06/2024,5\n02/06/2024,6\n"


@pytest.mark.parametrize("options", [{}, {"format": "%d/%m/%Y"}])
def test_history_follows_the_dates_of_from_and_not_their_text(project, options):
    project.add("in.csv", DAYS)
    split = {"order": "day", "from": {"validation": "15/01/2024", "test": "01/06/2024"}} | options
    out = project.build("in.csv", {"split": split}).out
    assert Dataset(out, split="test").windows(2, history="validation")[0]["past"].tolist() == [[3], [4]]
    with pytest.raises(ZeromeanError, match="does not come before 'validation'"):
        Dataset(out, split="validation").windows(1, history="test")


def test_history_asks_where_the_dates_of_from_could_be_in_either_order(project):
    project.add("in.csv", DAYS + "03/07/2024,7\n")
    out = project.build("in.csv", {"split": {"order": "day", "from": {"val": "01/06/2024", "test": "02/06/2024"}}}).out
    with pytest.raises(ZeromeanError, match="give `split` their `format`"):
        Dataset(out, split="test").windows(1, history="val")


def test_order_takes_the_first_year_of_the_split(project):
    project.add("in.csv", "day,x\n1 Jan 70,2\n1 Jan 65,1\n1 Jan 75,3\n")
    out = project.build("in.csv", {"split": {"order": "day", "from": {"test": "1975-01-01"}, "first-year": 1930}}).out
    assert Dataset(out).windows(1, order="day")[0]["past"].tolist() == [[1]]
