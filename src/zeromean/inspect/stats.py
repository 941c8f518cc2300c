"""`zeromean stats`: the mean and std of data that has no pipeline."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import astuple, dataclass, replace
from functools import partial, reduce
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Batch
from zeromean.core.errors import BadValues, ZeromeanError, listed
from zeromean.core.schema import FULL_SCALE, images_in
from zeromean.core.wording import aligned, channel_names, counted, number, one_line
from zeromean.engines import Runner
from zeromean.inspect import scanning, tensors
from zeromean.readers import open_source
from zeromean.readers.layouts.words import split_of_cell
from zeromean.routing.load import Load
from zeromean.run.faults import check_faults
from zeromean.summaries import Histogram, Moments

Key = TypeVar("Key", bound=Hashable)
Mergeable = TypeVar("Mergeable", Histogram, Moments)
#: An image's type and channel count.
Kind = tuple[str, int]

_SLAB = 1 << 18


@dataclass(frozen=True)
class Stats:
    #: As `fit-stats` records it: by column, and for a tensor with one entry a channel.
    fitted: dict[str, dict[str, Any]]
    #: What was measured, and what was left out.
    notes: list[str]
    of_images: bool

    def text(self) -> str:
        columns = {}
        for name, figures_of in self.fitted.items():
            if isinstance(figures_of["mean"], list):
                for entry in range(len(figures_of["mean"])):
                    columns[f"{name}[{entry}]"] = {key: values[entry] for key, values in figures_of.items()}
            else:
                columns[name] = figures_of
        if self.of_images:
            image = self.fitted["image"]
            names = enumerate(channel_names(len(image["mean"])))
            columns = {name: {key: values[band] for key, values in image.items()} for band, name in names}
        figures = ("mean", "std", "min", "max")
        rows = [
            [one_line(name), f"{found['count']:,}", *(number(found[key]) for key in figures)]
            for name, found in columns.items()
        ]
        lines = [*self.notes, "", *aligned([["channel" if self.of_images else "column", "count", *figures], *rows])]
        if self.of_images and all(image["count"]):
            # torchvision refuses a std of zero. A build divides by 1 there.
            mean, std = ", ".join(map(number, image["mean"])), ", ".join(number(spread or 1) for spread in image["std"])
            lines += ["", "For torchvision:", f"transforms.Normalize(mean=[{mean}], std=[{std}])"]
        return "\n".join(lines)


def measure(load: Load, engine: Runner) -> Stats:
    """Pools all valid values of the train split, or of the first split where none is named train."""
    with scanning.surroundings(engine) as context:
        context = replace(context, labelled=False)  # loose pictures spoil labels, but no mean
        (source := open_source(load, context)).cut()
        has_images = bool(images := images_in(source.schema))
        split, *others = scanning.splits_of(source.pieces) or ["train"]
        source.pieces = [piece for piece in source.pieces if piece.split == split]
        column = scanning.split_column(load, source, engine)
        summarize: Any = partial(_of_images, images[0]) if has_images else _of_rows
        summarize = partial(_of_train, column and column.name, summarize)
        scan = scanning.scan(load, source, context, summarize, lambda schema: set(scanning.numeric(schema)))
    check_faults(scan.job)
    path, pooled = scanning.shown_path(load), dict[Any, Moments]()
    for _, (_, result) in scan.results:
        for key, moments in result.items():
            _add(pooled, key, moments)
    others += column.held_out if column else []
    amount = counted(sum(rows for _, (rows, _) in scan.results), "image" if has_images else "row")
    which = f"the split {split}" + (f", without {listed(others)}" if others else ", which is all of the data")
    notes = [f"{path}: {amount} in {which}."]
    notes += [f"It is read with {gives}." for gives, _ in source.understood]
    if column:
        setting = f"--set 'load.path={{train: {path}}}'"
        notes.append(f"Column {column.name!r} marks the splits. If it is just a feature, add {setting}.")
    if scan.job.faults:
        notes.append(f"Skipped {len(scan.job.faults):,}, such as {scan.job.faults[0][1].place()!r}.")
    if has_images and pooled:
        fitted, scale = _image_figures(pooled, path)
        return Stats({"image": fitted}, [*notes, scale], True)
    if not pooled or not (names := scanning.numeric(source.schema)):
        holds = f"{amount} of {listed(source.schema)}" if source.schema else amount
        raise ZeromeanError(
            f"has no numbers to measure, but {holds}.",
            "See `decimal` and `missing` in load.",
            place=path,
            names_option=True,
        )
    if rest := [name for name, column in source.schema.items() if column.kind != "number"]:
        notes.append(f"Not numbers: {listed(rest)}.")
    fitted = _tensor_figures(pooled, [name for name in names if source.schema[name].shape], path)
    if scalars := [name for name in names if not source.schema[name].shape]:
        placed = (_placed(part, key, scalars) for key, part in pooled.items() if not isinstance(key, tensors.Tensor))
        figures = _figures(reduce(Moments.merge, placed), scalars)
        fitted |= {name: {key: values[place] for key, values in figures.items()} for place, name in enumerate(scalars)}
    return Stats({name: fitted[name] for name in names}, notes, False)


def _tensor_figures(pooled: dict[Any, Moments], names: list[str], path: str) -> dict[str, Any]:
    fitted = {}
    for name in names:
        kinds = [key for key in pooled if isinstance(key, tensors.Tensor) and key.name == name]
        if len(kinds) != 1:
            fact = f"{name!r} has {listed(sorted(kind.channels for kind in kinds))} channels."
            raise ZeromeanError(fact, "Give every array the same channels.", place=path)
        fitted[name] = _figures(pooled[kinds[0]], [name] * kinds[0].channels)
    return fitted


def _add(totals: dict[Key, Mergeable], key: Key, summary: Mergeable) -> None:
    totals[key] = totals[key].merge(summary) if key in totals else summary


def _of_train(
    split_column: str | None, summarize: Callable[[Iterator[Batch]], Any], batches: Iterator[Batch]
) -> tuple[int, Any]:
    """The count and the summary of the rows that the column marks as train, or of all."""
    lengths = []

    def train_rows() -> Iterator[Batch]:
        for batch in batches:
            if split_column:
                cells = arrow.text(batch.columns[split_column]).to_pylist()
                train = {cell for cell in set(cells) if cell and split_of_cell(split_column, cell) == "train"}
                batch = batch.take(np.flatnonzero([cell in train for cell in cells]))
            lengths.append(len(batch))
            if len(batch):
                yield batch

    summary = summarize(train_rows())
    return sum(lengths), summary


def _of_images(name: str, batches: Iterator[Batch]) -> dict[Kind, Moments]:
    levels: dict[Kind, Histogram] = {}
    moments: dict[Kind, Moments] = {}
    images = ((batch.columns[name], batch.valid.get(name)) for batch in batches)
    for kind, alike in groupby(images, lambda pair: (pair[0].dtype.name, pair[0].shape[3])):
        if kind[0] in FULL_SCALE:
            _add(levels, kind, Histogram.over(alike))
            continue
        for image, valid in alike:
            values, valid = image.reshape(-1, kind[1]), None if valid is None else valid.reshape(-1, kind[1])
            for rows in (slice(start, start + _SLAB) for start in range(0, len(values), _SLAB)):
                floats = values[rows].astype(np.float64)
                _add(moments, kind, Moments.of(floats if valid is None else np.where(valid[rows], floats, np.nan)))
    for kind, histogram in levels.items():
        moments[kind] = Moments.of(histogram.values() / FULL_SCALE[kind[0]], histogram.counts)
    return moments


def _of_rows(batches: Iterator[Batch]) -> dict[Any, Moments]:
    """By the columns that were numbers: a piece knows only its own cells."""
    moments: dict[Any, Moments] = {}
    for batch in batches:
        types = {name: cells.type for name, cells in batch.columns.items() if not isinstance(cells, np.ndarray)}
        names = tuple(
            name for name, type in types.items() if arrow.dtype_of(type) is not None or pa.types.is_decimal(type)
        )
        if names:
            _add(moments, names, Moments.of(batch.floats(names)))
        for tensor, part in tensors.moments_of(batch):
            _add(moments, tensor, part)
    return moments


def _image_figures(pooled: dict[Kind, Moments], path: str) -> tuple[dict[str, Any], str]:
    """The figures of all kinds together, and a line on their scale. Grey among colour counts in every channel."""
    types, counts = {dtype for dtype, _ in pooled}, {channels for _, channels in pooled}
    if len(counts) > 1 and counts != {1, 3}:
        raise ZeromeanError(
            f"has images of {listed(sorted(counts))} channels.",
            "Choose some with `bands`.",
            place=path,
            names_option=True,
        )
    if (with_levels := types & FULL_SCALE.keys()) and types - with_levels:
        raise ZeromeanError(
            f"has images of {listed(sorted(types))}, with no common scale.", "Convert them.", place=path
        )
    widened = (
        Moments(*(np.repeat(field, max(counts) // channels) for field in astuple(moments)))
        for (_, channels), moments in pooled.items()
    )
    divisions = " or ".join(f"x / {top}" for dtype, top in FULL_SCALE.items() if dtype in types)
    scale = f"on the 0 to 1 scale ({divisions})" if with_levels else f"as stored: {min(types)} has no full scale"
    return _figures(reduce(Moments.merge, widened), channel_names(max(counts))), f"All pixels are pooled, {scale}."


def _placed(moments: Moments, had: tuple[str, ...], names: list[str]) -> Moments:
    """The entries for `names`. One that it never had counts nothing."""
    places, nothing = {name: place for place, name in enumerate(had)}, Moments.of(np.full((1, 1), np.nan))
    chosen = [places.get(name, -1) for name in names]
    return Moments(*(np.append(*both)[chosen] for both in zip(astuple(moments), astuple(nothing), strict=True)))


def _figures(moments: Moments, names: list[str]) -> dict[str, list[Any]]:
    try:
        figures = {"mean": moments.mean, "std": moments.std(), "min": moments.min, "max": moments.max}
    except BadValues as error:
        raise ZeromeanError(f"{names[error.channel]!r} {error.fact}", error.remedy) from None
    plain = {key: [None if np.isnan(value) else value for value in values.tolist()] for key, values in figures.items()}
    return {"count": moments.count.tolist(), **plain}
