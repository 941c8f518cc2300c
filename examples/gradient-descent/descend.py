"""Counts and plots the steps of gradient descent, on raw features and on the same features as z-scores.

Usage: python descend.py [PICTURE.png]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure

import zeromean

FEATURES = ("area", "rooms")
#: Descent ends when this share is left of the loss that it can remove.
TOLERANCE = 1e-6


def made_up_houses(count=200):
    """Rows of area, rooms and price."""
    random = np.random.default_rng(0)
    area = random.uniform(40, 200, count).round()
    rooms = (area / 80 + random.uniform(0, 4, count)).round()
    return np.column_stack([area, rooms, (1.5 * area + 20 * rooms + random.normal(0, 15, count)).round()])


def z_scores(houses):
    with TemporaryDirectory() as folder:
        table, build = Path(folder, "houses.csv"), Path(folder, "build")
        np.savetxt(table, houses, "%g", ",", header="area,rooms,price", comments="")
        stages = [{"load": {"path": table, "target": "price"}}, "fit-stats", "normalize", {"write": {"path": build}}]
        zeromean.build({"cache": False, "stages": stages})
        [rows] = zeromean.Dataset(build).batches(len(houses))
    return np.column_stack([rows[name] for name in FEATURES]).astype(np.float64)


class Regression:
    """Least squares. Both sides are centred, so there is no intercept and only the scales differ."""

    def __init__(self, features, target):
        features, target = features - features.mean(0), target - target.mean()
        self.curvature = features.T @ features / len(target)
        self.slope = features.T @ target / len(target)
        self.best = np.linalg.solve(self.curvature, self.slope)

    def excess_loss(self, weights):
        return np.einsum("...i,ij,...j", weights - self.best, self.curvature, weights - self.best) / 2

    def descend(self):
        """The weights after each step, at the fixed rate that is best for this curvature."""
        rate = 2 / np.linalg.eigvalsh(self.curvature)[[0, -1]].sum()
        path = [np.zeros(2)]
        goal = TOLERANCE * self.excess_loss(path[0])
        while self.excess_loss(path[-1]) > goal:
            path.append(path[-1] - rate * (self.curvature @ path[-1] - self.slope))
        return np.array(path)


def draw(axes, title, problem, path):
    low, high = path.min(0), path.max(0)
    grid = np.stack(np.meshgrid(*np.linspace(low - 0.3 * (high - low), high + 0.3 * (high - low), 200).T), -1)
    axes.contour(grid[..., 0], grid[..., 1], np.sqrt(problem.excess_loss(grid)), 12, colors="#c4ccd6", linewidths=0.8)
    axes.plot(*path.T, color="#0072b2", linewidth=max(4 / len(path), 0.02))
    axes.plot(*path.T, ".", color="#0072b2", markersize=3, label="a step")
    axes.plot(*problem.best, "*", color="#d55e00", markersize=12, label="the best weights")
    axes.set(title=title, xlabel="weight of area", ylabel="weight of rooms")


def main(picture):
    houses, figure = made_up_houses(), Figure((9, 3.8), layout="constrained")
    versions = {"raw": houses[:, :2], "z-score": z_scores(houses)}
    for axes, (name, features) in zip(figure.subplots(1, 2), versions.items(), strict=True):
        problem = Regression(features, houses[:, 2])
        path = problem.descend()
        print(title := f"{name}: {len(path) - 1:,} steps")
        draw(axes, title, problem, path)
    figure.axes[1].legend(loc="lower right")
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=90)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("build") / "descent.png")
