"""No peer, but the floor: zeromean's own decoders on all cores, and as many bytes written. Nothing is computed."""

import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from common import OUTPUT, SIDE, SOURCE, WORKERS, report

BLOCK = 8 << 20


def write(name, size):
    block = bytes(1 << 20)
    with open(f"{OUTPUT}-{name}", "wb") as file:
        for _ in range(size >> 20):
            file.write(block)


def images(paths):
    import kornia_rs
    import simplejpeg

    for path in paths:
        data = Path(path).read_bytes()
        if path.endswith(".png"):
            kornia_rs.io.decode_image_png_u8(data, (SIDE, SIDE), "rgb")
        else:
            simplejpeg.decode_jpeg(data, min_height=1024, min_width=1024, min_factor=2)
    write(os.getpid(), len(paths) * 3 * SIDE * SIDE * 4)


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
        paths = [entry.path for folder in os.scandir(SOURCE) for entry in os.scandir(folder)]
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
