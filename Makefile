# uv provides the Python of .python-version, whichever version python3 is.
VENV ?= .venv
BIN = $(VENV)/bin
UV := $(or $(shell command -v uv),.uv/bin/uv)
INSTALL = $(UV) pip install --quiet --python $(VENV) --editable

.PHONY: demo test lint wheel-check

demo: $(VENV)/.base
	$(BIN)/hashlens demo $(if $(PHOTOS),"$(PHOTOS)")

# Two test processes with several BLAS threads each would spend most of their time spinning.
test: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: $(VENV)/.dev
	$(BIN)/python .ci/check_wheel.py

.uv/bin/uv:
	python3 -m pip install --quiet --target .uv uv

$(VENV)/.created: .python-version | $(UV)
	$(UV) venv --quiet --clear $(VENV)
	touch $@

$(VENV)/.base: pyproject.toml $(VENV)/.created
	$(INSTALL) .
	touch $@

$(VENV)/.dev: pyproject.toml $(VENV)/.created
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/.base
