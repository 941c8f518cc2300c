import json

import pytest
import yaml
from jsonschema import Draft202012Validator
from project import ROOT

from zeromean.inspect.schema import json_schema

VALIDATOR = Draft202012Validator(json_schema())


def pipeline(stage, top="", load="path: in"):
    return yaml.safe_load(f"{top}\nstages:\n- load: {{{load}}}\n- {stage}\n- write: {{path: out}}")


@pytest.mark.parametrize(("option", "name"), [("--schema", "pipeline.schema.json"), ("--markdown", "stages.md")])
def test_the_committed_files_are_current(project, option, name):
    committed, fresh = (ROOT / "docs" / name).read_text(encoding="utf-8"), project.run("stages", option)
    parsed = json.loads if option == "--schema" else str
    assert parsed(committed) == parsed(fresh), f"Run: zeromean stages {option} > docs/{name}"


def test_the_list_has_options_meanings_and_defaults(project):
    text = " ".join(project.run("stages").split())
    assert "center-crop:" in text and "max-categories" in text and "(default: 100)" in text
    assert "load:" not in project.run("stages", "clip")
    assert project.call("stages", "clp").status == 2


def test_the_schema_is_one_and_accepts_the_projects_pipeline():
    Draft202012Validator.check_schema(VALIDATOR.schema)
    VALIDATOR.validate(yaml.safe_load((ROOT / "pipeline.yaml").read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    "right",
    [
        pipeline("split: {train: 0.8, holdout: 0.2, seed: 3, stratify: true}"),
        pipeline("fit-stats", top="params: old/params.json\ncache: false"),
        pipeline("fit-stats:", load="path: {train: a, test: b}, missing: [-999, '***']"),
        pipeline("./stages/mine.py"),
        pipeline("./stages/mine.py: {anything: 1}"),
        pipeline("center-crop: {size: [3, 4]}"),
        pipeline("to-unit-range: {from: [0, 10000], columns: ['a*']}"),
    ],
)
def test_the_schema_accepts(right):
    VALIDATOR.validate(right)


@pytest.mark.parametrize(
    "wrong",
    [
        pipeline("normalise"),
        pipeline("center-crop"),
        pipeline("normalize: {metod: z-score}"),
        pipeline("normalize: {method: normalization}"),
        pipeline("split: {train: most}"),
        pipeline("resize: {shorter: 0}"),
        pipeline("{log1p: {}, shuffle: {}}"),
        pipeline("log1p", top="stage: 1"),
        pipeline("log1p", load="color: rgb"),
        {"stages": ["log1p"]},
    ],
)
def test_the_schema_rejects(wrong):
    assert not VALIDATOR.is_valid(wrong)
