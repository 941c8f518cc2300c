PYTHON ?= python3
PIPELINE ?= pipeline.yaml
# The build that `drift`, `verify` and `report` look at: by default the one that PIPELINE writes.
BUILD ?= $(PIPELINE)
DATA ?= data/shapes

BIN := .venv/bin
PIN := uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate --quiet

.DEFAULT_GOAL := help
.PHONY: help build check stats drift verify report test test-floors lint test-integration bench docs pin clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-18s %s\n", $$1, $$2}' Makefile

build: .venv/ready ## Build pipeline.yaml, or PIPELINE=other.yaml
	$(BIN)/zeromean build "$(PIPELINE)"

check: .venv/ready ## Check PIPELINE, and show its formulas, passes and disk cost
	$(BIN)/zeromean check "$(PIPELINE)"

stats: .venv/ready ## Print the mean and std of DATA=folder
	$(BIN)/zeromean stats "$(DATA)"

drift: .venv/ready ## Fail if DATA=folder has moved away from the build of PIPELINE
	$(BIN)/zeromean drift "$(BUILD)" "$(DATA)" --plugins "$(dir $(PIPELINE))stages"

verify: .venv/ready ## Prove the build of PIPELINE against a fresh one
	$(BIN)/zeromean verify "$(BUILD)" --rebuild "$(PIPELINE)"

report: build ## Write report.html, with pictures of the build
	$(BIN)/zeromean report "$(BUILD)" --out report.html --plugins "$(dir $(PIPELINE))stages"

test: .venv/ready ## Run the tests
	$(BIN)/pytest -n auto tests src --doctest-modules

test-floors: .venv-floors/ready ## Run the tests on the oldest versions that pyproject.toml allows (needs Python 3.11)
	.venv-floors/bin/pytest -n auto tests src --doctest-modules

lint: .venv/ready ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-integration: .venv-integration/ready ## Test beside PyTorch, Dask, S3 and Chromium (needs `weed` and `chromium`)
	.venv-integration/bin/pytest tests/integration

bench: .venv/ready .venv-bench/ready ## Time zeromean beside its peers, on generated photos or PHOTOS=folder
	.venv-bench/bin/python benchmarks/compare.py --zeromean $(BIN)/zeromean $(if $(PHOTOS),--photos "$(PHOTOS)") $(WORKLOADS)

docs: .venv/ready ## Write the generated pages of docs/ anew
	$(BIN)/zeromean stages --markdown > docs/stages.md
	$(BIN)/zeromean stages --schema > docs/pipeline.schema.json
	$(BIN)/python docs/make_api.py > docs/api.md

pin: ## Pin the dependencies anew (needs uv)
	$(PIN) --group integration --output-file requirements/integration.txt
	$(PIN) --group dev --constraint requirements/integration.txt --output-file requirements/dev.txt
	@# In two steps, so that only zeromean's own dependencies are old, and not the test tools.
	$(PIN) --resolution lowest-direct --no-deps --output-file requirements/floors.in
	$(PIN) --group test --constraint requirements/floors.in --output-file requirements/floors.txt
	rm requirements/floors.in

clean: ## Remove the sample's build, the work files and the tools' caches
	rm -rf build/shapes .zeromean report.html examples/*/build examples/*/.zeromean .hypothesis .*_cache

.venv/ready: requirements/dev.txt
.venv-integration/ready: requirements/integration.txt
.venv-floors/ready: requirements/floors.txt
.venv/ready .venv-integration/ready .venv-floors/ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "zeromean needs Python 3.11 or later: set PYTHON=...")'
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $(filter requirements/%,$^)
	$(@D)/bin/pip install --quiet --no-deps --editable .
	$(@D)/bin/python -m compileall -q src
	@touch $@

.venv-bench/ready: requirements/bench.txt
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@
