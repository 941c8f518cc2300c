import runpy
import shutil

import numpy as np
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from pictures import images
from PIL import Image
from project import ROOT


def test_the_example_equals_the_same_job_in_numpy(project):
    shutil.copytree(
        ROOT / "examples/satellite", project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build", ".*")
    )
    runpy.run_path(str(project.root / "make_scenes.py"), run_name="__main__")
    project.run()
    build = project.root / "build"
    project.out = build / "tiles"
    train, test = (sorted({name.partition("#")[0] for name in project.column("id", s)}) for s in ("train", "test"))
    assert train and test and sorted(train + test) == sorted(path.name for path in (build / "scenes").iterdir())

    def scene(name):
        pixels = tifffile.imread(build / "scenes" / name)
        return np.where(pixels == 0, np.nan, pixels)

    def tiles(plane, fill):
        padded = np.pad(np.atleast_3d(plane), ((0, 192 - 150), (0, 256 - 200), (0, 0)), constant_values=fill)
        return padded.reshape(3, 64, 4, 64, -1).swapaxes(1, 2).reshape(12, 64, 64, -1)

    values = np.concatenate([scene(name).reshape(-1, 13) for name in train])
    bounds = np.nanquantile(values, [0.02, 0.98], 0)
    clipped = values.clip(*bounds)
    expected = (scene(test[0]).clip(*bounds) - np.nanmean(clipped, 0)) / np.nanstd(clipped, 0)
    assert_allclose(images(project, "test")[:12], tiles(np.nan_to_num(expected), 0), atol=1e-6)
    mask = np.asarray(Image.open((build / "masks" / test[0]).with_suffix(".png")))
    assert_array_equal(project.column("mask", "test")[:12].ravel(), tiles(mask, 255).ravel())
