"""Makes the benchmark inputs. Image inputs are cut from a folder of real photos."""

import json
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from PIL import Image

FEATURES = 32


def _jpegs(folder: Path) -> list[Path]:
    return sorted(p for p in folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))


def _slot(target: Path, index: int, suffix: str) -> Path:
    folder = target / f"class{index % 5}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{index:07d}{suffix}"


def _pixels(path: Path, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.open(path).convert("RGB").resize(size))


def photos(target: Path, source: Path, scale: float, seed: int) -> None:
    """4,000 web-size JPEGs. Bytes after the end marker make every file's content distinct."""
    for index, path in zip(range(int(4000 * scale)), cycle(_jpegs(source))):
        _slot(target, index, ".jpg").write_bytes(path.read_bytes() + f"{seed}:{index}".encode())


def camera(target: Path, source: Path, scale: float, seed: int) -> None:
    """200 JPEGs of 12 megapixels, each a mosaic of photos."""
    rng = np.random.default_rng(seed)
    cells = np.stack([_pixels(path, (1000, 750)) for path in _jpegs(source)[::4]])
    for index in range(int(200 * scale)):
        mosaic = cells[rng.integers(len(cells), size=(4, 4))].transpose(0, 2, 1, 3, 4)
        Image.fromarray(mosaic.reshape(3000, 4000, 3)).save(_slot(target, index, ".jpg"), quality=92)


def tiles(target: Path, source: Path, scale: float, seed: int) -> None:
    """50,000 PNGs of 32x32, the shape of CIFAR-10."""
    rng = np.random.default_rng(seed)
    pictures = [_pixels(path, (256, 256)) for path in _jpegs(source)]
    for index, picture in zip(range(int(50_000 * scale)), cycle(pictures)):
        top, left = rng.integers(224, size=2)
        Image.fromarray(picture[top : top + 32, left : left + 32]).save(_slot(target, index, ".png"))


def detection(target: Path, source: Path, scale: float, seed: int) -> None:
    """2,000 web-size JPEGs, and a COCO file with about seven boxes for each."""
    rng, images, annotations = np.random.default_rng(seed), [], []
    (target / "images").mkdir(parents=True, exist_ok=True)
    for index, path in zip(range(int(2000 * scale)), cycle(_jpegs(source))):
        name, (width, height) = f"{index:07d}.jpg", Image.open(path).size
        (target / "images" / name).write_bytes(path.read_bytes() + f"{seed}:{index}".encode())
        images.append({"id": index, "file_name": name, "width": width, "height": height})
        for box in rng.uniform(0.05, 0.5, (rng.integers(1, 14), 4)) * [width, height, width, height]:
            annotations.append({"image_id": index, "category_id": int(rng.integers(80)), "bbox": box.round(2).tolist()})
    categories = [{"id": number, "name": f"class{number}"} for number in range(80)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (target / "instances.json").write_text(json.dumps(coco))


def _table(scale: float, seed: int, missing: float) -> pa.Table:
    rng = np.random.default_rng(seed)
    rows = int(2_000_000 * scale)
    columns = {"id": np.arange(rows)}
    for index in range(FEATURES):
        values = rng.normal(10.0 ** (index % 5), 1 + index, rows).round(4)
        columns[f"x{index}"] = pa.array(values, mask=rng.random(rows) < missing if missing else None)
    return pa.table(columns | {"label": rng.integers(10, size=rows)})


def clean_csv(target: Path, source: Path, scale: float, seed: int) -> None:
    """2,000,000 rows of 32 features."""
    pyarrow.csv.write_csv(_table(scale, seed, missing=0), target)


def clean_parquet(target: Path, source: Path, scale: float, seed: int) -> None:
    """The same rows as Parquet."""
    pyarrow.parquet.write_table(_table(scale, seed, missing=0), target, row_group_size=131_072)


def gappy_csv(target: Path, source: Path, scale: float, seed: int) -> None:
    """The same rows with 5% of the feature cells empty."""
    pyarrow.csv.write_csv(_table(scale, seed, missing=0.05), target)


def mixed_csv(target: Path, source: Path, scale: float, seed: int) -> None:
    """2,000,000 rows with a time, two categories and eight skewed numbers with gaps."""
    rng, rows = np.random.default_rng(seed), int(2_000_000 * scale)
    columns = {
        "id": np.arange(rows),
        "when": np.datetime64("2022-01-01T00:00:00") + rng.integers(3 * 365 * 86_400, size=rows).astype("m8[s]"),
        "city": np.char.add("city-", (rng.zipf(1.3, rows) % 5000).astype(str)),
        "plan": rng.choice(["basic", "family", "plus", "pro", "trial"], rows),
    }
    for index in range(8):
        columns[f"x{index}"] = pa.array(
            (rng.lognormal(index % 4, 1, rows) + 0.01).round(3), mask=rng.random(rows) < 0.05
        )
    pyarrow.csv.write_csv(pa.table(columns | {"label": rng.normal(size=rows).round(3)}), target)


def generated_photos(target: Path) -> Path:
    """400 JPEGs with detail at every scale, about as large and as hard to decode as web photos."""
    if not target.exists():
        rng = np.random.default_rng(0)
        for index in range(400):
            size = (500, int(rng.integers(320, 400))) if index % 4 else (375, 500)
            noise = (rng.integers(256, size=(side, side, 3), dtype="u1") for side in (3, 9, 27, 81, 243))
            layers = [np.asarray(Image.fromarray(each).resize(size, Image.BICUBIC)) - 127.5 for each in noise]
            pixels = np.tensordot([0.6, 0.4, 0.3, 0.2, 0.15], layers, 1) + 127.5
            Image.fromarray(pixels.clip(0, 255).astype("u1")).save(_slot(target, index, ".jpg"), quality=95)
    return target
