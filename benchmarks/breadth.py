"""Times zeromean alone: rebuilds, scaling, and inputs other than those of compare.py.

.venv/bin/python benchmarks/breadth.py [--photos FOLDER] [SECTION ...]
"""

import argparse
import gzip
import os
import shutil
import statistics
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import inputs
import numpy as np
import pyarrow as pa
import pyarrow.csv
import tifffile
import yaml
from compare import SCALE, STAGES, measure
from PIL import Image

import zeromean

COMMAND = str(Path(sys.executable).with_name("zeromean"))
ROLES = {"id": "id", "target": "label"}
PLUGIN = str(Path(__file__).resolve().parent.parent / "stages" / "auto_gamma.py")


def made(name, make, scale=1.0):
    path = ARGS.work / f"{ARGS.photos.name}-{scale}-0" / name
    if not (done := path.with_name(f"{name}.done")).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        make(path, ARGS.photos, scale, 0)
        done.touch()
    return path


def declare(source, stages, load=(), **write):
    shutil.rmtree(RUN, ignore_errors=True)
    RUN.mkdir(parents=True)
    write = {"path": "out", "format": "parquet" if load or source.is_file() else "npz"} | write
    pipeline = {"stages": [{"load": {"path": str(source), **dict(load)}}, *stages, {"write": write}]}
    (RUN / "pipeline.yaml").write_text(yaml.safe_dump(pipeline))


def timed(label, *arguments, before=None, runs=None):
    """Prints and returns the median seconds of a command. By default it is a cold build."""

    def cold():
        for name in ("out", ".zeromean"):
            shutil.rmtree(RUN / name, ignore_errors=True)

    results = []
    for _ in range(runs or ARGS.runs):
        (before or cold)()
        results.append(measure([COMMAND, *map(str, arguments or ["build"])], RUN))
    seconds = statistics.median(seconds for seconds, _ in results)
    print(f"  {label:52} {seconds:7.2f} s {max(memory for _, memory in results):6.0f} MB", flush=True)
    return seconds


def keep():
    pass


def rebuilds():
    rebuild("npz")
    rebuild("compact", format="parquet", scale="on-read")


def rebuild(label, **write):
    source = made("photos", inputs.photos, 1.5)
    declare(source, STAGES["resize"], **write)
    uncached = timed(f"6,000 photos, {label}, cache off", "build", "--set", "cache=off")
    cold = timed("cold")
    idle = timed("nothing to do", before=keep)
    added = []

    def add():
        for path in sorted(source.glob("*/*0.jpg"))[::10]:
            added.append(path.with_name(f"{path.stem}-{len(added)}-new.jpg"))
            added[-1].write_bytes(path.read_bytes() + added[-1].name.encode())

    try:
        more = timed("1% more photos", before=add)
    finally:
        for path in added:
            path.unlink()
    print(f"  of cold: nothing to do {idle / cold:.0%}, 1% more {more / cold:.0%}, cache {cold / uncached - 1:+.0%}")


def workers():
    declare(made("photos", inputs.photos), STAGES["resize"])
    one, two = (timed(f"photos, {count} workers", "build", "--workers", count) for count in (1, 2))
    print(f"  two workers are {one / two:.2f}x one")


def tenfold():
    small = [{"resize": {"shorter": 72}}, {"center-crop": {"size": 64}}, *STAGES["as-is"]]
    split = {"split": {"train": 0.8, "test": 0.2, "stratify": True}}
    for label, name, make, stages, load in [
        ("photos to 64 x 64", "photos", inputs.photos, small, ()),
        ("tiles", "tiles", inputs.tiles, STAGES["as-is"], ()),
        ("csv-robust", "gappy.csv", inputs.gappy_csv, STAGES["robust"], ROLES),
        (
            "csv-robust, stratified, shuffled",
            "gappy.csv",
            inputs.gappy_csv,
            [split, *STAGES["robust"], "shuffle"],
            ROLES,
        ),
    ]:
        for scale in (1.0, 10.0):
            declare(made(name, make, scale), stages, load, dtype="float16")
            timed(f"{label}, {scale:g}x", runs=1)


def serial():
    """The driver's share: all that lies outside the passes, and its own processor time within them."""

    def million(target, source, scale, seed):
        Image.new("L", (4, 4)).save(seed := target.with_name("tiny.png"))
        data = seed.read_bytes()
        for folder in range(1000):
            (target / f"{folder:04}").mkdir(parents=True)
            for index in range(1000):
                (target / f"{folder:04}/{index:04}.png").write_bytes(data)

    declare(made("million", million), STAGES["as-is"])
    within = []

    @contextmanager
    def progress(label, total):
        start = time.perf_counter()
        yield keep
        within.append(time.perf_counter() - start)

    start, processor = time.perf_counter(), time.process_time()
    zeromean.build(RUN / "pipeline.yaml", progress=progress)
    total, processor = time.perf_counter() - start, time.process_time() - processor
    print(f"  a million files: {total:.1f} s, {total - sum(within):.1f} s outside the passes, driver {processor:.1f} s")


def recoded(count, suffix, save):
    def make(target, source, scale, seed):
        paths = sorted(source.rglob("*.jpg"))
        for index in range(count):
            save(Image.open(paths[index % len(paths)]).convert("RGB"), inputs._slot(target, index, suffix))

    return make


def table(columns, rows, kind):
    def make(target, source, scale, seed):
        rng = np.random.default_rng(seed)
        words = np.array(["red", "green", 'say "hi", twice', "two\nlines", "a much longer phrase than the others"])
        cells = {"float": lambda: rng.normal(size=rows).round(4), "int": lambda: rng.integers(256, size=rows)}
        cells["text"] = lambda: words[rng.integers(len(words), size=rows)]
        data = pa.table({"y": cells["float"]()} | {f"x{index}": cells[kind]() for index in range(columns)})
        if target.suffix == ".jsonl":
            data.to_pandas().to_json(target, orient="records", lines=True)
        elif target.suffix:
            pyarrow.csv.write_csv(data, target)
        else:
            target.mkdir()
            for index in range(rows // 100):
                pyarrow.csv.write_csv(data.slice(index * 100, 100), target / f"{index:05}.csv")

    return make


def gzipped(target, source, scale, seed):
    with made("clean.csv", inputs.clean_csv).open("rb") as plain, gzip.open(target, "wb", 1) as packed:
        shutil.copyfileobj(plain, packed)


def kinds():
    def sixteen(image, path):
        tifffile.imwrite(path, np.asarray(image) * np.uint16(257))

    resize = STAGES["resize"]
    for label, name, make, stages in [
        ("2,000 grey JPEGs", "grey", recoded(2000, ".jpg", lambda image, path: image.convert("L").save(path)), resize),
        (
            "2,000 progressive JPEGs",
            "progressive",
            recoded(2000, ".jpg", lambda i, p: i.save(p, progressive=True)),
            resize,
        ),
        ("500 JPEGs of 1920 x 1080", "hd", recoded(500, ".jpg", lambda i, p: i.resize((1920, 1080)).save(p)), resize),
        ("1,000 WebP", "webp", recoded(1000, ".webp", lambda image, path: image.save(path, method=0)), resize),
        ("1,000 16-bit TIFFs", "tiff", recoded(1000, ".tif", sixteen), resize),
        ("photos with a plug-in", "photos", inputs.photos, [*resize[:3], PLUGIN, *SCALE]),
        (
            "photos, each by its own statistics",
            "photos",
            inputs.photos,
            [*resize[:2], {"normalize": {"per": "sample"}}],
        ),
        (
            "photos, split and shuffled",
            "photos",
            inputs.photos,
            [{"split": {"train": 0.8, "test": 0.2}}, *resize, "shuffle"],
        ),
        ("64M cells in 32 columns", "clean.csv", inputs.clean_csv, SCALE),
        (
            "the same, split by the cells",
            "clean.csv",
            inputs.clean_csv,
            [{"split": {"train": 0.8, "test": 0.2}}, *SCALE],
        ),
        ("the same, gzipped", "clean.csv.gz", gzipped, SCALE),
        ("64M cells in 5,000 columns", "wide.csv", table(5000, 12_800, "float"), SCALE),
        ("the same, impute and clip", "wide.csv", None, STAGES["robust"]),
        ("47M integers in 784 columns", "pixels.csv", table(784, 60_000, "int"), SCALE),
        (
            "8M quoted text cells, one-hot, stacked",
            "text.csv",
            table(8, 1_000_000, "text"),
            ["encode", *SCALE, "stack"],
        ),
        ("8M cells of JSON Lines", "rows.jsonl", table(8, 1_000_000, "float"), SCALE),
        ("10,000 CSV files of 100 rows", "small", table(8, 1_000_000, "float"), SCALE),
    ]:
        declare(made(name, make), stages)
        timed(label)


def commands():
    declare(made("photos", inputs.photos, 0.0025), STAGES["resize"])
    timed("--help", "--help")
    timed("build of ten photos")
    for source, stages, load in (
        (made("photos", inputs.photos), STAGES["resize"], ()),
        (made("clean.csv", inputs.clean_csv), SCALE, ROLES),
    ):
        declare(source, stages, load)
        timed(f"{source.name}: build")
        timed(f"{source.name}: check", "check", before=keep)
        timed(f"{source.name}: stats", "stats", source, before=keep)
        timed(
            f"{source.name}: apply",
            "apply",
            "out",
            source,
            "--out",
            "new",
            before=lambda: shutil.rmtree(RUN / "new", True),
        )
        timed(f"{source.name}: verify", "verify", "out", before=keep)
        timed(f"{source.name}: report", "report", "out", "--out", "report.html", before=keep)
        timed(f"{source.name}: init", "init", source, before=lambda: (RUN / "pipeline.yaml").unlink())
        declare(source, stages, load)
        os.sync()
        start = time.perf_counter()
        zeromean.build(RUN / "pipeline.yaml")
        print(f"  {source.name + ': zeromean.build()':52} {time.perf_counter() - start:7.2f} s")


if __name__ == "__main__":
    sections = {each.__name__: each for each in (rebuilds, workers, kinds, commands, tenfold, serial)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections), help=", ".join(sections))
    parser.add_argument("--photos", type=lambda text: Path(text).resolve(), help="JPEGs; by default generated ones")
    parser.add_argument("--work", type=Path, default=Path.home() / ".cache" / "zeromean-bench")
    parser.add_argument("--runs", type=int, default=3)
    ARGS = parser.parse_args()
    ARGS.photos, RUN = ARGS.photos or inputs.generated_photos(ARGS.work / "generated"), ARGS.work / "breadth"
    for section in ARGS.sections:
        print(section)
        sections[section]()
    shutil.rmtree(RUN)
