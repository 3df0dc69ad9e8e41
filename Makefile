PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-gpu lint bench color-model pose-model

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

bench: $(INSTALLED) .venv-mediapipe/installed
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python benchmarks/pipeline_speed.py
	$(BIN)/python benchmarks/color_speed.py
	$(BIN)/python benchmarks/service.py

color-model: $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[train]'
	$(BIN)/python -m handwire.models.rebuild color $(or $(HANDWIRE_DATA),$(error set HANDWIRE_DATA))

pose-model: $(INSTALLED)
	$(BIN)/python -m handwire.models.rebuild pose

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The last release with its models in the wheel. It needs NumPy 1, so it lives apart.
.venv-mediapipe/installed:
	$(PYTHON) -m venv .venv-mediapipe
	.venv-mediapipe/bin/pip install --quiet 'numpy<2' 'protobuf<5' 'opencv-python-headless<4.12' \
		absl-py attrs flatbuffers matplotlib
	.venv-mediapipe/bin/pip install --quiet --no-deps mediapipe==0.10.21
	touch $@
