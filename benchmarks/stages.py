"""Times each table stage in memory, beside the pandas or scikit-learn call that a user would write in its place.

    .venv/bin/python benchmarks/stages.py [STAGE ...]

Each side fits a pandas frame and transforms it. Times are the best of several turns.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn import decomposition, impute, model_selection, preprocessing
from tables import Clipper, best

import zeromean

NUMBERS = [f"x{number}" for number in range(8)]


def frame(rows):
    random = np.random.default_rng(1)
    columns = dict(zip(NUMBERS, random.lognormal(size=(len(NUMBERS), rows)), strict=True))
    times = np.datetime64("2020-01-01T00:00:00") + random.integers(10**8, size=rows).astype("m8[s]")
    columns |= {"when": times.astype(str), "plan": random.choice(["basic", "plus", "pro", "trial"], rows)}
    columns["city"] = np.char.add("city-", (random.zipf(1.3, rows) % 2000).astype(str))
    return pd.DataFrame(columns | {"y": random.normal(size=rows)})


def date_parts(table):
    times = pd.to_datetime(table["when"]).dt
    return times.month, times.weekday, times.hour


def scaled_by_city(table):
    groups = table.groupby("city")[NUMBERS]
    return (table[NUMBERS] - groups.transform("mean")) / groups.transform("std")


def target_encoded(table):
    return preprocessing.TargetEncoder(target_type="continuous").fit_transform(table[["city"]], table["y"])


def stratified(table):
    return model_selection.train_test_split(table, stratify=table["plan"])


def sklearn(estimator):
    return lambda table: estimator.fit_transform(table)


#: For each case: the columns that both sides get, our stages, and the peer.
CASES = {
    "normalize": (NUMBERS, ["fit-stats", "normalize"], sklearn(preprocessing.StandardScaler())),
    "robust": (NUMBERS, [{"normalize": {"method": "robust"}}], sklearn(preprocessing.RobustScaler())),
    "by": ([*NUMBERS, "city"], [{"fit-stats": {"by": "city"}}, "normalize"], scaled_by_city),
    "impute": (NUMBERS, [{"impute": {"with": "median"}}], sklearn(impute.SimpleImputer(strategy="median"))),
    "clip": (NUMBERS, [{"clip": {"quantiles": [0.01, 0.99]}}], sklearn(Clipper())),
    "log1p": (NUMBERS, ["log1p"], sklearn(preprocessing.FunctionTransformer(np.log1p, validate=True))),
    "power": (NUMBERS, ["power"], sklearn(preprocessing.PowerTransformer(standardize=False))),
    "quantile-transform": (NUMBERS, ["quantile-transform"], sklearn(preprocessing.QuantileTransformer())),
    "bin": (NUMBERS, ["bin"], sklearn(preprocessing.KBinsDiscretizer(encode="ordinal"))),
    "pca": (NUMBERS, [{"pca": {"components": 4}}], sklearn(decomposition.PCA(4))),
    "one-hot": (["plan"], ["encode"], sklearn(preprocessing.OneHotEncoder(sparse_output=False))),
    "ordinal": (
        ["city"],
        [{"encode": {"as": "ordinal", "max-categories": 2000}}],
        sklearn(preprocessing.OrdinalEncoder()),
    ),
    "target": (["city", "y"], [{"encode": {"as": "target"}}], target_encoded),
    "dates": (["when"], [{"dates": {"columns": "when", "parts": ["month", "weekday", "hour"]}}], date_parts),
    "derive": (NUMBERS, [{"derive": {"z": "log(x0) * x1 / x2"}}], lambda table: table.eval("z = log(x0) * x1 / x2")),
    "filter": ([*NUMBERS, "plan"], [{"filter": {"keep": "x0 > 1"}}], lambda table: table.query("x0 > 1")),
    "dedupe": ([*NUMBERS, "city"], ["dedupe"], pd.DataFrame.drop_duplicates),
    "split": ([*NUMBERS, "plan"], [{"split": {"train": 0.75, "test": 0.25, "stratify": "plan"}}], stratified),
}


def ours(stages, table):
    options = {"target": "y"} if "y" in table else {}
    return zeromean.fit(stages, table, **options).apply_table(table)


def main():
    warnings.simplefilter("ignore")
    tables = {rows: frame(rows) for rows in (1000, 1_000_000)}
    print(f"{'':20}" + "".join(f"{f'{rows:,} rows: ours, peer':>38}" for rows in tables))
    for name in sys.argv[1:] or CASES:
        columns, stages, peer = CASES[name]
        line = f"{name:20}"
        for rows, table in tables.items():
            sides = partial(ours, stages, table[columns]), partial(peer, table[columns])
            our_time, peer_time = best(10 if rows == 1000 else 2, *sides)
            line += f"{our_time * 1e3:12.1f} ms {peer_time * 1e3:10.1f} ms {peer_time / our_time:7.2f}x"
        print(line, flush=True)


if __name__ == "__main__":
    main()
