PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: install demo test lint docs gpu

install: .venv/with-extras

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/with-core: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/with-extras: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[all,dev]"
	touch .venv/with-core $@

demo: .venv/with-core
	$(BIN)/wavesmith demo

test: install
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/with-core
	$(BIN)/python scripts/write_reference.py

gpu: install
	$(BIN)/python benchmarks/gpu.py
