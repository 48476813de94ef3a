PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test services test-postgresql test-quick lint chaos bench bench-admission bench-replay schema kept-database lock vendor

# Pass options as in: make run ARGS="--port 8080"
run: .venv/installed
	@$(BIN)/jobdeck up --demo --data .jobdeck $(ARGS)

# The slow tests have the machine to themselves, since some of them race real pods.
test: .venv/installed-dev
	@$(MAKE) --no-print-directory -j2 lint services
	@$(MAKE) --no-print-directory -j2 test-quick test-postgresql
	$(BIN)/pytest -m slow

services:
	tests/services/install

test-postgresql: .venv/installed-dev
	JOBDECK_TEST_DATABASE=postgresql $(BIN)/pytest -q -m "database and not slow"

test-quick: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/pytest -q -n 2 -m "not slow"

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Some parts only: make bench ARGS="logs pages"
bench: .venv/installed-dev services
	$(BIN)/python -m benchmarks.portal $(ARGS)

bench-admission: .venv/installed
	$(BIN)/python -m benchmarks.admission

bench-replay: .venv/installed
	$(BIN)/python -m benchmarks.replay

chaos: .venv/installed-dev services
	JOBDECK_TEST_CHAOS=all $(BIN)/pytest -s tests/end_to_end/test_faults.py

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Jobdeck needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements/run.txt | .venv/pyvenv.cfg
	@echo "Installing Jobdeck and Ray. This takes a minute or two, once."
	@$(BIN)/python -m pip install -qq --disable-pip-version-check -r requirements/run.txt -e .
	@touch $@

.venv/installed-dev: .venv/installed requirements/dev.txt
	$(BIN)/python -m pip install -qq --disable-pip-version-check -r requirements/dev.txt
	@touch $@

schema: .venv/installed-dev
	$(BIN)/pytest -q tests/portal/test_project_is_consistent.py -k nothing_is_dropped
	JOBDECK_SECRET_KEY=unused $(BIN)/jobdeck manage spectacular --format openapi-json --file docs/openapi.json

kept-database: .venv/installed-dev
	$(BIN)/pytest -q tests/kept_databases/make.py

# For maintainers: pin the dependencies anew, and rebuild static/vendor (this one needs Node).
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
lock: .venv/installed-dev
	$(COMPILE) pyproject.toml --extra ray -o requirements/run.txt
	$(COMPILE) --group dev -c requirements/run.txt -o requirements/dev.txt

vendor:
	cd tools/vendor && npm ci && node build.js
