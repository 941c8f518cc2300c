"""Serving and reading images beside torchvision. Exits with 1 if a target is missed.

    .venv-integration/bin/python benchmarks/serving.py [PHOTOS]

PHOTOS has one folder of JPEGs a class. Without it, photos are generated. Times are CPU time, the best of three.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # threads that spin would count against the peers

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

import zeromean

STANDARDIZE = ["fit-stats", "normalize"]
PHOTO_STAGES = [{"resize": {"shorter": 256}}, {"center-crop": {"size": 224}}, "to-unit-range", *STANDARDIZE]


def seconds(work):
    times = []
    for _ in range(3):
        start = time.process_time()
        for _ in work():
            pass
        times.append(time.process_time() - start)
    return min(times)


def build(source, stages, out, format="npz", **write):
    stages = [{"load": {"path": str(source)}}, *stages, {"write": {"path": str(out), "format": format, **write}}]
    return zeromean.build({"cache": False, "stages": stages})


def generate_photos(folder, count=400):
    random = np.random.default_rng(0)
    for at in range(count):
        blotches = Image.fromarray(random.integers(256, size=(30, 40, 3), dtype=np.uint8))
        pixels = np.asarray(blotches.resize((500, 375), Image.Resampling.BICUBIC)) + random.normal(0, 5, (375, 500, 1))
        (folder / str(at % 4)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{at % 4}/{at}.jpg", quality=90)
    return folder


def photos(folder, scratch):
    builds = {format: build(folder, PHOTO_STAGES, scratch / format, format) for format in ("npz", "parquet")}
    stats, transform = builds["npz"].fitted["fit-stats"]["image"], zeromean.Transform.load(builds["npz"].path)
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    compose = transforms.Compose([*steps, transforms.Normalize(stats["mean"], stats["std"])])
    peer = ImageFolder(folder, compose)
    paths = [path for path, _ in peer.samples[:100]]
    ours = seconds(lambda: map(transform.apply, paths))
    theirs = seconds(lambda: (compose(Image.open(path).convert("RGB")) for path in paths))
    yield "apply, one photo", "Compose", ours / len(paths), theirs / len(paths), 2
    decoded = [Image.open(path).convert("RGB") for path in paths]
    ours, theirs = (seconds(lambda each=each: map(each, decoded)) for each in (transform.apply, compose))
    yield "apply, one decoded photo", "Compose", ours / len(paths), theirs / len(paths), 2
    theirs = seconds(lambda: DataLoader(peer, 64, shuffle=True))
    for format, target in (("npz", 5), ("parquet", 2)):
        ours = seconds(lambda path=builds[format].path: zeromean.Dataset(path).batches(64, shuffle=True))
        yield f"shuffled epoch, {format}, a photo", "ImageFolder", ours / len(peer), theirs / len(peer), target


def augmented(folder, scratch):
    """Both sides resize to 256 x 256, crop 224 x 224 at random, flip at random and normalize."""
    square = [{"resize": {"shorter": 256}}, {"center-crop": {"size": 256}}]
    built = build(folder, [*square, "to-unit-range", *STANDARDIZE], scratch / "pixels", "parquet", scale="on-read")
    stats = built.fitted["fit-stats"]["image"]
    crop_and_flip = transforms.Compose([transforms.RandomCrop(224), transforms.RandomHorizontalFlip()])
    before = [transforms.Resize(256), transforms.CenterCrop(256)]
    after = [transforms.ToTensor(), transforms.Normalize(stats["mean"], stats["std"])]
    peer = ImageFolder(folder, transforms.Compose([*before, crop_and_flip, *after]))
    theirs = seconds(lambda: DataLoader(peer, 64, shuffle=True)) / len(peer)

    def opened():
        return zeromean.Dataset(
            built.path, augment=lambda row: row | {"image": crop_and_flip(torch.from_numpy(row["image"]))}
        )

    ours = seconds(lambda: DataLoader(opened(), 64, shuffle=True)) / len(peer)
    yield "augmented epoch, DataLoader, a photo", "ImageFolder", ours, theirs, 5
    ours = seconds(lambda: opened().batches(64, shuffle=True)) / len(peer)
    yield "augmented epoch, batches, a photo", "ImageFolder", ours, theirs, 5


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder = Path(sys.argv[1]).resolve() if sys.argv[1:] else generate_photos(scratch / "photos")
        results = [*photos(folder, scratch), *augmented(folder, scratch)]
    for work, peer, ours, theirs, target in results:
        print(f"{work:38}{ours * 1e3:7.3f} ms  {peer:12}{theirs * 1e3:7.3f} ms {theirs / ours:6.1f}x, target {target}x")
    script = "import time; start = time.perf_counter(); import zeromean; print(time.perf_counter() - start)"
    importing = float(subprocess.check_output([sys.executable, "-c", script]))
    print(f"{'import zeromean':38}{importing * 1e3:7.3f} ms, target 300 ms")
    return importing >= 0.3 or any(theirs / ours < target for _, _, ours, theirs, target in results)


if __name__ == "__main__":
    sys.exit(main())
