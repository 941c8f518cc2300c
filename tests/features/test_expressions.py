"""The expression language, against Python's own."""

import math
import random

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from zeromean.core.batch import Batch
from zeromean.core.errors import BadValues
from zeromean.core.schema import Column, pixels
from zeromean.expressions import Expression, measure_image

NUMBER, TEXT = Column(kind="number"), Column(kind="text", dtype="string")
SCHEMA = {
    "x": NUMBER,
    "n": NUMBER,
    "id": NUMBER,
    "1st floor": NUMBER,
    "class": TEXT,
    "paid": Column(kind="other", dtype="bool"),
    "image": pixels("uint8", (None, None, 3)),
    "vector": Column(kind="number", shape=(3,)),
}
ROWS = Batch(
    {
        "x": np.array([4.0, -1.5, np.nan]),
        "n": pa.array([7, 0, None]),
        "id": pa.array([2**60 + 1, 2**60, None]),
        "1st floor": np.array([1, 2, 3]),
        "class": pa.array(["Braund, Mr. Owen", " 12.5", None]),
        "paid": pa.array([True, False, None]),
    },
    {"1st floor": np.array([True, False, True])},
)


def results(text, batch=ROWS):
    expression = Expression(text)
    column, cells = expression.check(SCHEMA), expression.evaluate(batch)
    if column.kind == "text":
        return cells.to_pylist()
    return [None if math.isnan(value) else value for value in cells.tolist()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x / n", [4 / 7, None, None]),
        ("1 / (1 / n)", [7, None, None]),
        ("sqrt(x) + log(n)", [2 + math.log(7), None, None]),
        ("x ** 0", [1, 1, None]),
        ("`1st floor` * 1_000", [1000, None, 3000]),
        ("min(x, n, 2)", [2, -1.5, None]),
        ("round(x / 7, 2)", [0.57, -0.21, None]),
        ("coalesce(x, n, 9)", [4, -1.5, 9]),
        ("None if n == 0 else n", [7, None, None]),
        ("-2 < x <= 3", [0, 1, None]),
        ("missing(x) or x > 0", [1, 0, 1]),
        ("x > 0 and False", [0, 0, 0]),
        ("x > 0 or False", [1, 0, None]),
        ("not paid", [0, 1, None]),
        ("(x > 0) + paid", [2, 0, None]),
        ("x in [-1.5, 3]", [0, 1, None]),
        ("class not in (' 12.5',)", [1, 0, None]),
        ("class != 'a'", [1, 1, None]),
        ("'Mr.' in class", [1, 0, None]),
        ("startswith(lower(class), 'b') and endswith(upper(class), 'N')", [1, 0, None]),
        ("length(class)", [16, 5, None]),
        ("number(class)", [None, 12.5, None]),
        ("strip(part(part(class, ',', 1), '.', 0))", ["Mr", None, None]),
        ("part(class, ' ', -1)", ["Owen", "12.5", None]),
        ("slice(class, 0, 2) + slice(class, -1)", ["Brn", " 15", None]),
        (r"replace(class, '.', '\'')", ["Braund, Mr' Owen", " 12'5", None]),
        ("text(n) + '/' + text(x)", ["7/4", "0/-1.5", None]),
        ("'up' if x > 0 else None", ["up", None, None]),
        ("coalesce(class, 'none')", ["Braund, Mr. Owen", " 12.5", "none"]),
        ("'a'", ["a", "a", "a"]),
        (f"id == {2**60 + 1}", [1, 0, None]),
        (f"id in [{2**60}]", [0, 1, None]),
        ("id % 10", [7, 6, None]),
        ("id % n", [(2**60 + 1) % 7, None, None]),
        ("text(id)", [str(2**60 + 1), str(2**60), None]),
    ],
)
def test_values_and_gaps(text, expected):
    assert results(text) == expected
    assert [results(text, ROWS.take(slice(row, row + 1)))[0] for row in range(3)] == expected
    assert results(text, ROWS.take(slice(0, 0))) == []


def test_operators_bind_as_in_python():
    rng = random.Random(0)

    def arithmetic():
        terms = [rng.choice(["", "", "-"]) + rng.choice(["x", "n", "2", "0.5", "(x - n)"]) for _ in range(4)]
        return "".join(term + rng.choice([" + ", " - ", "*", "/", " // ", " % ", "**"]) for term in terms) + "2"

    def condition():
        return rng.choice(["", "not "]) + arithmetic() + rng.choice([" < ", " >= ", " != ", " < x < "]) + arithmetic()

    compared = 0
    for _ in range(300):
        test = f"{condition()} {rng.choice(['and', 'or'])} {condition()} or {condition()}"
        text = f"{arithmetic()} if {test} else {arithmetic()}"
        try:
            expected = float(eval(text, {"x": 4.0, "n": 3.0}))
        except (ArithmeticError, TypeError):
            continue
        assert_allclose(results(text, Batch({"x": np.array([4.0]), "n": pa.array([3])})), [expected], err_msg=text)
        compared += 1
    assert compared > 150


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "ends too soon"),
        ("x +", "ends too soon"),
        ("(x", r"Add `\)`"),
        ("x = 1", "Compare with `==`"),
        ("x > 0 & n > 0", "Write `and`"),
        ("x is None", "missing"),
        ("x == None", "missing"),
        ("x.real", "no attributes"),
        ("[x for x in x]", "list can only follow"),
        ("open('made', 'w')", "no function 'open'"),
        ("len(class)", "Did you mean 'length'"),
        ("1stFlrSF + 1", "backticks: `1stFlrSF`"),
        ("lot area", "backticks"),
        ("class == 'a", "Close the quotes"),
        ("log(x, 2)", r"Write log\(number\)"),
        ("round(x, n)", "whole number"),
        ("replace(class, '', 'a')", "some text"),
        ("x in []", "List some values"),
        ("x in [n]", "List numbers"),
        ("clas == 'a'", "Did you mean 'class'"),
        ("paid == true", "Did you mean True"),
        ("class > 3", r"number\(class\)"),
        ("class == True", r"lower\(class\) == 'true'"),
        ("x in ['a']", r"text\(x\)"),
        ("x and n", "x != 0"),
        ("1 if x > 0 else 'a'", "is a number, not text"),
        ("image > 0", r"mean\(image\)"),
        ("image", "whole image"),
        ("x - mean(x)", "fit-stats"),
        ("vector + 1", "several values"),
        ("class < '01/02/2024'", "not a clear date"),
        ("class < class", "timestamp"),
        ("timestamp(class, '%q')", "cannot hold '%q'"),
        ("1e999", "too large"),
        ("(" * 2000 + "x" + ")" * 2000, "nests over"),
        ("+".join("x" * 2000), "nests over"),
        ("0 < (0 < x < 1) < 1", "between two comparisons"),
        ("x" * 20_000, "characters"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_get_a_remedy(text, words):
    with pytest.raises(ValueError, match=words):
        Expression(text).check(SCHEMA)


def test_dates_are_compared_in_time():
    batch = Batch({"class": pa.array(["9 Jan 2024", "2024-1-10 00:00:01", None])})
    assert results("class > '2024-01-10'", batch) == [0, 1, None]
    assert results("timestamp(class) - timestamp('10/1/2024', '%d/%m/%Y')", batch) == [-86_400, 1, None]
    with pytest.raises(BadValues, match=r"holds '01/02/2024'.*\n.*timestamp\(class, '%d/%m/%Y'\)"):
        results("class > '2024-01-10'", Batch({"class": pa.array(["01/02/2024"])}))


def test_columns_and_conditions():
    expression = Expression("n > 0 or `1st floor` > n")
    assert expression.columns == ("n", "1st floor")
    assert expression.check(SCHEMA).dtype == "bool"
    assert expression.holds(ROWS).tolist() == [True, False, False]


def test_images_are_read_as_pixels_or_as_measures():
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(2, 300, 400, 3), dtype=np.uint8)
    images[1] = (200, 10, 30)
    valid = rng.random((2, 300, 400, 1)).repeat(3, -1) < 0.8
    kept = images[0][valid[0]].reshape(-1, 3)
    measures = np.array([measure_image(*pair) for pair in zip(images, valid, strict=True)])
    for batch in (Batch({"image": images}, {"image": valid}), Batch({"image": measures})):
        assert results("width(image) * 1000 + height(image)", batch) == [400_300] * 2
        assert_allclose(results("mean(image)", batch), [kept.mean(), 80])
        assert_allclose(results("std(image)", batch), [np.sqrt(kept.var(0).mean()), 0])
        assert_allclose(results("valid(image)", batch), valid.mean((1, 2, 3)))
