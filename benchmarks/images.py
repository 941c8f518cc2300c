"""What archives and the checks of each file cost, and the peak memory of tiling one satellite scene.

    python benchmarks/images.py [archives] [checks] [scene] [--scale 0.1] [--repeats 3]

It makes its inputs in a temporary folder, which needs about 5 GB at full scale. Linux and macOS.
"""

import argparse
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import simplejpeg
import tifffile
from PIL import Image

from zeromean.core.hashing import digest
from zeromean.readers.images.codecs import exif
from zeromean.readers.images.raster import SizeGuard
from zeromean.routing.load import Load

STANDARDIZE = ["to-unit-range", "fit-stats", "normalize"]
CROP = [{"resize": {"shorter": 256}}, {"center-crop": {"size": 224}}]
SCENE_SIDE, SCENE_BANDS, SCENE_TILE = 10_980, 4, 512


class Cost(NamedTuple):
    wall: float
    cpu: float
    #: Of the largest process.
    peak_bytes: int


def build(source: Path, stages: list[object], repeats: int = 1) -> Cost:
    """The quickest of some builds from nothing."""
    project = source.parent / "project"
    pipeline = {"stages": [{"load": {"path": str(source)}}, *stages, {"write": {"path": "out"}}]}
    costs = []
    for _ in range(repeats):
        project.mkdir()
        (project / "pipeline.yaml").write_text(json.dumps(pipeline))
        command, start = [Path(sys.executable).with_name("zeromean"), "build", "--quiet"], time.perf_counter()
        with subprocess.Popen(command, cwd=project, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"the build of {source.name} failed")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        costs.append(Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak))
        shutil.rmtree(project)
    return min(costs)


def pictures(count: int, size: tuple[int, int], format: str) -> Iterator[bytes]:
    """Smooth colours with grain. Photos carry a camera's EXIF."""
    random, tags = np.random.default_rng(0), Image.Exif()
    tags.update({256: size[0], 257: size[1], 270: "a photo", 271: "a maker", 272: "a model", 274: 1})
    grain = random.normal(0, 8, (size[1], size[0], 3)).astype(np.int16)
    options = {"quality": 92, "exif": tags} if format == "JPEG" else {}
    for _ in range(count):
        smooth = Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8)).resize(size)
        image = Image.fromarray((np.asarray(smooth) + grain).clip(0, 255).astype(np.uint8))
        image.save(buffer := io.BytesIO(), format, **options)
        yield buffer.getvalue()


def folder_of(work: Path, count: int, size: tuple[int, int], format: str) -> Path:
    folder = work / format.lower()
    if not folder.exists():
        for number, content in enumerate(pictures(count, size, format)):
            path = folder / f"class{number % 10}/{number:06}.{format.lower()}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return folder


def photos(work: Path, scale: float) -> Path:
    return folder_of(work, int(3000 * scale), (500, 375), "JPEG")


def archives(work: Path, scale: float, repeats: int) -> None:
    tiles = folder_of(work, int(50_000 * scale), (32, 32), "PNG")
    for name, folder, stages in [("photos", photos(work, scale), CROP + STANDARDIZE), ("tiles", tiles, STANDARDIZE)]:
        plain = build(folder, stages, repeats)
        print(f"{name} in a folder: {plain.wall:.2f} s, {plain.cpu:.2f} CPU s")
        for kind in ("zip", "tar"):
            packed = build(Path(shutil.make_archive(str(folder), kind, folder)), stages, repeats)
            print(
                f"{name} in a {kind}: {packed.wall / plain.wall:.2f}x the time, {packed.cpu / plain.cpu:.2f}x the CPU"
            )


def checks(work: Path, scale: float, repeats: int) -> None:
    """A build cannot turn its checks off, so each is timed alone and set against the whole."""
    folder, guard = photos(work, scale), SizeGuard(Load(path="").max_pixels)
    contents = [path.read_bytes() for path in folder.rglob("*.jpeg")]
    whole = build(folder, [{"split": {"train": 0.8, "test": 0.2}}, *CROP, *STANDARDIZE], repeats).cpu
    steps: dict[str, Callable[[], object]] = {
        "header": lambda: [guard.check(*simplejpeg.decode_jpeg_header(data)[:2], 3, "uint8") for data in contents],
        "EXIF": lambda: list(map(exif.of_jpeg, contents)),
        "duplicate": lambda: np.unique(list(map(digest, contents)), return_counts=True),
    }
    for name, step in steps.items():
        start = time.process_time()
        step()
        print(f"the {name} check: {(time.process_time() - start) / whole:.2%} of a build of photos")


def write_scene(path: Path, side: int, options: dict[str, object]) -> None:
    """Twelve bits of noise, which shrink little, and a strip of nodata."""
    pixels = np.random.default_rng(0).integers(1, 4096, (side, side, SCENE_BANDS), np.uint16)
    pixels[:, : side // 10] = 0
    tags = [(42113, "s", 0, "0")]
    tifffile.imwrite(path, pixels, photometric="minisblack", planarconfig="contig", extratags=tags, **options)


def scene(work: Path, scale: float, repeats: int) -> None:
    side, path = int(SCENE_SIDE * scale**0.5), work / "scene.tif"
    stages = [{"tile": {"size": SCENE_TILE}}, {"clip": {"quantiles": [0.02, 0.98]}}, "fit-stats", "normalize"]
    for name, options in [("plain", {}), ("compressed", {"compression": "zstd", "tile": (512, 512)})]:
        with ProcessPoolExecutor(1) as maker:  # a child's peak would include what this process once held
            maker.submit(write_scene, path, side, options).result()
        peak, decoded = build(path, stages).peak_bytes, side * side * SCENE_BANDS * 2
        print(f"a {name} scene of {side:,} x {side:,} with nodata: {peak / 1e6:,.0f} MB, {peak / decoded:.2f}x decoded")


def main() -> None:
    parts = {part.__name__: part for part in (scene, archives, checks)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; all by default")
    parser.add_argument("--scale", type=float, default=1, help="the share of the full inputs to use")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as work:
        for name in arguments.parts or parts:
            parts[name](Path(work), arguments.scale, arguments.repeats)


if __name__ == "__main__":
    main()
