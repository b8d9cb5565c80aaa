# For work on shardsmith itself. A data repository has no make/ folder.

UV ?= uv
DEV_ENV := .venv/.dev
SHARDSMITH := --no-build-isolation --editable .

.PHONY: compiled test acceptance lint docs lock

##@ Working on shardsmith

test: $(DEV_ENV) compiled ## Run the tests, which need no framework
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadgroup

acceptance: $(DEV_ENV) ## Install from a wheel and from git on other Pythons, and run the manual's commands
	$(BIN)/python -m pytest --numprocesses 2 tests/acceptance

lint: $(DEV_ENV) ## Check style, types, the direction of imports, and that every test file runs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/uncollected.py

docs: $(BUILD_ENV) ## Rewrite docs/parameters.md from the code
	$(BIN)/python scripts/parameters.py > docs/parameters.md

COMPILE := $(UV) pip compile --quiet --no-header --no-annotate --universal --python-version 3.10

lock: ## Recompile requirements/build.txt and dev.txt from pyproject.toml; needs uv
	$(COMPILE) pyproject.toml --extra dvc --group install \
	  --constraint requirements/pillow.txt --output-file requirements/build.txt
	$(COMPILE) pyproject.toml --extra dvc --extra dask --group install --group dev \
	  --constraint requirements/build.txt --output-file requirements/dev.txt

# Where Python may not write bytecode, every stage would compile the library again.
shards: compiled
compiled: $(BUILD_ENV)
	@$(BIN)/python -m compileall -q shardsmith stages

$(BUILD_ENV): pyproject.toml

$(DEV_ENV): $(BUILD_ENV) requirements/dev.txt
	@$(PIP_INSTALL) --requirement requirements/dev.txt
	@touch $@
