PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: run test lint docs

run: .venv/installed
	$(BIN)/polar-swipt evaluate --scenario indoor --agents random mrt rzf dnn gnn unrolled-gnn
	$(BIN)/polar-swipt evaluate --scenario office --agents rzf myopic drift-plus-penalty price-gnn --episodes 20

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
