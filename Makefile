PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-gpu lint bench models

demo: $(INSTALLED)
	$(BIN)/handwire demo

test: $(INSTALLED)
	$(BIN)/pytest

test-gpu: $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[cuda]'
	$(BIN)/pytest --gpu -m cuda

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python benchmarks/color_speed.py
	$(BIN)/python benchmarks/service.py
	$(BIN)/python benchmarks/color_accuracy.py

models: $(INSTALLED)
	$(BIN)/python -m handwire.models.rebuild $(or $(HANDWIRE_DATA),$(error set HANDWIRE_DATA))

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
