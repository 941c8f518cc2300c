import crossing
from hypothesis import given, settings
from hypothesis import strategies as st
from project import Project


@settings(max_examples=50)
@given(crossing.cases, st.sampled_from([1, 3]))
def test_any_combination_equals_numpy_and_repeats_its_bytes(tmp_path_factory, case, workers):
    crossing.check(Project(tmp_path_factory.mktemp("case")), case, "--workers", workers)
