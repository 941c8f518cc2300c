"""What Dask costs beside the local engine, and what a large build costs the driver. Everything runs on loopback.

python benchmarks/cluster.py photos FOLDER     the same build on the same cores, locally and on Dask
python benchmarks/cluster.py tasks             the driver's and the scheduler's cost for each task
python benchmarks/cluster.py images            the driver's cost for each image of a whole build
python benchmarks/cluster.py listing           the driver's cost for each object of an S3 listing
"""

import json
import logging
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import click
import psutil

from zeromean.system.limits import cores

COMMAND = str(Path(sys.executable).with_name("zeromean"))
SPLIT, SCALING = {"split": {"train": 0.9, "test": 0.1}}, ["to-unit-range", "fit-stats", "normalize"]


@contextmanager
def cluster():
    """The scheduler is in this process, and each core has a worker process."""
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=cores(), threads_per_worker=1, memory_limit=0, **options) as running:
        yield running.scheduler_address


def measured(*command, folder=None):
    """A command's wall seconds, CPU seconds and peak bytes."""
    start, child = time.perf_counter(), subprocess.Popen([str(each) for each in command], cwd=folder)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    if status:
        raise click.ClickException(f"{command[1]} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_bytes(usage)


def peak_bytes(usage):
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def cold_build(folder, source, stages, *options):
    for name in ("out", ".zeromean"):
        shutil.rmtree(folder / name, ignore_errors=True)
    pipeline = {"stages": [{"load": {"path": str(source)}}, *stages, {"write": {"path": "out", "format": "parquet"}}]}
    (folder / "pipeline.yaml").write_text(json.dumps(pipeline))
    return measured(COMMAND, "build", "--quiet", *options, folder=folder)


def cluster_cpu():
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:2]) for each in (own, *own.children(recursive=True)))


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("source", type=click.Path(exists=True, resolve_path=True))
@click.option("--repeats", default=5)
def photos(source, repeats):
    """Cold builds on a cluster that is already running. The first round is not counted."""
    stages = [{"resize": {"shorter": 256}}, {"center-crop": {"size": 224}}, *SCALING]
    runs, manifests = {"local": [], "dask": []}, set()
    with tempfile.TemporaryDirectory() as folder, cluster() as address:
        for _ in range(repeats + 1):
            for name, options in (("local", ()), ("dask", ("--scheduler", address))):
                before = cluster_cpu()
                wall, cpu, _ = cold_build(Path(folder), source, stages, *options)
                runs[name].append((wall, cpu + (cluster_cpu() - before if options else 0)))
                manifests.add(Path(folder, "out/manifest.json").read_bytes())
    if len(manifests) != 1:
        raise click.ClickException("the builds differ")
    for at, kind in enumerate(("wall", "CPU")):
        local, dask = (statistics.median(run[at] for run in own[1:]) for own in runs.values())
        print(f"{kind}: local {local:.2f} s, Dask {dask:.2f} s, ratio {dask / local:.2f}, on {cores()} cores")


@main.command()
@click.option("--count", default=100_000)
def tasks(count):
    """Tasks that carry 80 file names and do nothing."""
    with cluster() as address:
        before = time.process_time()
        measured(sys.executable, __file__, "drive", address, count)
        print(f"scheduler and nannies: {(time.process_time() - before) / count * 1e3:.2f} ms of CPU a task")


@main.command(hidden=True)
@click.argument("address")
@click.argument("count", type=int)
def drive(address, count):
    from zeromean.api import engine_for
    from zeromean.engines import silent

    # More kinds than a bundle holds, since pickle sends a repeated object only once.
    kinds = [[f"class-{kind}/{at:09}.jpg" for at in range(80)] for kind in range(64)]
    with engine_for(None, address, silent) as engine:
        sum(engine.map("warm", len, kinds * 4))
        wall, cpu, peak = time.perf_counter(), time.process_time(), peak_bytes(resource.getrusage(resource.RUSAGE_SELF))
        if sum(engine.map("count", len, [kinds[at % 64] for at in range(count)])) != 80 * count:
            raise click.ClickException("results were lost")
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        grown = peak_bytes(resource.getrusage(resource.RUSAGE_SELF)) - peak
    print(f"{count:,} tasks in {wall:.0f} s")
    print(f"driver: {cpu / count * 1e3:.2f} ms of CPU and {grown / count:.0f} bytes a task, above {peak / 1e6:.0f} MB")


@main.command()
@click.option("--count", default=200_000)
def images(count):
    """The slope between two builds of tiny pictures, one a quarter the size of the other."""
    from PIL import Image

    results = []
    with tempfile.TemporaryDirectory() as name, cluster() as address:
        folder = Path(name)
        for start, stop in ((0, count // 4), (count // 4, count)):
            for at in range(start, stop):
                if at % 1000 == 0:
                    (folder / f"in/class-{at // 1000:04}").mkdir(parents=True, exist_ok=True)
                pixels = Image.frombytes("L", (4, 4), at.to_bytes(16))
                pixels.save(folder / f"in/class-{at // 1000:04}/{at:09}.png", "PNG")
            results.append(cold_build(folder, "in", [SPLIT, *SCALING], "--scheduler", address))
    _, cpu, memory = ((large - small) / (count - count // 4) for small, large in zip(*results, strict=True))
    print(f"driver: {cpu * 1e6:.1f} microseconds of CPU and {memory:.0f} bytes an image")


@main.command()
@click.option("--pages", default=200)
def listing(pages):
    """Against a stand-in that repeats one page of 1,000 objects."""
    details = (
        "<LastModified>2026-01-01T00:00:00.000Z</LastModified><ETag>&quot;0123456789abcdef0123456789abcdef&quot;</ETag>"
        "<Size>100000</Size><StorageClass>STANDARD</StorageClass>"
    )
    objects = "".join(f"<Contents><Key>in/{at:09}.jpg</Key>{details}</Contents>" for at in range(1000))
    remaining = iter(range(pages - 1, -1, -1))

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            more = f"<IsTruncated>{str(bool(next(remaining))).lower()}</IsTruncated>"
            body = (
                f"<ListBucketResult>{more}<NextContinuationToken>t</NextContinuationToken>{objects}</ListBucketResult>"
            )
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            del os.environ[name]
        os.environ.update(AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.server_port}", AWS_EC2_METADATA_DISABLED="true")
        os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test")
        from zeromean.system import storage

        store, start = storage.at("s3://bucket/in"), time.process_time()
        count = len(store.walk("s3://bucket/in"))
        print(f"driver: {(time.process_time() - start) / count * 1e6:.1f} microseconds of CPU an object, of {count:,}")
        server.shutdown()


if __name__ == "__main__":
    main()
