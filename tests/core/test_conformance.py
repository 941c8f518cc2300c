import msgspec
import numpy as np
import pytest
from project import ROOT

from zeromean import ImageStage, ValueStage
from zeromean.pipeline.names import STAGES
from zeromean.summaries import Moments
from zeromean.testing import check_stage

METHODS = ["z-score", "min-max", "mean", "max-abs", "robust", "unit-length"]
CASES = {
    "resize": [
        {"shorter": 6},
        {"size": [20, 7]},
        {"shorter": 5, "filter": "lanczos"},
        {"shorter": 5, "filter": "nearest"},
    ],
    "center-crop": [{"size": 5}, {"size": [15, 4]}],
    "pad": [{"size": 16}],
    "tile": [{"size": 4}, {"size": [6, 4], "stride": 3, "edge": "drop"}],
    "to-unit-range": [{}, {"from": [-1, 300]}],
    "impute": [
        {},
        {"with": "median", "indicator": True},
        {"with": 7},
        {"with": "most-frequent", "columns": ["b", "kind"]},
    ],
    "clip": [{"quantiles": [0.1, 0.9]}, {"to": [0.3, None]}],
    "log1p": [{}],
    "fit-stats": [{}, {"per": "all", "ddof": 1}, {"per": "pixel"}, {"by": "kind"}],
    "normalize": [
        *({"method": method, "per": per} for method in METHODS for per in ("dataset", "sample")),
        {"method": "min-max", "range": [-1, 1]},
        {"preset": "imagenet"},
        {"mean": 2, "std": 3},
    ],
    "encode": [
        {},
        {"as": "ordinal", "order": ["z", "x", "y"], "missing": "category"},
        {"min-count": 2, "missing": "category"},
        {"as": "multi-hot", "separator": " "},
        {"as": "frequency"},
        {"as": "target"},
    ],
    "stack": [{}, {"shape": [1, 3], "columns": ["a", "b", "c"]}],
    "dedupe": [{}, {"by": "kind"}],
    "sample": [{"share": 0.5}],
    "filter": [{"keep": "b > 0.5 or kind == 'x'"}],
    "derive": [{"expressions": {"a": "log(a)", "d": "a / b if kind == 'x' else None", "kind": "upper(kind)"}}],
    "dates": [{"columns": "b", "format": "%s", "parts": ["year", "timestamp"], "cyclic": "hour"}],
    "drop": [{"columns": ["a", "kind"]}],
    "power": [{}, {"method": "box-cox", "columns": ["a", "b"]}],
    "quantile-transform": [{"count": 20}, {"to": "normal", "columns": ["a", "b"]}],
    "bin": [{}, {"count": 3, "strategy": "uniform"}, {"edges": [0.5]}],
    "pca": [{"columns": ["a", "c"]}, {"columns": ["a", "c"], "components": 2, "whiten": True}],
}


def test_every_stage_that_computes_has_a_case():
    assert set(CASES) == set(STAGES) - {"load", "split", "shuffle", "write"}


@pytest.mark.parametrize(("word", "options"), [(word, case) for word in CASES for case in CASES[word]], ids=str)
def test_built_in_stages_conform(word, options):
    check_stage(msgspec.convert(options, STAGES[word]))


@pytest.mark.parametrize("path", sorted(ROOT.glob("stages/*.py")), ids=lambda path: path.name)
def test_the_projects_stages_conform(path):
    check_stage(path)


class CentresEachBatch(ValueStage, frozen=True):
    """Learns from the batch in hand."""

    def apply(self, values):
        return values - np.nanmean(values, 0)


class MixesColumns(ValueStage, frozen=True):
    """Claims to work value by value."""

    def elementwise(self):
        return True

    def apply(self, values):
        return values / np.nansum(values, -1, keepdims=True)


class FillsGaps(ValueStage, frozen=True):
    """Hides missing values."""

    def apply(self, values):
        return np.nan_to_num(values)


class WrongInverse(ValueStage, frozen=True):
    """Does not come back."""

    def apply(self, values):
        return values * 2

    def invert(self, values):
        return values - 2


class AveragedMeans(Moments):
    def merge(self, other):
        return AveragedMeans(**vars(self) | {"mean": (np.nan_to_num(self.mean) + other.mean) / 2})


class AveragesMeans(ValueStage, frozen=True):
    """Merges with no regard for the counts."""

    def needs(self, column):
        return AveragedMeans

    def fit(self, summary):
        return {"mean": summary.mean}

    def apply(self, values, mean):
        return values - mean


class ForgetsTheMask(ImageStage, frozen=True):
    """Crops the image alone."""

    def apply(self, picture):
        yield picture._replace(image=picture.image[:4], valid=picture.valid[:4])


class Blurs(ImageStage, frozen=True):
    """Averages nodata in."""

    def apply(self, picture):
        yield picture._replace(image=picture.image // 2 + np.roll(picture.image, 1, 0) // 2)


@pytest.mark.parametrize(
    ("stage", "promise"),
    [
        (CentresEachBatch, "a different result alone"),
        (MixesColumns, "value by value"),
        (FillsGaps, "must stay NaN"),
        (WrongInverse, "must undo"),
        (AveragesMeans, "depend on the batching"),
        (ForgetsTheMask, "loses the mask"),
        (Blurs, "nodata must not affect"),
    ],
)
@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_the_kit_names_the_broken_promise(stage, promise):
    with pytest.raises(AssertionError, match=promise):
        check_stage(stage())
