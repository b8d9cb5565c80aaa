# The real frameworks judge what shardsmith writes, each in an environment of its own.

FRAMEWORKS := torch tensorflow mxnet dali huggingface
CONFORMANCE_TARGETS := $(addprefix conformance-,$(FRAMEWORKS))

.PHONY: conformance $(CONFORMANCE_TARGETS) lock-conformance

conformance: $(CONFORMANCE_TARGETS) ## Test with PyTorch, TensorFlow, MXNet, DALI, datasets and Flower (conformance-torch etc. run one)

# The examples read the sample build. Flower reports its use to its makers unless told not to.
$(CONFORMANCE_TARGETS): conformance-%: shards
	python=$$($(PYTHON) scripts/environment.py $* requirements/conformance/$*.txt) && \
	PYTHONPATH="$$PWD" FLWR_TELEMETRY_ENABLED=0 "$$python" -m pytest tests/conformance/$*

lock-conformance: ## Recompile the lock files of the framework environments
	for name in $(FRAMEWORKS); do \
	  $(UV) pip compile --quiet --no-header --no-annotate \
	    --python-version 3.11 --python-platform x86_64-manylinux_2_28 \
	    pyproject.toml requirements/conformance/$$name.in \
	    --output-file requirements/conformance/$$name.txt || exit; \
	done
