import math
from typing import Annotated, Any, Literal

import numpy as np

from zeromean.core.batch import Floats
from zeromean.core.graph import Graph, NoOperator
from zeromean.core.schema import Column, Range
from zeromean.core.stage import Params, ValueStage, about, divisor
from zeromean.core.wording import number, shifted_and_scaled
from zeromean.summaries import Moments, Quantiles

FORMULAS = {
    "z-score": "(x - mean) / std",
    "min-max": "a + (x - min) (b - a) / (max - min)",
    "mean": "(x - mean) / (max - min)",
    "max-abs": "x / max |x|",
    "robust": "(x - median) / interquartile range",
    "unit-length": "x / the sample's norm",
}
PRESETS = {
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "clip": ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)),
    "half": (0.5, 0.5),
}
_QUARTILES = (0.25, 0.5, 0.75)
_CHOOSE_A_METHOD = "means different formulas to different people. Choose one:" + "".join(
    f"\n    {method + ':':13}{formula}" for method, formula in FORMULAS.items()
)
_VAGUE = ("normalization", "normalisation", "normalize", "normalise", "scaling", "归一化", "正则化", "规范化")
_STANDARD = ("standardization", "standardisation", "standardize", "standardise", "standard", "标准化")
_CHOICES = {"method": FORMULAS}
_CONFUSIONS = dict.fromkeys(_VAGUE, _CHOOSE_A_METHOD) | dict.fromkeys(
    _STANDARD, "is called z-score here: (x - mean) / std."
)


class Normalize(ValueStage, frozen=True):
    """Centre and scale: (x - center) / scale. Most methods use the statistics of a `fit-stats` before it."""

    confusions, choices = _CONFUSIONS, _CHOICES

    method: Annotated[
        Literal["z-score", "min-max", "mean", "max-abs", "robust", "unit-length"], about("The formula.")
    ] = "z-score"
    range: Annotated[tuple[float, float], about("For `min-max`: the output range [a, b].")] = (0.0, 1.0)
    norm: Annotated[Literal["l2", "l1", "max"], about("For `unit-length`: the norm.")] = "l2"
    mean: Annotated[
        float | tuple[float, ...] | None, about("A fixed mean, or one for each channel. Nothing is fitted.")
    ] = None
    std: Annotated[float | tuple[float, ...] | None, about("A fixed std, or one for each channel.")] = None
    preset: Annotated[
        Literal["imagenet", "clip", "half"] | None,
        about("The fixed mean and std of ImageNet or CLIP. `half` is 0.5 for both."),
    ] = None
    per: Annotated[
        Literal["dataset", "sample"],
        about("`dataset` uses train's statistics, and `sample` each row's or image's own."),
    ] = "dataset"

    def __post_init__(self) -> None:
        if (self.mean is None) != (self.std is None):
            raise ValueError("give both `mean` and `std`, or neither.")
        if self.preset and self.mean is not None:
            raise ValueError("give `preset`, or `mean` and `std`, but not both.")
        if self.constants and (self.method != "z-score" or self.per == "sample"):
            raise ValueError("a given mean and std leave nothing for `method` or `per` to choose. Remove them.")
        if self.std is not None and not (
            np.min(self.std, initial=1) > 0 and np.isfinite(np.r_[self.mean, self.std]).all()
        ):
            raise ValueError("`std` must be above zero, and `mean` and `std` finite.")
        if self.range != (0, 1) and self.method != "min-max":
            raise ValueError("`range` belongs to min-max. Add `method: min-max`.")
        if self.norm != "l2" and self.method != "unit-length":
            raise ValueError("`norm` belongs to unit-length. Add `method: unit-length`.")
        if not self.range[0] < self.range[1]:
            raise ValueError("`range` is [low, high], with low below high.")

    @property
    def constants(self) -> tuple[object, object] | None:
        """The fixed mean and std, if the options give them."""
        if self.preset:
            return PRESETS[self.preset]
        return None if self.mean is None else (self.mean, self.std)

    def elementwise(self) -> bool:
        return self.per == "dataset" and self.method != "unit-length"

    def prefers_images(self) -> bool:
        return not self.elementwise() or self.constants is not None

    def invertible(self) -> bool:
        return self.elementwise()

    def parameters(self) -> tuple[str, ...]:
        return ("center", "scale") if self.elementwise() else ()

    def needs(self, column: Column) -> type[Quantiles] | None:
        return Quantiles if self.elementwise() and self.method == "robust" else None

    def needs_stats(self) -> bool:
        return self.elementwise() and not self.constants and self.method != "robust"

    def fit(self, summary: Quantiles) -> Params:
        return {**_robust(summary.at(_QUARTILES)), "rank-error": summary.rank_error}

    def given(self, column: Column, stats: Params) -> Params:
        if self.constants:
            mean, std = (np.array(constant, np.float64, ndmin=1) for constant in self.constants)
            _check_constants(mean, std, column)
            return {"center": mean, "scale": std}
        return self._from_stats(stats) if self.elementwise() else {}

    def _from_stats(self, stats: Params) -> Params:
        mean, low, high = stats["mean"], stats["min"], stats["max"]
        center, scale = {
            "z-score": (mean, stats["std"]),
            "min-max": (low, high - low),
            "mean": (mean, high - low),
            "max-abs": (np.zeros_like(mean), np.maximum(abs(low), abs(high))),
        }[self.method]
        return {"center": center, "scale": divisor(scale)}

    def _of_samples(self, samples: Floats) -> Params:
        """The centre and scale of each row of `samples`."""
        if self.method == "robust":
            is_empty = np.isnan(samples).all(1, keepdims=True)  # it stays missing, and NumPy would warn of it
            return _robust(np.nanquantile(np.where(is_empty, 0.0, samples), _QUARTILES, axis=1))
        if self.method == "unit-length":
            sizes = np.nan_to_num(abs(samples))
            largest = divisor(sizes.max(1))
            sizes /= largest[:, None]  # so that squares neither overflow nor vanish
            relative = {"l2": np.sqrt(np.square(sizes).sum(1)), "l1": sizes.sum(1), "max": sizes.max(1)}[self.norm]
            return {"center": np.zeros(len(samples)), "scale": divisor(largest * relative)}
        moments = Moments.of(samples.T)
        return self._from_stats({"mean": moments.mean, "std": moments.std(), "min": moments.min, "max": moments.max})

    def apply(self, values: Floats, center: Floats | float = 0.0, scale: Floats | float = 1.0) -> Floats:
        if not self.elementwise():
            samples = np.ascontiguousarray(values).reshape(len(values), math.prod(values.shape[1:]))
            params, shape = self._of_samples(samples), (-1, *[1] * (values.ndim - 1))
            center, scale = params["center"].reshape(shape), params["scale"].reshape(shape)
        result = values - center
        result /= scale
        low, high = self.range
        return result if self.range == (0, 1) else result * (high - low) + low

    def invert(self, values: Floats, center: Floats, scale: Floats) -> Floats:
        low, high = self.range
        return (values - low) / (high - low) * scale + center

    def range_after(self, before: Range | None) -> Range | None:
        bounded = {"min-max": self.range, "mean": (-1.0, 1.0), "max-abs": (-1.0, 1.0), "unit-length": (-1.0, 1.0)}
        return bounded.get(self.method)

    def affine(self, center: Any = None, scale: Any = None) -> tuple[Floats, Floats] | None:
        if not self.elementwise():
            return None
        low, high = self.range
        return center - low * scale / (high - low), scale / (high - low)

    def shows_fit(self) -> bool:
        return self.method == "robust"  # the others follow from fit-stats or from the options

    def outcome(self) -> str:
        known = {"z-score": "mean 0, std 1", "robust": "median 0, interquartile range 1"}
        return "" if self.constants else known.get(self.method, "")

    def formula(self) -> str:
        if self.constants:
            return shifted_and_scaled(*self.constants)
        low, high = self.range
        stretch = "" if self.range == (0, 1) else f"{number(low)} + {number(high - low)} "
        rule = f"{stretch}(x - min) / (max - min)" if self.method == "min-max" else FORMULAS[self.method]
        return rule + (", for each sample alone" if self.per == "sample" else "")

    def onnx(self, graph: Graph, values: str, column: Column, center: Any = None, scale: Any = None) -> str:
        if not self.elementwise():
            center, scale = self._onnx_of_samples(graph, values, list(range(1, len(column.shape) + 1)))
            scale = graph.op("Where", graph.op("Equal", scale, 0.0), 1.0, scale)
        result = graph.op("Div", graph.op("Sub", values, center), scale)
        low, high = map(float, self.range)
        return result if (low, high) == (0, 1) else graph.op("Add", graph.op("Mul", result, high - low), low)

    def _onnx_of_samples(self, graph: Graph, x: str, axes: list[int]) -> tuple[Any, str]:
        """Each sample's own centre and scale, over the values that it has."""

        def reduced(kind: str, values: str, neutral: float = 0.0) -> str:
            return graph.op(f"Reduce{kind}", graph.fill(values, neutral), axes)

        def average(values: str) -> str:
            return graph.op("Div", reduced("Sum", values), reduced("Sum", graph.cast(graph.op("Equal", x, x))))

        method = self.norm if self.method == "unit-length" else self.method
        if method == "robust":
            raise NoOperator("it has no quantiles for `per: sample`")
        if method in ("max", "max-abs", "l1"):
            return 0.0, reduced("Sum" if method == "l1" else "Max", graph.op("Abs", x))
        if method == "l2":
            return 0.0, graph.op("Sqrt", reduced("Sum", graph.op("Mul", x, x)))
        low, high = reduced("Min", x, np.inf), reduced("Max", x, -np.inf)
        if method == "min-max":
            return low, graph.op("Sub", high, low)
        mean = graph.op("Add", low, average(graph.op("Sub", x, low)))  # exact for a constant sample
        if method == "mean":
            return mean, graph.op("Sub", high, low)
        centred = graph.op("Sub", x, mean)
        return mean, graph.op("Sqrt", average(graph.op("Mul", centred, centred)))


def _robust(quartiles: Floats) -> Params:
    return {"center": quartiles[1], "scale": divisor(quartiles[2] - quartiles[0])}


def _check_constants(mean: Floats, std: Floats, column: Column) -> None:
    channels = column.shape[-1]
    if channels is not None and {len(mean), len(std)} - {1, channels}:
        remedy = "Set `color: rgb` in load, or give one for each." if column.is_image else "Give one for each."
        raise ValueError(f"there are {max(len(mean), len(std))} constants for {channels} channels or columns. {remedy}")
    if column.range is None:
        return
    low, high = column.range
    fact = f"mean {mean.tolist()} and std {std.tolist()} do not fit values from {low:g} to {high:g}."
    if high - low >= 255 and abs(mean).max() <= 1 and std.max() < 1:
        raise ValueError(f"{fact} They are for values from 0 to 1: put `to-unit-range` before this stage.")
    if mean.min() < low - (high - low) or mean.max() > high + (high - low):
        raise ValueError(f"{fact} Remove the `to-unit-range` before this stage, or scale the constants likewise.")
