"""Writes the files of a made-up competition into build/raw: daily sales of 120 shops, and the last weeks to predict."""

import csv
from datetime import date, timedelta
from pathlib import Path

import numpy as np

RAW = Path(__file__).parent / "build" / "raw"
SHOPS, DAYS, HIDDEN_DAYS = 120, 200, 28
OFFERS = {"coupon": 0.15, "flyer": 0.05, "radio": 0.25}
WEEKDAYS = [0.0, -0.1, -0.1, 0.0, 0.2, 0.4, -0.3]
CROWDS = {"low": -0.2, "usual": 0.0, "high": 0.2}

random = np.random.default_rng(0)


def save(name, rows, columns):
    with open(RAW / name, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


def day_of_shop(shop, day):
    offers = [offer for offer in OFFERS if random.random() < 0.2]
    crowd, rain = random.choice(list(CROWDS)), round(random.exponential(2), 1)
    level = shop["level"] + WEEKDAYS[day.weekday()] + sum(map(OFFERS.get, offers)) + CROWDS[crowd]
    sales = np.exp(level - 0.1 * np.log1p(rain) + random.normal(0, 0.1))
    return {
        "id": f"{day:%y%m%d}-{shop['shop']}",
        "day": f"{day:%d.%m.%Y}",
        "shop": shop["shop"],
        "offers": "|".join(offers),
        "crowd": crowd,
        "rain": "" if random.random() < 0.05 else rain,
        "sales": round(sales, 2),
    }


def main():
    RAW.mkdir(parents=True, exist_ok=True)
    shops = []
    for number in range(SHOPS):
        area, kind = round(random.lognormal(6, 0.5)), random.choice(["street", "mall", "station"], p=[0.6, 0.38, 0.02])
        shops.append(
            {"shop": f"S{number:03}", "area": area, "kind": kind, "level": np.log(area) + random.normal(2, 0.3)}
        )
    rows = [day_of_shop(shop, date(2024, 1, 1) + timedelta(days)) for days in range(DAYS) for shop in shops]
    train, test = rows[: -HIDDEN_DAYS * SHOPS], rows[-HIDDEN_DAYS * SHOPS :]
    for row in train[::97]:
        row["sales"] = 0  # the shop was closed
    columns = list(rows[0])
    save("shops.csv", shops, ["shop", "area", "kind"])
    save("train.csv", train + train[:300], columns)  # some days were exported twice
    save("test.csv", test, columns[:-1])
    save("answers.csv", test, ["id", "sales"])


if __name__ == "__main__":
    main()
