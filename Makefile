# Hydra needs Python 3.11 to 3.13.
SUITS := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))'
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do $$p $(SUITS) 2>/dev/null && echo $$p && break; done)
VENV ?= .venv
INSTALL ?= $(VENV)/bin/python -m pip install
CUDA_HOME ?= /usr/local/cuda
CUDA := $(if $(or $(wildcard /proc/driver/nvidia),$(shell command -v nvidia-smi)),cuda)
TOOLKITS ?= $(CURDIR)/.toolkits
export TOOLKITS
COMMA := ,

.PHONY: sweep test lint toolkits

sweep: $(VENV)/installed
	$(VENV)/bin/python -m pipeline kernel=tiled_gemm -m tile=16,32

test: $(VENV)/installed-dev
	$(VENV)/bin/python -m pytest -n auto --maxprocesses 8 --dist worksteal

lint: $(VENV)/installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

# Older compilers, for tests/test_toolkits.py.
toolkits: $(TOOLKITS)/12.1 $(TOOLKITS)/12.4 $(TOOLKITS)/12.8

$(TOOLKITS)/%:
	micromamba create -y -p $@ -c conda-forge cuda-version=$* cuda-nvcc-tools cuda-nvcc-impl $(if $(filter 12.1,$*),,cuda-nvrtc)

# PyCUDA's build finds the toolkit through the nvcc on PATH, so the real one must come before any wrapper.
$(VENV)/installed: EXTRAS := $(if $(CUDA),[cuda])
$(VENV)/installed-dev: EXTRAS := [dev$(if $(CUDA),$(COMMA)cuda)]
$(VENV)/installed $(VENV)/installed-dev: pyproject.toml
	$(if $(PYTHON),,$(error Python 3.11, 3.12 or 3.13 is needed. Install one, or name it with PYTHON=))
	$(PYTHON) -m venv $(VENV)
	PATH="$(CUDA_HOME)/bin:$$PATH" $(INSTALL) --quiet -e '.$(EXTRAS)'
	touch $@ $(VENV)/installed
