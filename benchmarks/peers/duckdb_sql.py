"""DuckDB: one scan to fit, one to write."""

import duckdb
from common import FEATURES, OUTPUT, SOURCE, report


def job():
    table = duckdb.read_csv(SOURCE) if SOURCE.endswith(".csv") else duckdb.read_parquet(SOURCE)
    [row] = table.aggregate(", ".join(f"avg({name}), stddev_pop({name})" for name in FEATURES)).fetchall()
    scaled = [
        f"(({name} - {mean!r}) / {std!r})::float as {name}"
        for name, mean, std in zip(FEATURES, row[::2], row[1::2], strict=True)
    ]
    table.project(", ".join(["id", *scaled, "label"])).write_parquet(OUTPUT, compression="uncompressed")
    return row[1::2]


report(job)
