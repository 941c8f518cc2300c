"""Splits by time and fits by key give the same bytes on one worker, on two and on Dask."""

import shutil

import numpy as np
import pandas as pd
from distributed import LocalCluster

STAGES = [
    {"dedupe": {"by": ["user", "day"]}},
    {"split": {"train": 0.9, "test": 0.1, "order": "day"}},
    {"sample": {"per-class": 120_000, "splits": "train"}},
    {"fit-stats": {"by": "user"}},
    "normalize",
    {"encode": {"columns": "user", "as": "target"}},
    "impute",
]


def test_the_bytes_do_not_depend_on_the_workers(project):
    random, rows = np.random.default_rng(0), 400_000
    days = pd.date_range("2024-01-01", periods=90).strftime("%d/%m/%Y")
    cells = {"user": random.integers(400_000, size=rows), "day": random.choice(days, rows), "x": random.random(rows)}
    project.add("in.csv", pd.DataFrame(cells | {"y": random.choice(["no", "yes"], rows)}).to_csv(index=False))
    project.declare({"path": "in.csv", "target": "y"}, *STAGES, format="parquet")

    def built(*options):
        shutil.rmtree(project.out, ignore_errors=True)
        project.run("build", *options)
        return project.digests()

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        assert built("--workers", 1) == built("--workers", 2) == built("--scheduler", cluster.scheduler_address)
