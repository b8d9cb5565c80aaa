# `pip install shardsmith` gets the newest release of each dependency, not the pins that `make test`
# uses. A failure here is what a new user would meet. The recorded digests are left out, since
# another Pillow may decode to other pixels.

# Files or folders of tests. Empty means all.
TESTS ?=

NEWEST_ENV := .venv/newest

.PHONY: test-newest

test-newest: $(DEV_ENV) ## Run the tests on the newest release of each dependency; needs uv
	$(UV) venv --quiet --clear --python $(BIN)/python $(NEWEST_ENV)
	$(UV) pip install --quiet --python $(NEWEST_ENV) --upgrade --editable '.[dvc,dask]' --group dev
	$(NEWEST_ENV)/bin/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadgroup \
	  --ignore tests/released/test_digests.py $(TESTS)
