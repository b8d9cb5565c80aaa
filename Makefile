# `make shards` needs only Python 3.10 or later, make and git.

PYTHON ?= python3
BIN := .venv/bin
BUILD_ENV := .venv/.build
WHEEL := $(wildcard vendor/shardsmith-*.whl)
SHARDSMITH := $(WHEEL)
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
PIP_INSTALL := $(PIP) install --no-deps --compile
TASK := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m shardsmith.cli.repository

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.NOTPARALLEL: # DVC holds a lock
.PHONY: help install inputs shards pin validate committed check verify report clean upgrade git

##@ Your data

help: ## List these targets
	@awk -F ':.*## ' '/^##@ / {print substr($$0, 5) ":"} \
	  /^[a-z-]+:.*## / {printf "  make %-20s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

install: $(BUILD_ENV) ## Only create .venv, with the shardsmith and dvc commands

inputs: $(BUILD_ENV) git ## Only declare the variants and paths of params.yaml to DVC
	@$(TASK) declare_inputs

# Every other stage of shardsmith leads to `report`. Which files a CSV names is known only once the
# stage that makes the CSV has run, hence the loop.
shards: inputs ## Build and validate all that params.yaml describes; FLAGS=--pull fetches what is missing
	@until $(BIN)/dvc repro report $(FLAGS); do $(TASK) declare_again || exit; done
	@$(TASK) summary

pin: $(BUILD_ENV) ## Write the pin files that `extend` names in params.yaml, from the shards on disk
	@$(TASK) pin

validate: $(BUILD_ENV) | data/shards ## Recheck the shards on disk and write data/ci/junit.xml; FLAGS go to the command
	@mkdir -p data/ci
	$(BIN)/shardsmith validate data/shards --junit data/ci/junit.xml --markdown data/ci/failure.md $(FLAGS)
	@rm -f data/ci/failure.md

committed: ## After `make shards`: fail if dvc.lock, inputs/ or reports/ differ from the last commit
	@test -z "$$(git status --porcelain -- dvc.lock inputs reports)" || { \
	  git status --short -- dvc.lock inputs reports; \
	  echo "error: dvc.lock is stale. Run 'make shards', then commit these files." >&2; \
	  exit 1; }

check: $(BUILD_ENV) git ## Without the sources: prove dvc.lock current, pull the shards, validate
	@$(TASK) check
	@$(MAKE) --no-print-directory validate

verify: $(BUILD_ENV) ## Build everything again from the sources, and compare every byte
	@$(TASK) verify

report: $(BUILD_ENV) | data/shards ## Write data/ci/report.html, which shows no images and may be shared
	@mkdir -p data/ci
	$(BIN)/shardsmith report data/shards --out data/ci/report.html --no-thumbnails

clean: $(BUILD_ENV) ## Remove what the build made under data/, and none of your own data
	@$(TASK) clean

upgrade: $(BUILD_ENV) ## Pin the shardsmith at FROM=PATH-OR-GIT-URL, and merge its changes into these files
	@test -n "$(WHEEL)" || { echo "error: this is a checkout of shardsmith. Use 'git pull'." >&2; exit 1; }
	@test -n "$$FROM" || { echo "error: FROM is missing. Give a path or git+URL, as for pip." >&2; exit 1; }
	@rm -f $(BUILD_ENV)
	@$(PIP) uninstall --yes shardsmith
	@$(PIP) install "$$FROM"
	@$(BIN)/shardsmith init . --upgrade

data/shards:
	@echo "error: nothing is built yet. Run 'make shards' first." >&2; exit 1

$(BUILD_ENV): requirements/build.txt requirements/pillow.txt $(WHEEL)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Python 3.10 or later is needed: make PYTHON=python3.12")'
	@echo "Installing into .venv, which takes a minute the first time."
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(PIP_INSTALL) --requirement requirements/build.txt --constraint requirements/pillow.txt
	@$(PIP_INSTALL) --force-reinstall $(SHARDSMITH)
	@touch $@

# DVC needs a git repository that does not ignore this folder. Status 1 says that there is one.
git:
	@git check-ignore --quiet dvc.yaml 2> /dev/null; test $$? = 1 || git init --quiet

include $(sort $(wildcard make/*.mk))
