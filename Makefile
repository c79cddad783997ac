PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
LOWEST ?= .venv-lowest

.PHONY: setup demo test lint docs bench tap lowest

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/lupi demo --out demo

# Compiled beforehand, since the tests start many processes that may not write bytecode.
test: $(READY)
	$(BIN)/python -m compileall -q lupi_core catalogs flows
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tests.docstrings

docs: $(READY)
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . docs/_build

bench: $(READY)
	$(BIN)/python -m benchmarks $(BENCH)

# TAP queries against a real server. It is installed from Debian's packages if it is not there.
tap: $(READY)
	command -v dachs || $(if $(filter 0,$(shell id -u)),,sudo) apt-get install --yes \
		--no-install-recommends python3-gavo postgresql-15-pgsphere postgresql-15-q3c
	$(BIN)/python -m pytest tests/dachs.py

# The demo on the oldest version of each dependency that pyproject.toml allows.
lowest: $(LOWEST)/.ready
	rm -rf $(LOWEST)/demo
	PREFECT_HOME=$(abspath $(LOWEST))/prefect NUMBA_CACHE_DIR=$(abspath $(LOWEST))/numba \
		$(LOWEST)/bin/lupi demo --out $(LOWEST)/demo

$(LOWEST)/.ready: pyproject.toml
	test -x $(LOWEST)/bin/python || $(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST)/bin/python --compile-bytecode \
		--upgrade --resolution lowest-direct -e ".[jobqueue]"
	rm -rf $(LOWEST)/prefect
	touch $@
