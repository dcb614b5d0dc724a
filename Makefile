ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
PIP := $(BIN)/pip.exe
else
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip
endif

.PHONY: demo test gpu

demo: .venv/installed
	$(BIN)/lightning-rul fit --config demo.yaml --trainer.default_root_dir runs/demo
	$(BIN)/lightning-rul test --ckpt_path runs/demo
	$(BIN)/lightning-rul report --ckpt_path runs/demo --output runs/demo/report.html

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# `make gpu GPU_PYTHON=python3` installs nothing: that interpreter has pytest and the dependencies.
ifndef GPU_PYTHON
GPU_PYTHON := $(BIN)/python
gpu: .venv/installed-dev
else
gpu: export PYTHONPATH := $(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))
endif
gpu:
	$(GPU_PYTHON) -m pytest --require-gpu tests/test_gpu.py
	$(GPU_PYTHON) benchmarks/throughput.py --output docs/gpu-results.md

$(PIP):
	$(PYTHON) -m venv .venv

# The tested torch has no wheel for some platforms. There this fails, and pip then chooses another.
.venv/torch: constraints.txt | $(PIP)
	-$(PIP) install --quiet --requirement constraints.txt
	touch $@

.venv/installed: pyproject.toml .venv/torch
	$(PIP) install --quiet $(PIP_OPTIONS) --editable .
	touch $@

.venv/installed-dev: pyproject.toml .venv/torch
	$(PIP) install --quiet $(PIP_OPTIONS) --editable '.[dev]'
	touch $@ .venv/installed
