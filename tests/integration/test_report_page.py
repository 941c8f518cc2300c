"""The report in headless Chromium. With SCREENSHOTS=FOLDER, a picture of each page is kept there."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from project import ROOT, STANDARDIZE

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
SPLIT = {"split": {"train": 0.8, "validation": 0.1, "test": 0.1}}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "install Debian's package chromium"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=QUIET) as launched:
        yield launched


@contextmanager
def report(browser, project, name, *arguments):
    """The page, which must be whole with no network, and fit both a desktop and a phone."""
    project.run("report", *arguments, "--out", "report.html")
    address, requests, complaints = (project.root / "report.html").as_uri(), [], []
    with browser.new_page(viewport={"width": 1240, "height": 900}, offline=True) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address)
        assert [url for url in requests if not url.startswith("data:")] == [address] and not complaints
        assert page.evaluate("document.images.length && [...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.body.scrollHeight") < 6000
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)
        yield page
        for width in (1240, 400):
            page.set_viewport_size({"width": width, "height": 900})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_projects_sample(browser, project):
    for name in ("data", "stages"):
        shutil.copytree(ROOT / name, project.root / name)
    shutil.copy(ROOT / "pipeline.yaml", project.root)
    project.run()
    with report(browser, project, "sample", "build/shapes", "--plugins", "stages") as page:
        assert page.locator("#distributions figcaption").all_inner_texts() == ["red", "green", "blue"]
        assert page.locator("#samples img").count() == 24
        assert page.locator("#measured tbody tr").first.locator("td").all_inner_texts()[6:8] == ["0", "1"]
        assert sorted(page.locator("#classes td.name").all_inner_texts()) == ["circle", "square", "triangle"]


def test_5000_columns(browser, project):
    values = np.random.default_rng(0).lognormal(size=(100, 5000))
    header = ",".join(f"gene_{at}" for at in range(5000))
    np.savetxt(project.root / "in.csv", values, "%.3f", ",", header=header, comments="")
    project.build("in.csv", SPLIT, *STANDARDIZE, format="parquet")
    with report(browser, project, "columns", "out") as page:
        assert page.locator("#distributions figure").count() == 12
        assert page.locator("#measured tbody tr").count() == 5000


def test_1000_classes(browser, project):
    lines = (f"{at}.{row},class {at}\n" for at in range(1000) for row in range(10 + 2000 // (at + 20)))
    project.add("in.csv", "x,y\n" + "".join(lines))
    project.build({"path": "in.csv", "target": "y"}, {"split": SPLIT["split"] | {"stratify": True}}, "encode")
    with report(browser, project, "classes", "out") as page:
        assert page.locator("#classes tbody tr").count() == 1000
        assert page.locator("#classes img").is_visible()


def test_names_stay_text(browser, project):
    names = ["<script>document.title='x'</script>", "'><u>", "$\\frac{$ {{ 7 * 7 }}", "体重", "long" * 200]
    project.add("in.csv", ",".join(names) + "\n1,2,3,4,5\n2,4,6,8,5\n")
    with report(browser, project.build("in.csv", *STANDARDIZE), "names", "out") as page:
        assert page.locator("#distributions figcaption").all_text_contents() == names
        assert page.locator("script, u").count() == 0
