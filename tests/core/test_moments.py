import statistics
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from zeromean.summaries import Histogram, Moments


def of(values):
    return Moments.of(np.array(values, float).reshape(-1, 1))


@st.composite
def hostile_pieces(draw):
    """Small spreads on large offsets, at any scale, with gaps and empty pieces."""
    offset, scale = draw(st.sampled_from([0, 1e4, -1.7e9])), draw(st.sampled_from([1e-20, 1, 1e100]))
    value = st.integers(-1000, 1000).map(lambda step: (offset + step / 8) * scale) | st.just(np.nan)
    return draw(st.lists(st.lists(value, max_size=12), min_size=1, max_size=6))


@given(hostile_pieces())
def test_any_order_of_merging_gives_the_exact_figures(pieces):
    values = [value for piece in pieces for value in piece if not np.isnan(value)]
    summaries = list(map(of, pieces))
    from_the_right = reduce(lambda total, summary: summary.merge(total), summaries[::-1])
    for total in (reduce(Moments.merge, summaries), reduce(Moments.merge, summaries[::-1]), from_the_right):
        assert (total.count[0], total.missing[0]) == (len(values), sum(map(len, pieces)) - len(values))
        if values:
            assert (total.min[0], total.max[0]) == (min(values), max(values))
            assert_allclose(total.mean, statistics.mean(values), atol=4e-15 * max(map(abs, values)))
            assert_allclose(total.std(), statistics.pstdev(values), 1e-6)
        else:
            assert np.isnan([total.mean, total.std(), total.min]).all()


def test_an_empty_summary_changes_nothing():
    some = of([0.1, 0.7, 5])
    for merged in (some.merge(of([])), of([np.nan]).merge(some)):
        assert (merged.mean, merged.squares) == (some.mean, some.squares)


def test_a_constant_has_exactly_no_spread():
    total = of([0.1] * 7).merge(of([0.1] * 100_003))
    assert (total.mean[0], total.std()[0]) == (0.1, 0)


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 1), ("uint8", 3), ("uint8", 5), ("uint16", 2)])
@pytest.mark.parametrize("masked", [False, True])
def test_a_histogram_stands_in_for_its_pixels(dtype, channels, masked):
    random = np.random.default_rng(0)
    pixels = random.integers(np.iinfo(dtype).max + 1, size=(500, channels), dtype=dtype)
    valid = random.random(pixels.shape) > 0.3 if masked else None
    halves = [Histogram.of(pixels[rows], valid[rows] if masked else None) for rows in (slice(123), slice(123, None))]
    histogram = halves[0].merge(halves[1])
    moments = Moments.of(histogram.values(), histogram.counts)
    expected = np.ma.array(pixels, mask=~valid if masked else False)
    assert_array_equal(moments.count, expected.count(0))
    assert_array_equal(moments.missing, 500 - expected.count(0))
    assert_allclose([moments.mean, moments.std(1)], [expected.mean(0), expected.std(0, ddof=1)], 1e-13)
