"""Runs the examples in a page of the docs, in order, in a copy of the project."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from project import ROOT

from zeromean.pipeline.reader import read_pipeline

PAGES = [ROOT / "README.md", ROOT / "stages/README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?:<!-- (integration|not run) -->\n+)?^```(\w*)\n(.*?)^```", re.S | re.M)
FILE = re.compile(r"# (\S+\.(?:yaml|py))\n")


def blocks(page):
    """Each example's marker, language and text."""
    return [block for block in BLOCK.findall(page.read_text(encoding="utf-8")) if block[0] != "not run"]


def run_page(page, folder, with_peers):
    for name in ("data", "stages", "examples"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("build", ".*"))
    shutil.copy(ROOT / "pipeline.yaml", folder)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    namespace = {"__name__": "example"}
    for marker, language, text in blocks(page):
        if marker and not with_peers:
            continue
        if language in ("yaml", "python") and (file := FILE.match(text)):
            (folder / file[1]).write_text(text, encoding="utf-8")
        elif language == "yaml":
            (folder / "example.yaml").write_text(text, encoding="utf-8")
            read_pipeline(folder / "example.yaml")
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "sh":
            script = ["bash", "-ec", text]
            done = subprocess.run(script, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)
            assert done.returncode == 0, f"{text}\n{done.stdout}{done.stderr}"
