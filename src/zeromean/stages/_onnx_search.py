"""Binary search, unrolled into ONNX operators. ONNX has no searchsorted."""

import numpy as np

from zeromean.core.batch import Floats
from zeromean.core.graph import Graph


def look_up(graph: Graph, table: Floats, rows: str) -> str:
    """`table[rows[..., channel], channel]`, for a table with a column for each channel."""
    length, channels = table.shape
    return graph.op("Gather", table.T.ravel(), graph.op("Add", rows, np.arange(channels) * length))


def search_sorted(graph: Graph, values: str, table: Floats) -> str:
    """`np.searchsorted(table[:, channel], values[..., channel], "right")` for every channel, as int64."""
    steps = max(len(table).bit_length(), 1)
    padded = np.full((1 << steps, table.shape[1]), np.nan)  # no value reaches NaN
    padded[1 : len(table) + 1] = table
    entries = graph.op("Identity", padded.T.ravel())
    starts = np.arange(table.shape[1]) << steps
    found = graph.op("Identity", starts)
    for step in reversed(range(steps)):
        further = graph.op("Add", found, 1 << step)
        is_reached = graph.op("GreaterOrEqual", values, graph.op("Gather", entries, further))
        found = graph.op("Where", is_reached, further, found)
    return graph.op("Sub", found, starts)
