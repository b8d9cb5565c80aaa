# `make shards` and `make test` need only Python 3.10 or later, make and git.

PYTHON ?= python3
UV ?= uv
BIN := .venv/bin
BUILD_ENV := .venv/.build
DEV_ENV := .venv/.dev

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.NOTPARALLEL: # DVC holds a lock
.PHONY: help install shards validate committed check verify report test acceptance lint clean docs lock

##@ Your data

help: ## List these targets
	@awk -F ':.*## ' '/^##@ / {print substr($$0, 5) ":"} \
	  /^[a-z-]+:.*## / {printf "  make %-20s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

install: $(BUILD_ENV) ## Only create .venv, with the shardsmith and dvc commands

shards: $(BUILD_ENV) .git ## Build and validate all that params.yaml describes
	@$(BIN)/python -m compileall -q shardsmith stages
	@$(BIN)/python -m stages.tasks.preflight
	@$(BIN)/dvc repro
	@$(BIN)/python -m stages.tasks.summary

validate: $(BUILD_ENV) | data/shards ## Recheck the shards on disk and write data/ci/junit.xml; FLAGS=--deep decodes too
	@mkdir -p data/ci
	$(BIN)/shardsmith validate data/shards --junit data/ci/junit.xml $(FLAGS)

committed: ## After `make shards`: fail if dvc.lock or reports/ differ from the last commit
	@test -z "$$(git status --porcelain -- dvc.lock reports)" || { \
	  git --no-pager diff --stat HEAD -- dvc.lock reports; \
	  echo "error: dvc.lock is stale. Run 'make shards', then commit dvc.lock and reports/." >&2; \
	  exit 1; }

check: $(BUILD_ENV) .git ## Without the sources: pull the shards, prove dvc.lock current, validate
	$(BIN)/dvc pull
	@$(BIN)/python -m stages.tasks.fresh
	@$(MAKE) --no-print-directory validate

verify: $(BUILD_ENV) ## Build everything again from the sources, and compare every byte
	@$(BIN)/python -m stages.tasks.verify

report: $(BUILD_ENV) | data/shards ## Write data/ci/report.html, which shows no pictures and may be shared
	@mkdir -p data/ci
	$(BIN)/shardsmith report data/shards --out data/ci/report.html --no-thumbnails

clean: $(BUILD_ENV) ## Remove what the build made under data/, and none of your own data
	@$(BIN)/python -m stages.tasks.clean

data/shards:
	@echo "error: nothing is built yet. Run 'make shards' first." >&2; exit 1

##@ Working on shardsmith

test: $(DEV_ENV) ## Run the tests, which need no framework
	@$(BIN)/python -m compileall -q shardsmith stages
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

PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --compile

$(BUILD_ENV): requirements/build.txt requirements/pillow.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Python 3.10 or later is needed: make PYTHON=python3.12")'
	@echo "Installing into .venv, which takes a minute the first time."
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(PIP_INSTALL) --requirement requirements/build.txt --constraint requirements/pillow.txt
	@$(PIP_INSTALL) --no-build-isolation --editable .
	@touch $@

$(DEV_ENV): $(BUILD_ENV) requirements/dev.txt
	@$(PIP_INSTALL) --requirement requirements/dev.txt
	@touch $@

# DVC needs a repository, which a downloaded copy is not.
.git:
	git init --quiet

include $(sort $(wildcard make/*.mk))
