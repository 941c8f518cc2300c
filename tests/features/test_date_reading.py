"""Reading dates, against Python's datetime."""

import random
from datetime import UTC, datetime, timedelta, timezone
from functools import reduce
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from zeromean.core.errors import BadValues
from zeromean.dates import DateEvidence, check_format, check_zone, read_dates
from zeromean.dates.parts import Calendar

RANDOM = random.Random(0)
MOMENTS = [datetime(1970, 1, 1) + timedelta(seconds=RANDOM.uniform(0, 3e9)) for _ in range(300)]


def seconds(moment):
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def inferred(texts):
    pieces = [pa.array(texts[start : start + 7], pa.string()) for start in range(0, len(texts), 7)]
    return reduce(DateEvidence.merge, map(DateEvidence.of, pieces))


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%S.%f",
        "%Y%m%dT%H%M%S",
        "%Y%m%d",
        "%Y/%m/%d %H:%M",
        "%Y-%m",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y",
        "%d.%m.%Y, %H:%M",
        "%d-%b-%y",
        "%d%b%Y:%H:%M:%S",
        "%A, %B %d, %Y at %I%p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S %Y",
        "%Y年%m月%d日",
    ],
)
def test_the_format_is_told_and_read(spelling):
    texts = [moment.strftime(spelling) for moment in MOMENTS]
    expected = [np.nan, *(seconds(datetime.strptime(text, spelling)) for text in texts), np.nan]
    cells = pa.array(["skipped", None, *texts, " "])[1:]
    assert_array_equal(read_dates(cells, inferred(texts).formats()).seconds(), expected)
    assert_array_equal(read_dates(cells, [spelling]).seconds(), expected)
    assert_array_equal(read_dates(cells[1:2], [spelling]).seconds(), expected[1:2])


def test_padding_and_the_time_of_day_may_vary():
    texts = ["1/2/24", "12/31/23 9:05", "01/02/24 12:00\u202fAM", "3rd March 2024", "2024-02-29 24:00"]
    expected = [(2024, 1, 2), (2023, 12, 31, 9, 5), (2024, 1, 2), (2024, 3, 3), (2024, 3, 1)]
    times = read_dates(pa.array(texts), inferred(texts).formats())
    assert times.seconds().tolist() == [seconds(datetime(*fields)) for fields in expected]


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (["01/02/2024", "03/04/2024"], "`format: '%d/%m/%Y'` or `format: '%m/%d/%Y'`"),
        (["13/02/24", "14/02/24"], "`format: '%d/%m/%y'` or `format: '%y/%m/%d'`"),
        (["13/01/2024"] * 9 + ["01/14/2024"], "'01/14/2024' is not a real date as %d/%m/%Y, and '13/01/2024'"),
        (["2023-02-29"], "'2023-02-29' is not a real date"),
        (["0000-00-00"], "not a real date"),
        (["2024-01-01 25:00"], "not a real date"),
        (["2024-01-01 13:00 PM"], "not a real date"),
        (["2024-01-01 9"], "no known format"),
        (["2024-01-01 10:00 CST"], "no known format"),
        (["2024-01-01", "soon"], "'soon', which is in no known format"),
        (["202411"], "no known format"),
    ],
)
def test_what_is_not_settled_is_refused(texts, words):
    with pytest.raises(BadValues, match=words):
        inferred(texts).formats()


def test_a_known_format_admits_no_other_order():
    for text in ("01/13/2024", "01-02-2024"):
        with pytest.raises(BadValues, match=text):
            read_dates(pa.array([text]), ["%d/%m/%Y"])


def test_numbers_as_dates():
    expected = [seconds(datetime(2024, 1, 31, 12, 30)), np.nan]
    assert_array_equal(read_dates(np.array([202401311230, np.nan]), ["%Y%m%d%H%M"]).seconds(), expected)
    assert_array_equal(read_dates(pa.array([expected[0] + 0.5, None]), ["%s"]).seconds(), np.add(expected, 0.5))
    assert read_dates(pa.array([2024031]), ["%Y%j"]).seconds()[0] == seconds(datetime(2024, 1, 31))


def test_zones():
    berlin, offsets = ZoneInfo("Europe/Berlin"), [timezone(timedelta(minutes=minutes)) for minutes in (-210, 0, 345)]
    aware = [moment.replace(tzinfo=RANDOM.choice(offsets)) for moment in MOMENTS if 1997 < moment.year < 2037]
    in_berlin = [moment.astimezone(berlin).replace(tzinfo=None) for moment in aware]
    texts = [moment.isoformat().replace("+00:00", "Z") for moment in aware]
    for cells in (pa.array(texts), pa.array(aware, pa.timestamp("ns", "Asia/Tokyo"))):
        times = read_dates(cells)
        assert times.seconds().tolist() == [moment.timestamp() for moment in aware]
        assert times.clock_in("Europe/Berlin").astype("M8[us]").tolist() == in_berlin
    assert read_dates(pa.array(in_berlin)).seconds("Europe/Berlin").tolist() == [moment.timestamp() for moment in aware]
    assert inferred([text for text in texts if text.endswith("30")]).zone() == "-03:30"
    with pytest.raises(BadValues, match="zone: local"):
        inferred(texts).zone()


@pytest.mark.parametrize("moments", [[*MOMENTS, datetime(1, 1, 1), datetime(1969, 12, 31, 23)], MOMENTS[:1] * 3])
def test_parts(moments):
    calendar = Calendar(read_dates(pa.array(moments)).clock)
    expected = {name: [getattr(moment, name) for moment in moments] for name in ("year", "month", "day", "hour")}
    expected["minute"], expected["second"] = zip(*((moment.minute, moment.second) for moment in moments), strict=True)
    expected["weekday"] = [moment.weekday() for moment in moments]
    expected["week"] = [moment.isocalendar().week for moment in moments]
    expected["yearday"] = [moment.timetuple().tm_yday for moment in moments]
    expected["quarter"] = [(moment.month + 2) // 3 for moment in moments]
    for name, values in expected.items():
        assert_array_equal(calendar.part(name), values, name)


@pytest.mark.parametrize(
    ("format", "words"), [("dd/mm/yyyy", "no year"), ("%Y-%M-%d", "month is %m"), ("%Y%Y", "twice"), ("%Y%", "'%'")]
)
def test_a_wrong_format(format, words):
    with pytest.raises(ValueError, match=words):
        check_format(format)


def test_a_wrong_zone():
    check_zone("+02:00")
    with pytest.raises(ValueError, match="no zone 'Berlin'"):
        check_zone("Berlin")
