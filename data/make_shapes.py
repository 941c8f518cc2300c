"""Draws the sample in data/shapes: dim, coloured shapes of three classes, in pictures of several sizes."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

SIDES = {"circle": 64, "square": 4, "triangle": 3}
SMOOTHING = 4


def draw(sides, random):
    width, height = (int(side) * SMOOTHING for side in random.integers(72, 121, 2))
    top, bottom = random.uniform((10, 15, 30), (70, 80, 120), (2, 3))
    sky = np.linspace(top, bottom, height)[:, None].repeat(width, 1)
    picture = Image.fromarray(sky.astype(np.uint8))
    centre = np.array([width, height]) * random.uniform(0.42, 0.58, 2)
    circle = (*centre.tolist(), min(width, height) * random.uniform(0.24, 0.36))
    colour = tuple(random.integers((130, 70, 30), (256, 220, 170)).tolist())
    ImageDraw.Draw(picture).regular_polygon(circle, sides, int(random.integers(360)), colour)
    return picture.reduce(SMOOTHING)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    for name, sides in SIDES.items():
        folder = Path(__file__).parent / "shapes" / name
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(30):
            draw(sides, random).save(folder / f"{number:02}.jpg", quality=85)
