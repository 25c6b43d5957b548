# Every target sets up what it needs in .venv. To choose the interpreter: make demo PYTHON=python3.12
PYTHON ?= python3
VENV := .venv
RUN := $(VENV)/bin/python
SPREAD := -n auto --maxprocesses 4 --dist loadfile
# Tests against other privacy libraries, whose pins need an environment of their own.
LIBRARY_TESTS := $(wildcard tests/test_from_*.py) tests/test_recipes.py

.PHONY: demo test test-notebooks test-libraries test-lowest test-newest lint calibrate bench

demo: $(VENV)/.installed
	@$(RUN) -m bayesdp demo

test: $(VENV)/.installed-dev
	$(RUN) -m pytest $(SPREAD) $(addprefix --ignore ,$(LIBRARY_TESTS))

test-notebooks: $(VENV)/.installed-dev
	$(RUN) -m pytest -m notebooks tests/test_notebooks.py

test-libraries:
	$(MAKE) VENV=.venv-libraries .venv-libraries/.installed-libraries
	.venv-libraries/bin/python -m pytest $(LIBRARY_TESTS) tests/test_logistic.py::test_diffprivlib_s_coefficients_give_back_its_noise

test-lowest:
	$(MAKE) test VENV=.venv-lowest PINS="$$($(PYTHON) .ci/lowest.py)"

# ArviZ 1 needs Python 3.12, and mbi 2 cannot stand beside OpenDP's extra: make test-newest PYTHON=python3.13
test-newest:
	$(MAKE) VENV=.venv-newest PINS="'arviz>=1' 'mbi>=2'" .venv-newest/.installed-dev
	.venv-newest/bin/python -m pytest $(SPREAD) $$(grep -l arviz tests/test_*.py) tests/test_docs.py tests/test_from_mbi.py

lint: $(VENV)/.installed-dev
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy --strict bayesdp
	$(VENV)/bin/lint-imports --no-cache --no-logo

calibrate: $(VENV)/.installed-bench
	$(RUN) -m benchmarks.calibrate $(ARGS)

bench: $(VENV)/.installed-bench
	$(RUN) -m benchmarks.speed $(ARGS)

# pip comes last in a new environment, so a half-made one is made again.
$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("bayesdp needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/pip
	$(RUN) -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(VENV)/bin/pip
	$(RUN) -m pip install --quiet --disable-pip-version-check --editable '.[$*]' $(PINS)
	@touch $(VENV)/.installed $@
