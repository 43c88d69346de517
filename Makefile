PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PEERS := .venv-peers
FOLDERS := cli clinic config console imaging models nodes protocols runtime training

.PHONY: demo test faults soak lint typed bench

demo: $(VENV)/.core  ## Both modalities, live, on simulated devices. Ctrl-C stops it.
	$(BIN)/dermaflow run $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses=2 --dist=worksteal $(ARGS)

faults: $(VENV)/.dev  ## The fault harness at full length. SEED=7 picks other faults.
	DERMAFLOW_FAULTS=full DERMAFLOW_SEED=$(or $(SEED),0) $(BIN)/pytest -v tests/faults $(ARGS)

soak: $(VENV)/.dev  ## An hour of the demo with the console open. It needs Chromium.
	$(BIN)/python benchmarks/soak.py $(ARGS)

lint: $(VENV)/.dev typed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p dermaflow
	PYTHONPATH=build/typed $(BIN)/lint-imports --no-cache

# In a network of its own, so that no peer's discovery or telemetry reaches anything.
# Root needs no user namespace, in which it would lose the right to lock dora-rs's memory.
bench: $(PEERS)/.installed
	unshare $(if $(filter 0,$(shell id -u)),,--map-root-user) --net sh -c \
		'ip link set lo up && $(PEERS)/bin/python benchmarks/peers $(ARGS)'

# Static tools cannot follow pyproject.toml's mapping of X/ to dermaflow.X, so they get links.
typed:
	@mkdir -p build/typed/dermaflow
	@touch build/typed/dermaflow/__init__.py
	@for folder in $(FOLDERS); do ln -sfn ../../../$$folder build/typed/dermaflow/$$folder; done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[train,ray,dev]'
	@touch $@ $(VENV)/.core

$(PEERS)/.installed: pyproject.toml benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --editable . --requirement benchmarks/peers/requirements.txt
	@touch $@
