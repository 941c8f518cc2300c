"""A Dask cluster and an S3 server as processes of their own, on loopback only."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

KEY, SECRET = "zeromean-test-key", "zeromean/test/secret"
DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(Exception):
            if condition():
                return
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


class Process:
    """A command in a working folder and a process group of its own."""

    def __init__(self, command, folder, **environment):
        folder.mkdir(parents=True, exist_ok=True)
        self.log = folder / "log"
        with self.log.open("ab") as log:
            self.child = subprocess.Popen(
                [str(each) for each in command],
                cwd=folder,
                env=os.environ | environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def end(self, how=signal.SIGKILL):
        if self.child.returncode is None:
            os.killpg(self.child.pid, how)
            self.child.wait()


class Store:
    """SeaweedFS. Its S3 gateway is a process apart, so that it can be stopped and started with nothing lost."""

    def __init__(self, folder):
        assert shutil.which("weed"), "these tests need SeaweedFS: micromamba install -c conda-forge seaweedfs"
        self.folder, self.ports = folder, free_ports(8)
        self.endpoint = f"http://127.0.0.1:{self.ports[6]}"
        credentials = [{"accessKey": KEY, "secretKey": SECRET}]
        user = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        names = [f"-{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
        options = [f"{name}={port}" for name, port in zip(names, self.ports, strict=False)]
        options += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.electionTimeout=1s"]
        options += ["-dir=.", "-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=0"]
        self.server = Process(["weed", "server", "-filer", "-filer.localSocket=filer.sock", *options], folder)
        self.open_gateway()

    def open_gateway(self):
        *_, filer, filer_grpc, port, grpc = self.ports
        options = [f"-filer=127.0.0.1:{filer}.{filer_grpc}", f"-port={port}", f"-port.grpc={grpc}", "-port.iceberg=0"]
        options += ["-ip.bind=127.0.0.1", "-config=s3.json", "-localSocket=s3.sock"]
        self.gateway = Process(["weed", "s3", *options], self.folder)

    def environment(self):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def end(self):
        self.gateway.end()
        self.server.end()
        for port in self.ports:  # no option moves these
            for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                leftover.unlink()


class Cluster:
    def __init__(self, folder):
        from distributed import Client

        (port,) = free_ports(1)
        self.folder, self.address, self.workers = folder, f"tcp://127.0.0.1:{port}", {}
        self.scheduler = Process([*DASK, "scheduler", "--port", port, *LOOPBACK], folder / "scheduler")
        try:
            self.client = Client(self.address, timeout=120, set_as_default=False)
        except BaseException:
            self.scheduler.end()
            raise

    def add(self, name, *, nanny=False, faults=True, **environment):
        """With a nanny, a worker that dies comes back."""
        command = [*DASK, "worker", self.address, "--name", name, "--nthreads", 1, "--memory-limit", 0, *LOOPBACK]
        command += ["--local-directory", ".", "--nanny" if nanny else "--no-nanny"]
        command += ["--preload", Path(__file__).with_name("worker_faults.py")] if faults else []
        self.workers[name] = Process(command, self.folder / name, **environment)

    def names(self):
        return {each["name"] for each in self.client.scheduler_info(n_workers=-1)["workers"].values()}

    def settle(self):
        until(lambda: self.names() == set(self.workers), "the workers")

    def remove(self, name):
        self.workers.pop(name).end()
        self.settle()

    def end(self):
        self.client.close()
        for process in (*self.workers.values(), self.scheduler):
            process.end()
