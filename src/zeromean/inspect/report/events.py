"""The report's samples and histograms as TensorBoard events, with one run a split."""

import os
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np

from zeromean.core.batch import Floats
from zeromean.inspect.report import charts
from zeromean.inspect.report.measurements import Measurements, SplitMeasurements
from zeromean.inspect.report.samples import samples


def write_events(measured: Measurements, folder: str) -> None:
    # By name, since TensorBoard has no types for these.
    writers = import_module("tensorboard.summary.writer.event_file_writer")
    event = import_module("tensorboard.compat.proto.event_pb2").Event
    for name, split in measured.splits.items():
        writer = writers.EventFileWriter(os.path.join(folder, os.path.basename(name)))
        try:
            for value in _values(measured, split):
                writer.add_event(event(step=0, summary={"value": [value]}))
        finally:
            writer.close()


def _values(measured: Measurements, split: SplitMeasurements) -> Iterator[dict[str, Any]]:
    for name in measured.charted:
        for when, values in (("before", split.before.get(name)), ("after", split.after.get(name))):
            if values is not None and len(values):
                yield {"tag": f"{name}/{when}", "histo": _histogram(values)}
    for number, sample in enumerate(samples(measured, split) if measured.has_images else ()):
        for title, picture in sample.panels.items():
            form = {"height": picture.height, "width": picture.width, "colorspace": len(picture.getbands())}
            yield {"tag": f"samples-{title}/{number:02}", "image": form | {"encoded_image_string": charts.png(picture)}}


def _histogram(values: Floats) -> dict[str, Any]:
    counts, edges = np.histogram(values, charts.bin_edges(values))
    sums = {"num": len(values), "sum": values.sum(), "sum_squares": np.square(values).sum()}
    return sums | {"min": values.min(), "max": values.max(), "bucket_limit": edges[1:], "bucket": counts.tolist()}
