"""No peer, but the floor: zeromean's own decoders on all cores, and as many bytes written. Nothing is computed."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import JOB, OUTPUT, SIDE, SOURCE, WORKERS, report

BLOCK = 8 << 20
IMAGE_VALUES = 3 * (320 if JOB == "boxes" else SIDE) ** 2
FORMAT = sys.argv[4]


def write(name, size):
    block = bytes(1 << 20)
    with open(f"{OUTPUT}-{name}", "wb") as file:
        for _ in range(size >> 20):
            file.write(block)


def decoded(paths):
    import kornia_rs
    import simplejpeg

    for path in paths:
        data = Path(path).read_bytes()
        if path.endswith(".png"):
            yield kornia_rs.io.decode_image_png_u8(data, (SIDE, SIDE), "rgb")
        else:
            yield simplejpeg.decode_jpeg(data, min_height=1024, min_width=1024, min_factor=2)


def encode(pictures):
    """Floats reach Parquet through its dictionary encoder, whose time depends on the values."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([pa.field("image", pa.list_(pa.field("element", pa.float32(), False), IMAGE_VALUES), False)])
    options = {"compression": "none", "write_statistics": False, "write_batch_size": 1 << 16}
    with pq.ParquetWriter(f"{OUTPUT}-{os.getpid()}", schema, **options) as writer:
        for picture in pictures:
            values = np.resize(picture, IMAGE_VALUES) / np.float32(255)
            writer.write(pa.table([pa.FixedSizeListArray.from_arrays(values, type=schema.types[0])], schema=schema))


def images(paths):
    if JOB == "compact":
        write(os.getpid(), sum(IMAGE_VALUES for _ in decoded(paths)))
    elif FORMAT == "npz":
        write(os.getpid(), sum(4 * IMAGE_VALUES for _ in decoded(paths)))
    else:
        encode(decoded(paths))


def csv_block(start):
    import pyarrow as pa
    from pyarrow import csv

    with open(SOURCE, "rb") as file:
        file.seek(start)
        file.readline()
        data = file.read(BLOCK) + file.readline()
    if data:
        options = csv.ReadOptions(use_threads=False, block_size=1 << 20, autogenerate_column_names=True)
        write(start, csv.read_csv(pa.BufferReader(data), options).nbytes // 2)


def row_group(index):
    import pyarrow.parquet as pq

    write(index, pq.ParquetFile(SOURCE, pre_buffer=False).read_row_group(index, use_threads=False).nbytes // 2)


def job():
    if os.path.isdir(SOURCE):
        paths = [entry.path for folder in os.scandir(SOURCE) if folder.is_dir() for entry in os.scandir(folder)]
        with ProcessPoolExecutor(WORKERS) as pool:
            list(pool.map(images, [paths[at::WORKERS] for at in range(WORKERS)]))
        return []
    import pyarrow.parquet as pq

    with ThreadPoolExecutor(WORKERS) as pool:
        if SOURCE.endswith(".csv"):
            list(pool.map(csv_block, range(0, os.path.getsize(SOURCE), BLOCK)))
        else:
            list(pool.map(row_group, range(pq.ParquetFile(SOURCE).num_row_groups)))
    return []


if __name__ == "__main__":
    report(job)
