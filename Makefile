PYTHON ?= python3
# With EXTRAS=dev,torch the tests that need PyTorch run too. It is a large download.
EXTRAS ?= dev
# With SLOW=1 the tests that take over ten seconds run too.
SLOW ?=
# The host that the wheelhouse is for: x86_64 or aarch64, and its Python.
ARCH ?= $(shell uname -m)
PYTHON_VERSION ?= $(shell $(PYTHON) -c 'import sys; print(*sys.version_info[:2], sep=".")')
WHEELHOUSE ?= wheelhouse

BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet
PINNED := --constraint constraints.txt
# The tests start hundreds of processes, and each would otherwise compile its imports again.
KEEP_BYTECODE := env -u PYTHONDONTWRITEBYTECODE
PLATFORMS := $(foreach tag,2014 _2_17 _2_24 _2_26 _2_27 _2_28,--platform manylinux$(tag)_$(ARCH))

.PHONY: install demo test lint wheelhouse

install: .venv/installed

demo: .venv/installed
	$(BIN)/tilewright tune examples/llama3_8b.csv --soc Ascend910B3
	$(BIN)/tilewright serve

test: .venv/installed-$(EXTRAS)
	$(KEEP_BYTECODE) $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(if $(SLOW),,-m 'not slow')

lint: .venv/installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheelhouse: .venv/installed
	$(PIP) wheel --no-deps --wheel-dir "$(WHEELHOUSE)" . clients/python/
	$(PIP) download $(PINNED) --only-binary :all: $(PLATFORMS) --python-version $(PYTHON_VERSION) \
		--dest "$(WHEELHOUSE)" '.[postgres]'

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Tilewright needs Python 3.11 or later")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(PIP) install $(PINNED) --editable .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(PIP) install $(PINNED) --no-compile --editable '.[$*]'
	@touch $@
