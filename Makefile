PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist loadfile

.PHONY: run test test-full services test-quick test-sqlite test-postgresql lint docs chaos soak bench bench-admission bench-replay schema kept-database lock vendor

# Pass options as in: make run ARGS="--port 8080"
run: .venv/installed
	@$(BIN)/jobdeck up --demo --data .jobdeck $(ARGS)

# The slow tests have the machine to themselves, since some of them race real pods.
test: .venv/installed-dev
	@$(MAKE) --no-print-directory -j2 lint services
	@$(MAKE) --no-print-directory test-quick test-postgresql
	$(PYTEST) -m "slow and not full"

test-full: test test-sqlite
	JOBDECK_TEST_DATABASE=postgresql $(PYTEST) -m "database and full and not slow"
	$(PYTEST) -m full

services:
	tests/services/install

test-quick: .venv/installed-dev
	$(BIN)/ruff check
	$(PYTEST) -m "not database and not slow and not full"

test-sqlite: .venv/installed-dev
	$(PYTEST) -m "database and not slow and not full"

test-postgresql: .venv/installed-dev
	JOBDECK_TEST_DATABASE=postgresql $(PYTEST) -m "database and not slow and not full"

lint: .venv/installed-dev docs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The manual as a site, in build/site. A broken link or anchor fails it.
docs: .venv/installed-dev
	$(BIN)/zensical build --strict --clean
	@echo "To read it, with search: $(BIN)/zensical serve"

# Some parts only: make bench ARGS="logs pages"
bench: .venv/installed-dev services
	$(BIN)/python -m benchmarks.portal $(ARGS)

bench-admission: .venv/installed
	$(BIN)/python -m benchmarks.admission

bench-replay: .venv/installed
	$(BIN)/python -m benchmarks.replay

chaos: .venv/installed-dev services
	JOBDECK_TEST_CHAOS=all $(BIN)/pytest -s tests/end_to_end/test_faults.py

soak: .venv/installed-dev services
	JOBDECK_TEST_SOAK_MINUTES=60 $(BIN)/pytest -s -m full tests/end_to_end/test_soak.py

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
	$(BIN)/pytest -q --migrations tests/kept_databases/make.py

# For maintainers: pin the dependencies anew, and rebuild static/vendor (this one needs Node).
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
lock: .venv/installed-dev
	$(COMPILE) pyproject.toml --extra ray -o requirements/run.txt
	$(COMPILE) --group dev -c requirements/run.txt -o requirements/dev.txt

vendor:
	cd tools/vendor && npm ci && node build.js
