"""Times cold `zeromean build` runs beside the peers, on the same inputs, in turn.

    make bench [PHOTOS=folder] [WORKLOADS="csv tiles"]

Times are medians of whole processes. Memory is the peak of a process tree's anonymous and shared
memory. "floor" only decodes and writes the bytes.
Exits 1 where zeromean misses a target or disagrees with a peer. Linux only.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import inputs
import numpy as np
import psutil
import yaml

HERE = Path(__file__).resolve().parent
MEMORY_LIMIT_MB = 600
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "DAFT_PROGRESS_BAR": "0"}
SCALE = ["fit-stats", {"normalize": {"method": "z-score"}}]
STAGES = {
    "resize": [{"resize": {"shorter": 256}}, {"center-crop": {"size": 224}}, "to-unit-range", *SCALE],
    "as-is": ["to-unit-range", *SCALE],
    "z-score": SCALE,
    "robust": [{"impute": {"with": "median"}}, {"clip": {"quantiles": [0.01, 0.99]}}, *SCALE],
}
STAGES["compact"] = STAGES["resize"]
STAGES["boxes"] = [{"resize": {"longer": 320}}, {"pad": {"size": 320}}, *STAGES["as-is"]]
STAGES["features"] = [
    {"filter": {"keep": "plan != 'trial'"}},
    {"derive": {"ratio": "x1 / x2"}},
    {"dates": {"columns": "when", "parts": ["month", "weekday"], "cyclic": ["hour"]}},
    {"split": {"train": 0.8, "test": 0.2, "order": "when"}},
    {"encode": {"columns": "plan"}},
    {"encode": {"columns": "city", "as": "target", "smooth": 10}},
    *STAGES["robust"],
]
ARRAY_PEERS = ("torchvision_stock", "torchvision_tuned", "dali_cpu")
TABLE_PEERS = ("sklearn_pandas", "polars_in_memory", "polars_streaming", "duckdb_sql")


@dataclass(frozen=True)
class Workload:
    make: Callable[[Path, Path, float, int], None]
    source: str
    job: str
    format: str
    peers: tuple[str, ...]
    target: float  # times as fast as the fastest peer


WORKLOADS = {
    "photos": Workload(inputs.photos, "photos", "resize", "npz", ARRAY_PEERS, 2.0),
    "photos-parquet": Workload(inputs.photos, "photos", "resize", "parquet", ("hf_datasets", "daft_images"), 2.0),
    "photos-compact": Workload(inputs.photos, "photos", "compact", "parquet", ARRAY_PEERS[1:], 2.0),
    "tiles": Workload(inputs.tiles, "tiles", "as-is", "npz", ARRAY_PEERS, 2.0),
    "camera": Workload(inputs.camera, "camera", "resize", "npz", ARRAY_PEERS, 2.0),
    "detection": Workload(inputs.detection, "detection", "boxes", "npz", ("torchvision_boxes",), 2.0),
    "csv": Workload(inputs.clean_csv, "clean.csv", "z-score", "parquet", TABLE_PEERS, 1.2),
    "parquet": Workload(inputs.clean_parquet, "clean.parquet", "z-score", "parquet", TABLE_PEERS, 0.9),
    "csv-robust": Workload(inputs.gappy_csv, "gappy.csv", "robust", "parquet", TABLE_PEERS[:3], 1.2),
    "features": Workload(inputs.mixed_csv, "mixed.csv", "features", "parquet", ("polars_in_memory",), 1.2),
}


@dataclass(frozen=True)
class Run:
    seconds: float
    work_seconds: float  # a peer's time after its imports; zeromean's whole time
    memory_mb: float
    std: list[float]


def tree_memory_mb(root: psutil.Process) -> float:
    kilobytes = 0
    with suppress(psutil.Error, OSError):
        for process in [root, *root.children(recursive=True)]:
            lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
            kilobytes += sum(int(line.split()[1]) for line in lines if line.startswith(("Pss_Anon", "Pss_Shmem")))
    return kilobytes / 1024


def peak_memory_mb(root: psutil.Process, ended: threading.Event) -> float:
    peak = 0.0
    while not ended.wait(0.2):
        peak = max(peak, tree_memory_mb(root))
    return peak


def measure(command: list[str], folder: Path) -> tuple[float, float]:
    """Runs the command in the folder. Returns its seconds and peak memory."""
    os.sync()
    ended = threading.Event()
    with open(folder / "stdout", "w") as out, open(folder / "stderr", "w") as err, ThreadPoolExecutor(1) as pool:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err, env=os.environ | OFFLINE)
        peak = pool.submit(peak_memory_mb, psutil.Process(process.pid), ended)
        try:
            process.wait()
        finally:
            ended.set()
        seconds = time.perf_counter() - start
    if process.returncode:
        raise RuntimeError((folder / "stderr").read_text().strip()[-300:])
    return seconds, peak.result()


def run_peer(name: str, workload: Workload, source: Path, folder: Path, zeromean: str | None) -> Run:
    script = HERE / "peers" / f"{name}.py"
    # The floor has zeromean's libraries.
    python = str(Path(zeromean).with_name("python")) if name == "floor" and zeromean else sys.executable
    arguments = [str(source), str(folder / "out"), workload.job, workload.format]
    seconds, memory = measure([python, str(script), *arguments], folder)
    answer = json.loads((folder / "stdout").read_text().splitlines()[-1])
    return Run(seconds, answer["seconds"], memory, answer["std"])


def run_zeromean(command: str, workload: Workload, source: Path, folder: Path) -> Run:
    roles = {} if source.is_dir() else {"id": "id", "target": "label"}
    load, write = {"load": {"path": str(source), **roles}}, {"write": {"path": "out", "format": workload.format}}
    if workload.job == "boxes":
        load["load"] = {"path": str(source / "images"), "boxes": str(source / "instances.json")}
    if workload.job == "compact":
        write["write"]["scale"] = "on-read"
    pipeline = {"stages": [load, *STAGES[workload.job], write]}
    (folder / "pipeline.yaml").write_text(yaml.safe_dump(pipeline, sort_keys=False))
    seconds, memory = measure([command, "build"], folder)
    stages = json.loads((folder / "out" / "params.json").read_text())["stages"]
    [fitted] = [stage["fitted"] for stage in stages if stage["stage"] == "fit-stats"]
    features = [name for index in range(inputs.FEATURES) if (name := f"x{index}") in fitted]
    std = fitted["image"]["std"] if source.is_dir() else [fitted[name]["std"] for name in features]
    return Run(seconds, seconds, memory, std)


def prepared(workload: Workload, args: argparse.Namespace) -> Path:
    source = args.work / f"{args.photos.name}-{args.scale}-{args.seed}" / workload.source
    done = source.with_name(f"{source.name}.done")
    if not done.exists():
        source.parent.mkdir(parents=True, exist_ok=True)
        workload.make(source, args.photos, args.scale, args.seed)
        done.touch()
    return source


def median_runs(workload: Workload, args: argparse.Namespace) -> dict[str, Run]:
    source, folder = prepared(workload, args), args.work / "run"
    runs: dict[str, list[Run]] = {}
    for _ in range(args.runs):
        for name in (*workload.peers, "floor", *(["zeromean"] if args.zeromean else [])):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                if name == "zeromean":
                    run = run_zeromean(args.zeromean, workload, source, folder)
                else:
                    run = run_peer(name, workload, source, folder, args.zeromean)
                runs.setdefault(name, []).append(run)
            except RuntimeError as error:
                print(f"  {name} did not run: {error}")
    shutil.rmtree(folder)
    middle = {name: statistics.median_low(run.seconds for run in each) for name, each in runs.items()}
    return {name: run for name, each in runs.items() for run in each if run.seconds == middle[name]}


def holds(name: str, workload: Workload, runs: dict[str, Run]) -> bool:
    ours = runs.pop("zeromean", None)
    runs.pop("floor", None)
    if ours is None or not runs:
        print(f"{name}: nothing to compare")
        return False
    ratio = min(run.seconds for run in runs.values()) / ours.seconds
    net = min(run.work_seconds for run in runs.values()) / ours.seconds
    agrees = bool(np.allclose(ours.std, next(iter(runs.values())).std, rtol=1e-3))
    print(
        f"{name}: {ratio:.2f}x the fastest peer (target {workload.target}; {net:.2f}x without the peers' imports), "
        f"{ours.memory_mb:.0f} MB (limit {MEMORY_LIMIT_MB}), std {'agrees' if agrees else 'DISAGREES'}"
    )
    return ratio >= workload.target and ours.memory_mb <= MEMORY_LIMIT_MB and agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--zeromean", type=os.path.abspath, help="the command to time; without it, peers only")
    parser.add_argument("--photos", type=lambda text: Path(text).resolve(), help="JPEGs; by default generated ones")
    parser.add_argument(
        "--work", type=lambda text: Path(text).resolve(), default=Path.home() / ".cache" / "zeromean-bench"
    )
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every input's size")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.photos = args.photos or inputs.generated_photos(args.work / "generated")
    verdicts = []
    for name in args.workloads:
        print(name, flush=True)
        runs = median_runs(WORKLOADS[name], args)
        for who, run in runs.items():
            print(
                f"  {who:18} {run.seconds:6.2f} s  {run.work_seconds:6.2f} s without imports  {run.memory_mb:5.0f} MB"
            )
        if args.zeromean:
            verdicts.append(holds(name, WORKLOADS[name], runs))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
