PYTHON ?= python3
BIN := .venv/bin
export STUDY # Through the environment, so that the shell never reads a path as code.

.PHONY: run figures test lint bench papers install

run: install
	$(BIN)/python -m replay_study tau=1,2,4,8,16,32 'seed=range(30)' -m
	$(BIN)/python -m replay_study.figures multirun/tau

figures: install
	$(BIN)/python -m replay_study.figures $${STUDY:+"$$STUDY"} $(ARGS)

test: install
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install .venv-peers/installed
	$(BIN)/python -m benchmarks $(ARGS)

papers: install
	$(BIN)/python -m docs.scripts.papers $(ARGS)

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

.venv-peers/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@
