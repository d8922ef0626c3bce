PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: run test lint docs

run: .venv/installed
	$(BIN)/polar-swipt evaluate --scenario indoor --agents rzf dnn gnn polar-gnn multistart
	$(BIN)/polar-swipt evaluate --scenario pilots --agents rzf dnn gnn polar-gnn multistart

test: .venv/installed-dev
	$(BIN)/python tests/warm_up.py
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 8 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs build/docs
	@echo "The manual is in build/docs/index.html"

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed
