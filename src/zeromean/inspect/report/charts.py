"""The report's pictures. None holds a name from the data: the page sets those as text, in the reader's fonts."""

import io
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from zeromean.core.batch import Array, Floats

#: One for each split. They are Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9")
_INK, _BINS, _THUMBNAIL = "#5b6675", 40, 160
#: A lone bar this many times as high as any other is cut off, or padding would flatten all else.
_SPIKE = 3
#: The first split's histogram is filled, and the others are outlines over it.
_FIRST_SPLIT: dict[str, Any] = {"fill": True, "alpha": 0.6, "linewidth": 0.0}
_OTHER_SPLIT: dict[str, Any] = {"fill": False, "alpha": 0.75, "linewidth": 0.8}
_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "zeromean",  # the same build gives the same page
    "axes.edgecolor": "#c4ccd6",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.formatter.limits": (-4, 5),
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}


def bin_edges(values: Floats) -> Floats:
    """Even bins, but for data on few levels, such as pixels, each edge moves to halfway between two of them.

    Otherwise bins would hold unequal numbers of levels, and draw a comb that is not in the data.
    """
    levels = np.unique(values)
    if len(levels) < 2:
        middle = levels[0] if len(levels) else 0.0
        return np.asarray(middle + np.linspace(-1, 1, 22) * max(abs(middle), 1))
    bins = min(_BINS, max(int(len(values) ** 0.5), 8))
    edges = np.unique(np.linspace(levels[0], levels[-1], bins + 1))
    if len(edges) < len(levels) <= min(len(values) // 8, 4096):
        between = (levels[1:] + levels[:-1]) / 2
        bounds = np.r_[2 * levels[0] - between[0], between, 2 * levels[-1] - between[-1]]
        inner = bounds[np.searchsorted(levels, edges[1:-1])]
        return np.unique(np.r_[bounds[0], inner, bounds[-1]])
    return edges


@matplotlib.rc_context(_STYLE)
def distributions(panels: dict[str, list[Floats]], cuts_spike: bool = False) -> bytes:
    """Histograms side by side. `panels` has, for each title, the values of each split."""
    figure = Figure((4.6, 1.65))
    figure.subplots_adjust(0.04, 0.22, 0.96, 0.86, wspace=0.16)
    for axes, (title, splits) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        edges = bin_edges(np.concatenate(splits))
        highest = np.zeros(len(edges) - 1)
        for number, (values, colour) in enumerate(zip(splits, cycle(COLOURS))):
            if len(values):
                heights = np.histogram(values, edges)[0] / len(values) / (np.diff(edges) / (edges[-1] - edges[0]))
                highest = np.maximum(highest, heights)
                axes.stairs(heights, edges, color=colour, **(_OTHER_SPLIT if number else _FIRST_SPLIT))
        if cuts_spike and np.count_nonzero(highest) > 2 and highest.max() > _SPIKE * np.sort(highest)[-2]:
            axes.set_ylim(0, 1.5 * np.sort(highest)[-2])
            title += ", peak cut off"
        axes.set(title=title, yticks=[])
        axes.spines["left"].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(4))
    return _svg(figure)


@matplotlib.rc_context(_STYLE)
def overview(means: list[list[float]], stds: list[list[float]]) -> bytes:
    """The mean and std of every column, for each split."""
    figure = Figure((12, 2.4), layout="constrained")
    for axes, title, splits in zip(figure.subplots(1, 2), ("mean", "std"), (means, stds), strict=True):
        _series(axes, splits, linestyle="", marker=".", markersize=3, rasterized=True)
        axes.set(title=f"{title} of each column, as written", xlabel="column, in order")
    return _svg(figure)


@matplotlib.rc_context(_STYLE)
def class_sizes(counts: list[list[float]], noun: str) -> bytes:
    figure = Figure((12, 2.4), layout="constrained")
    axes = figure.subplots()
    _series(axes, counts, drawstyle="steps-mid", linewidth=1)
    axes.set(title=f"{noun} of each class", xlabel="class, from the largest in train to the smallest", ylim=(0, None))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _svg(figure)


def _series(axes: Axes, splits: Sequence[Sequence[float]], **style: Any) -> None:
    for number, (values, colour) in enumerate(zip(splits, cycle(COLOURS))):
        axes.plot(values, color=colour, zorder=2 if number else 3, **style)


def _svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=130, metadata={"Date": None}, transparent=True)
    return buffer.getvalue()


def thumbnail(image: Array, low: float, high: float, side: int = _THUMBNAIL) -> Image.Image:
    """`low` is drawn black and `high` white. It shows the first three channels, or with fewer the first."""
    planes = image[..., :3] if image.shape[2] >= 3 else image[..., 0]
    shares = np.nan_to_num((planes - low) / ((high - low) or 1)).clip(0, 1)
    picture = Image.fromarray((shares * 255).round().astype(np.uint8))
    picture.thumbnail((side, side))
    return picture


def png(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "PNG")
    return buffer.getvalue()
