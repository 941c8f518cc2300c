"""Reads a build once, for exact statistics of what was written and a sample of it to draw.

"After" is the values as they were written. "Before" is the same values with the scaling undone by `Transform.invert`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from zeromean.core.batch import Array, Floats
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Schema, images_in
from zeromean.core.wording import channel_names
from zeromean.inspect.report.tally import Blocks, Statistics, Tally, statistics_of
from zeromean.plan.output import Output, values_in
from zeromean.plan.step import Step
from zeromean.record.manifest import Manifest
from zeromean.record.params import ParamsFile, stage_of
from zeromean.routing.write import Write
from zeromean.serve.dataset import Dataset
from zeromean.serve.transform import Transform

#: The most values that are read at a time.
_BATCH_VALUES = 1 << 21
#: The limits of the sample that is drawn, for a table and for images.
_SAMPLE_ROWS, _SAMPLE_VALUES = 100_000, 1 << 22
_SAMPLE_IMAGES, _SAMPLE_PIXELS = 512, 1 << 18
#: Images are thinned out to about these sides, for the sample and for the examples.
_LARGEST_SAMPLE, _THUMBNAIL = 512, 360
_EXAMPLES, _CHARTS, _MOST_CLASSES = 12, 12, 50


class Example(NamedTuple):
    """One row. Its images and masks have their channels last, and are thinned out to about a thumbnail's size."""

    written: dict[str, Any]
    #: Each image with its scaling undone.
    before: dict[str, Array]


class SplitMeasurements(NamedTuple):
    rows: int
    #: By channel or column: the statistics as written, and samples of the values.
    figures: dict[str, Statistics]
    after: dict[str, Floats]
    before: dict[str, Floats]
    examples: list[Example]
    #: The rows of each class, and its boxes.
    classes: dict[str, int]
    boxes: dict[str, int]


class _Rows(Dataset):
    def views(self) -> Iterator[dict[str, Array]]:
        """Read-only batches of one row. A copy of a huge picture would double the memory."""
        return (self._on_read(self._stored.view(number), draw_seed=lambda: 0) for number in range(len(self)))


class Measurements:
    def __init__(self, location: str, plugins: str | None) -> None:
        self.location, self.params, self.manifest = location, ParamsFile.read(location), Manifest.read(location)
        self.written: Schema = self.params.written
        self._plugins = plugins
        self.images = images_in(self.written)
        self.has_images = bool(self.images)
        self._layout = Output(stage_of(self.params.stages[-1], Write), self.written)
        #: Why the values cannot be shown as they were before, if so.
        self.no_before = ""
        self.transform: Transform | None = None
        try:
            self.transform = Transform.load(location, plugins)
        except ZeromeanError as error:
            self._give_up_before(error)
        numbers = [name for name, column in self.written.items() if column.kind == "number" and column.role != "id"]
        # Beside images, a class number is not a measurement.
        self._numeric = [name for name in numbers if not (self.has_images and name == self._target)]
        grouped_by = {step.key for step in self.steps}
        self._text_keys = [name for name in self.written if name in grouped_by and name not in self._numeric]
        self.splits = {name or "written": self._read(name) for name in self.manifest.split_names}
        self.train = next(iter(self.splits.values()))

    def _give_up_before(self, error: ZeromeanError) -> None:
        self.transform = None
        self.no_before = f"The distributions and samples are shown as written only: {error}"

    @property
    def steps(self) -> tuple[Step, ...]:
        """The transform's steps, or none if it cannot be used."""
        return self.transform.plan.all_steps if self.transform else ()

    def entries(self, name: str) -> list[str]:
        """The names of a column's channels or entries. A scalar column has only its own name."""
        column = self.written.get(name) or self.params.loaded[name]
        if not column.shape:
            return [name]
        length = column.shape[-1] or 1
        if column.is_image:
            is_first = name in self.images[:1] or not self.images
            return [channel if is_first else f"{name}: {channel}" for channel in channel_names(length)]
        return list(column.names) or [f"{name}[{index}]" for index in range(length)]

    @cached_property
    def loaded(self) -> dict[str, Statistics]:
        """The train split as the build measured it: as loaded, but after the image stages that come first."""
        keys, found = ("count", "missing", "mean", "std", "min", "max"), dict[str, Statistics]()
        for name, fitted in self.params.stages[0].fitted.items():
            table = np.array([fitted[key] for key in keys], np.float64).reshape(len(keys), -1)
            names = self.entries(name) if self.params.loaded[name].shape else [name]
            found |= dict(zip(names, statistics_of(*table), strict=False))
        return found

    def drift(self, name: str) -> float:
        """The largest distance of another split's mean from train's, in train's stds."""
        train = self.train.figures[name]
        means = [split.figures[name].mean for split in self.splits.values() if name in split.figures]
        return float(np.nan_to_num(abs(np.subtract(means, train.mean)) / (train.std or 1)).max())

    @cached_property
    def features(self) -> list[str]:
        """The channels or columns that the stages worked on, or all if there are none."""
        names = [name for name, statistics in self.train.figures.items() if statistics.values]
        return [name for name in names if name in self.loaded] or names

    @cached_property
    def charted(self) -> list[str]:
        """The features that get a chart: all if they are few, else those that differ most between the splits."""
        most = 2 * _CHARTS if len(self.features) <= 2 * _CHARTS else _CHARTS
        chosen = set(sorted(self.features, key=self.drift, reverse=True)[:most])
        return [name for name in self.features if name in chosen]

    def _read(self, split: str) -> SplitMeasurements:
        dataset = _Rows(self.location, split=split, plugins=self._plugins)
        width = sum(map(values_in, self.written.values()))
        sampled = self._sampled_rows(len(dataset), width)
        shown = sampled[np.linspace(0, len(sampled) - 1, _EXAMPLES).astype(int)]
        tally = Tally(values_a_row=_SAMPLE_PIXELS // len(sampled) if self.has_images else 1)
        examples, start = [], 0
        for batch in dataset.batches(_BATCH_VALUES // width) if width < _BATCH_VALUES else dataset.views():
            numbers = {name: self._channels_last(name, batch[name]) for name in self._numeric if name in batch}
            tally.measure(self._blocks(numbers))
            if self._target in batch:
                tally.count(batch[self._target], max(len(self.written[self._target].names), _MOST_CLASSES))

            rows = start + np.arange(len(next(iter(batch.values()))))
            start += len(rows)
            picked = np.flatnonzero(np.isin(rows, sampled))
            if not len(picked):
                continue
            after = {name: _floats(self._subsampled(name, values)[picked]) for name, values in numbers.items()}
            before = self._undone(after, {name: batch[name][picked] for name in self._text_keys if name in batch})
            tally.sample(tally.after, self._blocks(after), len(picked))
            tally.sample(tally.before, self._blocks(before), len(picked))
            for index in np.flatnonzero(np.isin(rows[picked], shown)):
                row = {name: cells[picked[index]] for name, cells in batch.items()}
                images_before = {name: before[name][index] for name in self.images if name in before}
                examples.append(self._example(row, images_before))

        recorded = self.manifest.splits[split]
        classes = recorded.classes or self._by_class_name(tally.classes)
        samples = _joined(tally.after), _joined(tally.before)
        return SplitMeasurements(len(dataset), tally.figures(), *samples, examples, classes, recorded.boxes)

    def _sampled_rows(self, rows: int, width: int) -> Array:
        """The sorted numbers of the rows that are drawn. A row has `width` values."""
        most = _SAMPLE_IMAGES if self.has_images else min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // width, _EXAMPLES))
        return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))

    @cached_property
    def _target(self) -> str:
        """The column that may hold classes."""
        targets = (name for name, column in self.written.items() if column.role == "target" and not column.shape)
        return next((name for name in targets if not self.written[name].dtype.startswith("float")), "")

    def _by_class_name(self, counts: Counter[Any]) -> dict[str, int]:
        if counts and (names := self.written[self._target].names):
            return {name: counts[number] for number, name in enumerate(names)}
        if len(counts) > _MOST_CLASSES:
            return {}
        return {str(key).removesuffix(".0"): counts[key] for key in sorted(counts)}

    def _undone(self, columns: dict[str, Floats], keys: dict[str, Any]) -> dict[str, Floats]:
        """The columns with their scaling undone. `keys` are the columns by whose groups they were scaled."""
        if self.transform is None or not columns:
            return {}
        try:
            with np.errstate(all="ignore"):
                laid_out = {name: self._layout.laid_out(self.written[name], cells) for name, cells in columns.items()}
                loaded = self.transform.invert(laid_out | keys)
        except ZeromeanError as error:
            self._give_up_before(error)
            return {}
        numbers = {name: column for name, column in self.params.loaded.items() if column.kind == "number"}
        return {name: self._layout.restored(numbers[name], _floats(loaded[name])) for name in loaded if name in numbers}

    def _channels_last(self, name: str, cells: Array) -> Array:
        return self._layout.restored(self.written[name], cells)

    def _subsampled(self, name: str, cells: Array) -> Array:
        """Of very large images, every few pixels are enough to draw."""
        if not self.written[name].on_grid:
            return cells
        step = max(max(cells.shape[1:3]) // _LARGEST_SAMPLE, 1)
        return cells[:, ::step, ::step]

    def _example(self, row: dict[str, Any], before: dict[str, Array]) -> Example:
        written = {}
        for name, cell in row.items():
            column = self.written[name]
            if column.on_grid:
                written[name] = _thinned(self._channels_last(name, cell[None])[0])
            elif column.kind == "boxes":  # as shares of the image, which hold for its thumbnail too
                height, width, _ = self.written[column.follows or ""].shape
                written[name] = cell / np.array([width, height] * 2)
            else:
                written[name] = cell.copy() if isinstance(cell, np.ndarray) else cell
        return Example(written, {name: _thinned(image) for name, image in before.items()})

    def _blocks(self, columns: Mapping[str, Array]) -> Blocks:
        """One block for all scalar columns, and one for each tensor, which must have its channels last."""
        if scalars := {name: values for name, values in columns.items() if values.ndim == 1}:
            yield tuple(scalars), np.array(list(scalars.values()), np.float64).T
        for name, values in columns.items():
            if values.ndim > 1:
                yield tuple(self.entries(name)), _by_entry(values)


def _by_entry(values: Array) -> Array:
    """Reshapes to (values, channels). For one row that makes no copy, wherever its channels lie in memory."""
    if values.flags.c_contiguous:
        return values.reshape(-1, values.shape[-1])
    return np.moveaxis(values, -1, 0).reshape(values.shape[-1], -1).T


def _thinned(image: Array) -> Floats:
    step = max(max(image.shape[:2]) // _THUMBNAIL, 1)
    return image[::step, ::step].astype(np.float64)


def _floats(cells: Any) -> Floats:
    return np.asarray(cells, np.float64)


def _joined(samples: dict[str, list[Floats]]) -> dict[str, Floats]:
    return {name: np.concatenate(parts) for name, parts in samples.items()}
