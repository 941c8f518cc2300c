"""The mergeable summaries of tables."""

import shutil
from collections import Counter
from functools import reduce

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from zeromean.core.errors import BadValues
from zeromean.summaries import Quantiles, Vocabulary, vocabulary

SHARES = np.linspace(0, 1, 201)
values = st.lists(st.floats(-1e150, 1e150) | st.just(np.nan), max_size=20).map(lambda drawn: np.array(drawn, float))


def of(numbers):
    return Quantiles.of(numbers[:, None])


def in_a_tree(parts):
    half = len(parts) // 2
    return in_a_tree(parts[:half]).merge(in_a_tree(parts[half:])) if half else parts[0]


@given(values, values, values)
def test_small_merges_obey_the_laws_and_equal_numpy(a, b, c):
    whole = np.concatenate([a, b, c, [1.0]])
    expected, last = of(whole).at(SHARES), of(np.append(c, 1.0))
    assert_array_equal(of(a).merge(of(b)).merge(last).at(SHARES), expected)
    assert_array_equal(last.merge(of(b).merge(of(a))).merge(of(a[:0])).at(SHARES), expected)
    assert_allclose(expected[:, 0], np.nanquantile(whole, SHARES), rtol=0, atol=1e-14 * np.nanmax(abs(whole)))


@pytest.mark.parametrize("parts", [1, 7])
def test_exact_to_100_000_values(parts):
    numbers = np.random.default_rng(0).lognormal(size=100_000)
    summary = reduce(Quantiles.merge, map(of, np.array_split(np.append(numbers, [np.nan] * 50), parts)))
    assert_allclose(summary.at(SHARES)[:, 0], np.quantile(numbers, SHARES), rtol=1e-14)
    assert summary.rank_error == 0


@pytest.mark.parametrize("parts", [1, 9, 60])
@pytest.mark.parametrize("order", ["rising", "falling", "random"])
def test_ranks_stay_within_the_recorded_bound(order, parts):
    count = 1_200_001
    ranks = np.random.default_rng(0).permutation(count) if order == "random" else np.arange(count)
    summaries = list(map(of, np.array_split(ranks[:: -1 if order == "falling" else 1].astype(float), parts)))
    for summary in (reduce(Quantiles.merge, summaries), in_a_tree(summaries)):
        error = abs(summary.at(SHARES)[:, 0] - SHARES * (count - 1)).max() / count
        assert error <= summary.rank_error[0] + 1e-12
        assert summary.rank_error[0] < 1e-4


def test_the_bound_holds_at_a_trillion_values():
    summary = of(np.arange(90_001.0))
    for _ in range(24):
        summary = summary.merge(summary)
    assert summary.rank_error[0] < 1e-4
    assert_allclose(summary.at(SHARES)[:, 0], SHARES * 90_000, atol=9)


def test_weights_count_as_repeats():
    levels, weights = np.array([5.0, np.nan, 1, 3, 9]), np.array([70_000, 4, 200_001, 0, 13])
    summary = Quantiles.of(levels[:, None], weights[:, None])
    assert_array_equal(summary.at(SHARES)[:, 0], np.nanquantile(levels.repeat(weights), SHARES))


def test_no_values_give_no_quantile():
    assert np.isnan(of(np.array([np.nan])).at([0.5])).all()


@given(st.lists(st.lists(st.sampled_from(["a", "é", "", None])), min_size=1))
def test_vocabularies_add_up(parts):
    summaries = [Vocabulary.of(pa.array(part, pa.string())) for part in parts]
    expected = Counter(text for part in parts for text in part if text is not None)
    assert in_a_tree(summaries).counts("") == reduce(Vocabulary.merge, summaries[::-1]).counts("") == expected


def test_a_vocabulary_is_bounded(monkeypatch):
    monkeypatch.setattr(vocabulary, "LIMIT", 2)
    with pytest.raises(BadValues, match="more than 2 distinct values"):
        Vocabulary.of(pa.array(["a", "b"])).merge(Vocabulary.of(pa.array(["c"]))).counts("")


def test_processes_give_the_bytes_of_threads(project, monkeypatch):
    values = np.random.default_rng(0).normal(size=(400, 3)).round(3)
    project.add("in.csv", "a,b,c\n" + "".join(f"{a},{b},{c}\n" for a, b, c in values))
    stages = [{"impute": {"with": "median"}}, {"clip": {"quantiles": [0.1, 0.9]}}]
    project.build("in.csv", *stages)
    on_threads = project.digests()
    shutil.rmtree(project.out)
    monkeypatch.setattr("zeromean.run.build._repays_processes", lambda *sizes: True)
    project.run()
    assert project.digests() == on_threads
    assert project.fitted("b", "clip")["high"] == pytest.approx(np.quantile(values[:, 1], 0.9), rel=1e-12)
