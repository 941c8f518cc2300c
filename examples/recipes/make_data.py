"""Writes a tiny made-up dataset in each layout of docs/recipes.md, into the new folder that is named."""

import json
import os
import sys
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

random = np.random.default_rng(0)
WIDTH, HEIGHT = 64, 48


def prepared(name: str) -> Path:
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def save_photo(name: str) -> None:
    Image.fromarray(random.integers(256, size=(HEIGHT, WIDTH, 3), dtype=np.uint8)).save(prepared(name))


def save_lines(name: str, *lines: str) -> None:
    prepared(name).write_text("\n".join(lines) + "\n")


def class_folders() -> None:
    for folder, count in [("flowers", 5), ("sorted/train", 2), ("sorted/val", 1)]:
        for flower in ("rose", "tulip"):
            for number in range(count):
                save_photo(f"{folder}/{flower}/{number}.jpg")


def photos_with_a_table() -> None:
    rows = []
    for number in range(12):
        patient = number // 2
        save_photo(f"skin/images/img_{number}.jpg")
        rows.append(f"img_{number},p{patient},{30 + patient},{'fm'[patient % 2]},{['benign', 'malignant'][number % 2]}")
    save_lines("skin/metadata.csv", "image_id,patient,age,sex,diagnosis", *rows)


def photos_with_masks() -> None:
    for number in range(5):
        save_photo(f"roads/images/{number}.jpg")
        mask = np.tri(HEIGHT, WIDTH, number, np.uint8) * 255
        Image.fromarray(mask).save(prepared(f"roads/masks/{number}.png"))


def photos_with_boxes() -> None:
    for split in ("train", "val"):
        save_photo(f"coco/{split}2017/{split}.jpg")
        annotations = {
            "images": [{"id": 1, "file_name": f"{split}.jpg", "width": WIDTH, "height": HEIGHT}],
            "annotations": [{"image_id": 1, "category_id": 1, "bbox": [16, 12, 32, 24]}],
            "categories": [{"id": 1, "name": "car"}],
        }
        save_lines(f"coco/annotations/instances_{split}2017.json", json.dumps(annotations))
        save_photo(f"yolo/images/{split}/{split}.jpg")
        save_lines(f"yolo/labels/{split}/{split}.txt", "0 0.5 0.5 0.5 0.5")
    save_lines("yolo/data.yaml", "names: [car]")


def shards() -> None:
    for shard in ("train-000", "train-001", "val-000"):
        with tarfile.open(prepared(f"shards/{shard}.tar"), "w") as archive:
            for label in range(2):
                key = f"{shard}-{label}"
                save_photo(f"{key}.jpg")
                save_lines(f"{key}.cls", str(label))
                for name in (f"{key}.jpg", f"{key}.cls"):
                    archive.add(name)
                    os.remove(name)


def arrays() -> None:
    for split, rows in [("train", 8), ("test", 4)]:
        np.save(prepared(f"digits/x_{split}.npy"), random.integers(256, size=(rows, 28, 28), dtype=np.uint8))
        np.save(prepared(f"digits/y_{split}.npy"), np.arange(rows) % 2)


def signals() -> None:
    import h5py

    with h5py.File("ecg.h5", "w") as file:
        file["signals"] = random.normal(size=(10, 12, 100))
        file["diagnoses"] = np.arange(10) % 2


def tables() -> None:
    rows = [f"{number},{20 + number if number % 7 else ''},{['Oslo', 'Rome'][number % 2]}" for number in range(40)]
    answered = [f"{row},{'no' if number % 3 else 'yes'}" for number, row in enumerate(rows)]
    save_lines("customers.csv", "customer,age,city,churned", *answered)
    save_lines("contest/train.csv", "id,age,city,bought", *answered[:30])
    save_lines("contest/test.csv", "id,age,city", *rows[30:])


def series() -> None:
    days = np.arange("2024-01-01", "2024-03-01", dtype="datetime64[D]")
    rows = [f"{shop},{day},{random.integers(1, 9)},{random.integers(50, 99)}" for day in days for shop in "AB"]
    save_lines("sales.csv", "shop,day,price,sold", *rows)


if __name__ == "__main__":
    [folder] = sys.argv[1:]
    os.mkdir(folder)
    os.chdir(folder)
    class_folders()
    photos_with_a_table()
    photos_with_masks()
    photos_with_boxes()
    shards()
    arrays()
    signals()
    tables()
    series()
