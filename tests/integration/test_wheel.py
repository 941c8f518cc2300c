"""The wheel, with no extra, in an environment of its own."""

import subprocess
import sys
import zipfile

from project import PIXELS, ROOT, SMALL, STANDARDIZE, series


def test_the_installed_wheel_works_outside_the_checkout(project):
    def run(*command):
        return subprocess.run(command, cwd=project.root, check=True, capture_output=True, text=True).stdout

    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
    [wheel] = project.root.glob("dist/*.whl")
    assert {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name} == {
        "zeromean"
    }
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--only-binary", ":all:", "--constraint", ROOT / "requirements/dev.txt", wheel)
    project.add_photos(4)
    project.add("in.csv", series([1, 3]))
    project.declare("in.csv", *STANDARDIZE, format="parquet")
    assert "mean 2  std 1" in run("env/bin/zeromean", "build")
    project.declare("in", *SMALL, *PIXELS)
    assert "4 rows" in run("env/bin/zeromean", "build")
    run("env/bin/zeromean", "report", "out", "--out", "report.html")
    assert "fit-stats" in (project.root / "report.html").read_text(encoding="utf-8")
