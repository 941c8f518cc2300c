"""Makes twelve small stand-ins for satellite scenes, with their land-cover masks, in build/ beside this file."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

HEIGHT, WIDTH, BANDS, CLASSES = 150, 200, 13, 4
NODATA, NODATA_TAG = 0, 42113


def make_scene(random: np.random.Generator, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Square fields of each class, a few glints, and a corner that the satellite's swath missed."""
    cover = random.integers(CLASSES, size=(HEIGHT // 25, WIDTH // 25), dtype=np.uint8).repeat(25, 0).repeat(25, 1)
    scene = random.normal(spectra[cover], 150).clip(1, None).astype(np.uint16)
    scene[random.random((HEIGHT, WIDTH)) < 0.002] = 30_000
    rows, columns = np.indices((HEIGHT, WIDTH))
    scene[rows + columns < random.integers(20, 80)] = NODATA
    return scene, cover


def main() -> None:
    random, build = np.random.default_rng(0), Path(__file__).parent / "build"
    spectra = random.uniform(500, 5000, (CLASSES, BANDS))
    for folder in ("scenes", "masks"):
        (build / folder).mkdir(parents=True, exist_ok=True)
    for number in range(12):
        scene, cover = make_scene(random, spectra)
        tifffile.imwrite(
            build / f"scenes/scene-{number:02}.tif",
            scene,
            photometric="minisblack",
            planarconfig="contig",
            extratags=[(NODATA_TAG, "s", 0, str(NODATA))],
        )
        Image.fromarray(cover).save(build / f"masks/scene-{number:02}.png")


if __name__ == "__main__":
    main()
