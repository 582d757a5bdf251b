PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: install demo test lint

install: .venv/with-extras

# Named after the interpreter, so that another PYTHON gets a new environment.
CREATED := .venv/created-by-$(subst /,_,$(PYTHON))

$(CREATED):
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/with-core: $(CREATED) pyproject.toml constraints.txt
	$(INSTALL) .
	touch $@

.venv/with-extras: $(CREATED) pyproject.toml constraints.txt
	$(INSTALL) ".[all,dev]"
	touch .venv/with-core $@

demo: .venv/with-core
	$(BIN)/wavesmith demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
