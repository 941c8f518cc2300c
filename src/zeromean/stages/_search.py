"""Binary search as ONNX operators, which have none of their own."""

import numpy as np

from zeromean.core.batch import Floats
from zeromean.core.graph import Graph


def look_up(graph: Graph, table: Floats, rows: str) -> str:
    """`table[rows[..., channel], channel]`, for a table with a column for each channel."""
    length, channels = table.shape
    return graph.op("Gather", table.T.ravel(), graph.op("Add", rows, np.arange(channels) * length))


def count_up_to(graph: Graph, values: str, table: Floats) -> str:
    """For each value, how many entries of its channel's rising column are no larger. As int64."""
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
