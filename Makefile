BIN := .venv/bin
IS_SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null
ifndef PYTHON
PYTHON := $(shell $(BIN)/python $(IS_SUPPORTED) && echo $(BIN)/python || echo python3)
endif
PIP_INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable
export STUDY # Through the environment, so that the shell never reads a path as code.
unexport PYTHONDONTWRITEBYTECODE # pip compiles nothing here, so each first import must keep its work.

.PHONY: quick run figures test test-arm lint bench papers install install-all

quick: install
	$(BIN)/python -m replay_study env=cart_pole tau=1,4,16 steps=10000 seeds=20 study=quick draw=true

run: install
	$(BIN)/python -m replay_study tau=1,2,4,8,16,32 'seed=range(30)' draw=true -m

figures: install
	$(BIN)/python -m replay_study.figures $${STUDY:+"$$STUDY"} $(ARGS)

test: install
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

test-arm: install
	tests/on_arm.sh $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install-all .venv-peers/installed
	$(BIN)/python -m benchmarks $(ARGS)

papers: install
	$(BIN)/python -m docs.scripts.papers $(ARGS)

install: .venv/installed

install-all: .venv/all-installed

# A .venv that another Python made is emptied and made again.
identity = $(shell $1 -c 'import sys; print(sys.base_prefix, sys.version_info[:2])' 2>/dev/null)
ifneq ($(call identity,$(BIN)/python),$(call identity,$(PYTHON)))
.PHONY: $(BIN)/pip
VENV_OPTIONS := --clear
else ifneq ($(shell $(PYTHON) $(IS_SUPPORTED) && echo yes),yes)
.PHONY: $(BIN)/pip
endif

$(BIN)/pip:
	@$(PYTHON) $(IS_SUPPORTED) || { \
		echo "$(PYTHON) is not Python 3.11 to 3.13; name one, as in: make PYTHON=python3.12" >&2; \
		exit 1; }
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv

.venv/installed: $(BIN)/pip pyproject.toml constraints.txt
	$(PIP_INSTALL) '.[dev]'
	touch $@

.venv/all-installed: .venv/installed
	$(PIP_INSTALL) '.[export,ray,slurm,integrations]'
	touch $@

.venv-peers/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@
