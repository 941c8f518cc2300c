import crossing
import numpy as np
import pandas as pd
import pytest
from crossing_inputs import TABLES

import zeromean
from zeromean.pipeline.names import STAGES


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.input)


@each(crossing.CASES)
def test_any_combination_equals_its_reference_and_repeats_its_bytes(project, case):
    crossing.check(project, case, "--workers", 3 if case.seed % 2 else 1)


@each([case for case in crossing.CASES if case.table])
def test_a_frame_gives_the_rows_of_its_file(project, case):
    given = TABLES["in.parquet"](project, "in.parquet", np.random.default_rng(case.seed))
    write = crossing.write_options(case)
    project.build(given.load, *case.stages, **write)
    load = given.load | {"path": pd.read_parquet(project.root / "in.parquet")}
    zeromean.build([{"load": load}, *case.stages, {"write": write | {"path": str(project.root / "frame")}}])
    np.testing.assert_equal(crossing.read_rows(project.root / "frame"), crossing.read_rows(project.out))


def test_every_stage_is_in_some_combination():
    stages = [stage for case in crossing.CASES for stage in case.stages]
    crossed = {stage if isinstance(stage, str) else next(iter(stage)) for stage in stages}
    assert set(STAGES) - crossed == {"load", "write"}, "Add a step to tests/crossing.py."


@pytest.mark.parametrize("by", [None, ["features", "label"]])
def test_dedupe_refuses_a_stack_of_signals_in_place_of_comparing_the_labels_alone(project, by):
    np.savez(project.root / "in.npz", x=np.arange(60.0).reshape(4, 5, 3), y=[0, 0, 1, 1])
    assert "by their files" in project.declare({"path": "in.npz", "layout": "ntc"}, {"dedupe": {"by": by}}).error()
