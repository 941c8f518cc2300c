"""A user's project in a temporary folder, and readers of its build that use none of zeromean's code."""

import contextlib
import hashlib
import io
import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from PIL import Image

from zeromean.cli.main import run

ROOT = Path(__file__).parent.parent
COMMAND = str(Path(sys.executable).with_name("zeromean"))
STANDARDIZE = ["fit-stats", "normalize"]
PIXELS = ["to-unit-range", *STANDARDIZE]
SMALL = [{"resize": {"shorter": 20}}, {"center-crop": {"size": 16}}]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Project:
    def __init__(self, root):
        self.root, self.out = root, root / "out"

    def add(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def add_photos(self, count, folder="in"):
        """JPEGs of several sizes in two class folders, in id order."""
        names = sorted(f"{folder}/{'ab'[at % 2]}/{at:03}.jpg" for at in range(count))
        return [self.add(name, encoded(photo(at), "JPEG")) for at, name in enumerate(names)]

    def declare(self, load, *stages, top=None, **write):
        """Writes pipeline.yaml. `write` takes that stage's options, with underscores for dashes."""
        load = load if isinstance(load, dict) else {"path": str(load)}
        write = {"path": "out", "format": "npz"} | {key.replace("_", "-"): value for key, value in write.items()}
        pipeline = {**(top or {}), "stages": [{"load": load}, *stages, {"write": write}]}
        self.add("pipeline.yaml", yaml.safe_dump(pipeline, allow_unicode=True, sort_keys=False))
        return self

    def call(self, *arguments):
        """Runs the command in this process, which spares each test the imports."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.chdir(self.root), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = run([str(each) for each in arguments or ["build"]])
        return Outcome(status, out.getvalue(), err.getvalue())

    def run(self, *arguments):
        """What a command that must succeed prints."""
        outcome = self.call(*arguments)
        assert outcome.status == 0, outcome.err + outcome.out
        return outcome.out

    def error(self, *arguments):
        """What a command that must fail says."""
        outcome = self.call(*arguments)
        assert outcome.status == 1, outcome.out + outcome.err
        return (outcome.err or outcome.out).rstrip("\n")

    def build(self, load, *stages, **write):
        self.summary = self.declare(load, *stages, **write).run()
        return self

    def record(self, name):
        return json.loads((self.out / f"{name}.json").read_text(encoding="utf-8"))

    def fitted(self, column, stage="fit-stats"):
        return [each for each in self.record("params")["stages"] if each["stage"] == stage][-1]["fitted"][column]

    def column(self, name, split="train"):
        return read_column(self.out / split, name)

    def table(self, split="train"):
        """A Parquet build's split as lists by column."""
        return pq.read_table(self.out / split).to_pydict()

    def digests(self):
        files = (path for path in sorted(self.out.rglob("*")) if path.is_file())
        return {path.relative_to(self.out).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def read_column(folder, name):
    """One column of all parts in a folder, tensors in full shape."""
    parts = sorted(folder.rglob("part-*"))
    assert parts, f"no parts in {folder}"
    if parts[0].suffix == ".npz":
        return np.concatenate([np.load(part)[name] for part in parts])
    table = pa.concat_tables(pq.read_table(part, columns=[name]) for part in parts)
    cells = table[name].combine_chunks()
    if not pa.types.is_fixed_size_list(cells.type):
        return cells.to_numpy(zero_copy_only=False)
    shape = json.loads(table.field(name).metadata[b"shape"])
    return cells.flatten().to_numpy(zero_copy_only=False).reshape(-1, *shape)


def encoded(pixels, format="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(np.asarray(pixels, np.uint8))
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def photo(seed, size=None):
    """Smooth colours with some grain, as (height, width, 3) uint8."""
    random = np.random.default_rng(seed)
    height, width = size or random.integers(24, 49, 2).tolist()
    blotches = Image.fromarray(random.integers(256, size=(5, 5, 3), dtype=np.uint8))
    smooth = np.asarray(blotches.resize((width, height), Image.Resampling.BICUBIC))
    return (smooth + random.normal(0, 8, smooth.shape)).clip(0, 255).astype(np.uint8)


def series(values):
    return "x\n" + "".join(f"{value}\n" for value in values)
