import csv
import runpy
import shutil

import numpy as np
from project import ROOT


def logarithms(path):
    with open(path, encoding="utf-8") as file:
        return {row["id"]: np.log(float(row["sales"])) for row in csv.DictReader(file)}


def test_the_competition_runs_from_raw_files_to_predictions(project):
    ignored = shutil.ignore_patterns("build", ".*")
    shutil.copytree(ROOT / "examples/competition", project.root, dirs_exist_ok=True, ignore=ignored)
    runpy.run_path(project.root / "make_data.py", run_name="__main__")
    project.run()
    runpy.run_path(project.root / "predict.py")
    predicted, answers = (logarithms(project.root / "build" / name) for name in ("submission.csv", "raw/answers.csv"))
    assert list(predicted) == list(answers)
    # The sales were made with a noise of 0.1, which no model can beat. Their spread is 0.7.
    assert np.sqrt(np.mean([(predicted[id] - answers[id]) ** 2 for id in answers])) < 0.115
