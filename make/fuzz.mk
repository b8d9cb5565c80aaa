# Coverage-guided fuzzing of every parser, in an environment of its own (Linux, x86-64).

FUZZ_SECONDS ?= 300
# Names from tests/fuzz/targets.py. Empty means all.
FUZZ_TARGETS ?=

.PHONY: fuzz

fuzz: ## Fuzz the parsers with atheris for FUZZ_SECONDS (FUZZ_TARGETS picks some)
	python=$$($(PYTHON) scripts/environment.py fuzz requirements/fuzz.txt) && \
	"$$python" -m tests.fuzz.run --seconds $(FUZZ_SECONDS) $(FUZZ_TARGETS)
