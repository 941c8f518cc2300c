"""The Makefile that `zeromean init --makefile` writes for a user's project. It names no path of theirs."""

#: make reads only the first of these that exists.
NAMES = ("GNUmakefile", "makefile", "Makefile")

TEXT = """\
# For another pipeline: make build PIPELINE=other.yaml
PIPELINE = pipeline.yaml

# The path goes to the shell as a variable, so spaces, quotes and $ in it stay as they are.
override PIPELINE := $(value PIPELINE)
export PIPELINE

# zeromean tells by content what is out of date, so make always asks it.
.PHONY: build check verify report

# Build what is out of date.
build:
\tzeromean build -- "$$PIPELINE"

# Find the pipeline's mistakes, and show its formulas, passes and disk cost.
check:
\tzeromean check -- "$$PIPELINE"

# Compare the build with a fresh one.
verify:
\tzeromean verify --rebuild "$$PIPELINE" -- "$$PIPELINE"

# Write report.html. Your own stages are run from the folder stages.
report: build
\tzeromean report --plugins stages -- "$$PIPELINE"
"""
