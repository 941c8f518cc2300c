import re
import runpy

import numpy as np
from PIL import Image
from project import ROOT


def test_the_example_counts_what_theory_predicts_and_the_docs_say(tmp_path, capsys):
    example = runpy.run_path(str(ROOT / "examples/gradient-descent/descend.py"))
    example["main"](tmp_path / "descent.png")
    counts = dict(re.findall(r"(\S+): ([\d,]+) steps", capsys.readouterr().out))
    features = example["made_up_houses"]()[:, :2].T
    page = (ROOT / "docs/which-scaling.md").read_text(encoding="utf-8")
    for name, curvature in (("raw", np.cov(features)), ("z-score", np.corrcoef(features))):
        # At the best fixed rate, each step shrinks the distance by (k - 1) / (k + 1), where k is the condition number.
        condition = np.linalg.cond(curvature)
        predicted = np.ceil(np.log(1e-6) / (2 * np.log((condition - 1) / (condition + 1))))
        assert counts[name] == f"{predicted:,.0f}"
        assert f"{name}: {counts[name]} steps" in page
    assert Image.open(tmp_path / "descent.png").width > 500
