PYTHON ?= python3
# With EXTRAS=dev,models,pypto the tests that need PyTorch, transformers and PyPTO run too. It is a large download.
EXTRAS ?= dev
# With SLOW=1 the slow tests run too, such as the browser's and the fleet's.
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

# The model takes some seconds to compile, once. Done here, no command or test has to wait for it.
COMPILE_MODEL := $(BIN)/python -c 'from tuner.cost_model import CostModel; CostModel().warm_up()'
LOWEST := .venv/lowest
FLOORS := import tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print("\n".join(p["dependencies"] + p["optional-dependencies"]["postgres"]).replace(">=", "=="))

.PHONY: install demo test lint lowest wheelhouse

install: .venv/installed

demo: .venv/installed
	$(BIN)/tilewright tune examples/llama3_8b.csv --soc Ascend910B3
	$(BIN)/tilewright serve

test: .venv/installed-$(EXTRAS)
	$(KEEP_BYTECODE) $(COMPILE_MODEL)
	$(KEEP_BYTECODE) $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(if $(SLOW),,-m 'not slow')

lint: .venv/installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every dependency at the lowest version that pyproject.toml admits, and a test that reaches each.
lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) -c '$(FLOORS)' > $(LOWEST)/floors.txt
	$(LOWEST)/bin/pip --quiet install --no-compile -r $(LOWEST)/floors.txt httpx hypothesis pytest pytest-timeout
	$(KEEP_BYTECODE) NUMBA_CACHE_DIR=$(abspath $(LOWEST))/numba $(LOWEST)/bin/pytest \
		tests/unit/test_usage_errors.py tests/integration/test_service.py tests/integration/test_copying.py \
		tests/integration/test_forgetting.py::test_the_command_asks_first_and_a_running_service_follows \
		tests/acceptance/test_tune_replay.py::test_the_real_sweep_replays_the_same_for_the_same_seed \
		tests/acceptance/test_fleet_faults.py::test_jobs_are_json_and_never_pickled

wheelhouse: .venv/installed
	$(PIP) wheel --no-deps --wheel-dir "$(WHEELHOUSE)" . clients/python/
	$(PIP) download $(PINNED) --only-binary :all: $(PLATFORMS) --python-version $(PYTHON_VERSION) \
		--dest "$(WHEELHOUSE)" '.[postgres]'

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Tilewright needs Python 3.11 or later")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(PIP) install $(PINNED) --editable .
	$(COMPILE_MODEL)
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(PIP) install $(PINNED) --no-compile --editable '.[$*]'
	@touch $@
