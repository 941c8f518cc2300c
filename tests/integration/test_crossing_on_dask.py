import crossing
import pytest
from distributed import LocalCluster
from hypothesis import given, settings
from project import Project


@pytest.fixture(scope="module")
def scheduler():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster.scheduler_address


@settings(max_examples=15)
@given(crossing.cases)
def test_any_combination_gives_the_local_bytes(tmp_path_factory, scheduler, case):
    crossing.check(Project(tmp_path_factory.mktemp("case")), case, "--scheduler", scheduler)
