# Chromium judges the HTML report. It is found on PATH, or named by SHARDSMITH_CHROMIUM.

.PHONY: conformance-browser lock-browser

conformance: conformance-browser

conformance-browser: ## Test the HTML report in Chromium
	python=$$($(PYTHON) scripts/environment.py browser requirements/conformance/browser.txt) && \
	PYTHONPATH="$$PWD" "$$python" -m pytest tests/conformance/browser

lock-conformance: lock-browser

lock-browser:
	$(UV) pip compile --quiet --no-header --no-annotate \
	  --python-version 3.11 --python-platform x86_64-manylinux_2_28 \
	  pyproject.toml requirements/conformance/browser.in \
	  --output-file requirements/conformance/browser.txt
