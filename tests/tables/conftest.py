import pytest

from zeromean.readers.tables import cutting, parquet, row_groups, segments, textfile


@pytest.fixture
def small_blocks(monkeypatch):
    """Sets the size of a block, so that a file of a few lines is cut and previewd at as a huge one is."""

    def patch(size):
        for module in (cutting, parquet, row_groups, segments, textfile):
            monkeypatch.setattr(module, "BLOCK", size)
        monkeypatch.setattr(cutting, "_PREVIEW_BYTES", size)

    return patch


@pytest.fixture
def declare(project):
    """Saves a file, or several by name, and declares a Parquet build of it. Options of load take underscores."""

    def declare(files, *stages, **options):
        files = files if isinstance(files, dict) else {"in.csv": files}
        for name, content in files.items():
            project.add(name, content)
        load = {"path": next(iter(files)).split("/")[0]} | {k.replace("_", "-"): v for k, v in options.items()}
        return project.declare(load, *stages, format="parquet")

    return declare


@pytest.fixture
def read(declare):
    """The train split as lists by column. With no stages given, `fit-stats` takes every number and changes none."""

    def read(files, *stages, **options):
        project = declare(files, *stages or ["fit-stats"], **options)
        project.summary = project.run("build", "--workers", 1)
        return project.table()

    return read


@pytest.fixture
def refusal(declare):
    def refusal(files, *stages, **options):
        return declare(files, *stages or ["fit-stats"], **options).error("build", "--workers", 1)

    return refusal
