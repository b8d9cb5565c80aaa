# Whole processes, timed beside the framework way and the floor. Leave the machine idle meanwhile.

BENCH_FLAGS = $(if $(ONLY),--only "$(ONLY)") $(if $(SCALE),--scale "$(SCALE)") \
  $(if $(REPEATS),--repeats "$(REPEATS)") $(if $(SIDES),--sides "$(SIDES)") \
  $(if $(PHOTOS),--photos "$(PHOTOS)") $(if $(BENCH_DATA),--data "$(BENCH_DATA)")

.PHONY: bench lock-bench

bench: $(DEV_ENV) ## Time every pipeline beside the release, a baseline and a floor (ONLY=face,cifar SCALE=1 REPEATS=3 PHOTOS=DIR)
	$(BIN)/python -m benchmarks $(strip $(BENCH_FLAGS))

lock-bench: ## Recompile the lock files of the benchmark's peers
	for name in flower opencv peers webdataset; do \
	  $(UV) pip compile --quiet --no-header --no-annotate \
	    --python-version 3.11 --python-platform x86_64-manylinux_2_28 \
	    $$([ $$name != flower ] || echo pyproject.toml) requirements/bench/$$name.in \
	    --output-file requirements/bench/$$name.txt || exit; \
	done
