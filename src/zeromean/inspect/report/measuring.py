"""One read of a build: exact figures of what was written, and a sample of it to draw."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from zeromean.core.batch import Array, Floats
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Schema, images_in
from zeromean.core.wording import channel_names
from zeromean.plan.output import Output, values_in
from zeromean.record.manifest import Manifest
from zeromean.record.params import ParamsFile, stage_of
from zeromean.routing.write import Write
from zeromean.serve.dataset import Dataset
from zeromean.serve.transform import Transform
from zeromean.summaries import Moments

#: (values, entries) arrays, each with the names of its entries.
Blocks = Iterator[tuple[tuple[str, ...], Floats]]

_BATCH_VALUES, _SAMPLE_VALUES, _SAMPLE_ROWS = 1 << 21, 1 << 22, 100_000
_SAMPLE_IMAGES, _SAMPLE_PIXELS, _THUMBNAIL = 512, 1 << 18, 360
_LARGEST_SAMPLE = 512
_EXAMPLES, _CHARTS, _MOST_CLASSES = 12, 12, 50


class Figures(NamedTuple):
    """Of one channel or column."""

    values: int
    missing: int
    mean: float
    std: float
    min: float
    max: float


class Example(NamedTuple):
    """One row. Its images and masks have their channels last, and are thinned out to about a thumbnail's size."""

    written: dict[str, Any]
    #: Each image with its scaling undone.
    before: dict[str, Array]


class SplitFigures(NamedTuple):
    rows: int
    #: By channel or column, like the samples of the values: as written, and with the scaling undone.
    figures: dict[str, Figures]
    after: dict[str, Floats]
    before: dict[str, Floats]
    examples: list[Example]
    #: The rows of each class, and its boxes.
    classes: dict[str, int]
    boxes: dict[str, int]


class _Rows(Dataset):
    def views(self) -> Iterator[dict[str, Array]]:
        """Batches of one row, which are only looked at. A copy of a huge picture would double the memory."""
        return (self._on_read(self._stored.view(number), int) for number in range(len(self)))


class _Tally:
    """What the batches of one split add up to."""

    def __init__(self, values_a_row: int) -> None:
        self._values_a_row, self._moments = values_a_row, dict[tuple[str, ...], Moments]()
        self.after, self.before = defaultdict[str, list[Floats]](list), defaultdict[str, list[Floats]](list)
        self.classes = Counter[Any]()

    def measure(self, blocks: Blocks) -> None:
        for names, values in blocks:
            step = max(_BATCH_VALUES // len(names), 1)  # a large image is never float64 all at once
            for start in range(0, len(values), step):
                found = Moments.of(np.asarray(values[start : start + step], np.float64, order="F"))
                self._moments[names] = self._moments[names].merge(found) if names in self._moments else found

    def count(self, labels: Array, most: int) -> None:
        """Past `most` values it gives up: they are no classes."""
        if len(self.classes) <= most:
            self.classes.update(each for each in labels.tolist() if each == each and each not in (None, ""))

    def sample(self, samples: dict[str, list[Floats]], blocks: Blocks, rows: int) -> None:
        for names, values in blocks:
            if len(values) > (most := rows * self._values_a_row):
                # Seeded by the place in the split, so that before and after get the same pixels.
                values = values[np.random.default_rng(len(samples[names[0]])).integers(len(values), size=most)]
            for name, column in zip(names, values.T, strict=True):
                samples[name].append(column[np.isfinite(column)])

    def figures(self) -> dict[str, Figures]:
        found: dict[str, Figures] = {}
        for names, own in self._moments.items():
            with np.errstate(all="ignore"):
                std = np.sqrt(own.squares / own.count)  # std() refuses an extreme spread, which a page may show
            found |= zip(names, _figures(own.count, own.missing, own.mean, std, own.min, own.max), strict=True)
        return found


class Measured:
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
            self._without_before(error)
        numbers = {name: each for name, each in self.written.items() if each.kind == "number" and each.role != "id"}
        # Beside images, a class number is no measurement.
        self._numeric = [name for name in numbers if not (self.has_images and name == self._target)]
        grouped_by = {step.key for step in self.transform.plan.steps} if self.transform else set()
        self._text_keys = [name for name in self.written if name in grouped_by and name not in self._numeric]
        names = sorted(self.manifest.splits, key=lambda name: (name != "train", name == "test"))
        self.splits = {name or "written": self._read(name) for name in names}
        self.train = next(iter(self.splits.values()))

    def _without_before(self, error: ZeromeanError) -> None:
        self.transform = None
        self.no_before = f"The distributions and samples are shown as written only: {error}"

    def entries(self, name: str) -> list[str]:
        """The channels or entries of a column, or else its own name."""
        column = self.written.get(name) or self.params.loaded[name]
        if not column.shape:
            return [name]
        length = column.shape[-1] or 1
        if column.is_image:
            is_first = name in self.images[:1] or not self.images
            return [channel if is_first else f"{name}: {channel}" for channel in channel_names(length)]
        return list(column.names) or [f"{name}[{at}]" for at in range(length)]

    @cached_property
    def loaded(self) -> dict[str, Figures]:
        """The train split as the build measured it: as loaded, but after the image stages that come first."""
        keys, found = ("count", "missing", "mean", "std", "min", "max"), dict[str, Figures]()
        for name, own in self.params.stages[0].fitted.items():
            table = np.array([own[key] for key in keys], np.float64).reshape(len(keys), -1)
            names = self.entries(name) if self.params.loaded[name].shape else [name]
            found |= dict(zip(names, _figures(*table), strict=False))
        return found

    def drift(self, name: str) -> float:
        """The largest distance of another split's mean from train's, in train's stds."""
        train = self.train.figures[name]
        means = [split.figures[name].mean for split in self.splits.values() if name in split.figures]
        return float(np.nan_to_num(abs(np.subtract(means, train.mean)) / (train.std or 1)).max())

    @cached_property
    def features(self) -> list[str]:
        """The channels or columns that the stages worked on, or with no such, all."""
        names = [name for name, own in self.train.figures.items() if own.values]
        return [name for name in names if name in self.loaded] or names

    @cached_property
    def charted(self) -> list[str]:
        """Of many features, those that differ most between the splits."""
        most = 2 * _CHARTS if len(self.features) <= 2 * _CHARTS else _CHARTS
        chosen = set(sorted(self.features, key=self.drift, reverse=True)[:most])
        return [name for name in self.features if name in chosen]

    def _read(self, name: str) -> SplitFigures:
        dataset = _Rows(self.location, split=name, plugins=self._plugins)
        width = sum(map(values_in, self.written.values()))
        wanted = _SAMPLE_IMAGES if self.has_images else min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // width, _EXAMPLES))
        sampled = np.sort(np.random.default_rng(0).choice(len(dataset), min(len(dataset), wanted), replace=False))
        shown = sampled[np.linspace(0, len(sampled) - 1, _EXAMPLES).astype(int)]
        tally, examples, start = _Tally(_SAMPLE_PIXELS // len(sampled) if self.has_images else 1), [], 0
        for batch in dataset.batches(_BATCH_VALUES // width) if width < _BATCH_VALUES else dataset.views():
            numbers = {key: self._channels_last(key, batch[key]) for key in self._numeric if key in batch}
            tally.measure(self._blocks(numbers))
            if self._target in batch:
                tally.count(batch[self._target], max(len(self.written[self._target].names), _MOST_CLASSES))
            rows = start + np.arange(len(next(iter(batch.values()))))
            start += len(rows)
            if not len(places := np.flatnonzero(np.isin(rows, sampled))):
                continue
            picked = {key: _floats(self._sparse(key, values)[places]) for key, values in numbers.items()}
            undone = self._undone(picked, {key: batch[key][places] for key in self._text_keys if key in batch})
            tally.sample(tally.after, self._blocks(picked), len(places))
            tally.sample(tally.before, self._blocks(undone), len(places))
            for at in np.flatnonzero(np.isin(rows[places], shown)):
                row = {key: cells[places[at]] for key, cells in batch.items()}
                examples.append(self._example(row, {key: undone[key][at] for key in self.images if key in undone}))
        classes = self.manifest.splits[name].classes or self._named(tally.classes)
        after, before = _joined(tally.after), _joined(tally.before)
        return SplitFigures(
            len(dataset), tally.figures(), after, before, examples, classes, self.manifest.splits[name].boxes
        )

    @cached_property
    def _target(self) -> str:
        """The column that may hold classes."""
        targets = (name for name, each in self.written.items() if each.role == "target" and not each.shape)
        return next((name for name in targets if not self.written[name].dtype.startswith("float")), "")

    def _named(self, counts: Counter[Any]) -> dict[str, int]:
        if counts and (names := self.written[self._target].names):
            return {name: counts[at] for at, name in enumerate(names)}
        if len(counts) > _MOST_CLASSES:
            return {}
        return {str(key).removesuffix(".0"): counts[key] for key in sorted(counts)}

    def _undone(self, columns: dict[str, Floats], keys: dict[str, Any]) -> dict[str, Floats]:
        if self.transform is None or not columns:
            return {}
        try:
            with np.errstate(all="ignore"):
                laid_out = {name: self._layout.laid_out(self.written[name], cells) for name, cells in columns.items()}
                loaded = self.transform.invert(laid_out | keys)
        except ZeromeanError as error:
            self._without_before(error)
            return {}
        numbers = {name: column for name, column in self.params.loaded.items() if column.kind == "number"}
        return {name: self._layout.restored(numbers[name], _floats(loaded[name])) for name in loaded if name in numbers}

    def _channels_last(self, name: str, cells: Array) -> Array:
        return self._layout.restored(self.written[name], cells)

    def _sparse(self, name: str, cells: Array) -> Array:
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
        """Tensors come with their channels last."""
        if scalars := {name: values for name, values in columns.items() if values.ndim == 1}:
            yield tuple(scalars), np.array(list(scalars.values()), np.float64).T
        for name, values in columns.items():
            if values.ndim > 1:
                yield tuple(self.entries(name)), _by_entry(values)


def _by_entry(values: Array) -> Array:
    """(values, entries). Of one row it is a view, whichever way its channels lie in memory."""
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


def _figures(counts: Array, missing: Array, *others: Floats) -> Iterator[Figures]:
    return map(Figures, counts.astype(int).tolist(), missing.astype(int).tolist(), *(each.tolist() for each in others))
