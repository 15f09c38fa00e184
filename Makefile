PYTHON ?= python3
PORT ?= 8080
BIN := .venv/bin
INSTALLED := .venv/installed
PROTOS := $(wildcard protos/wayside/proto/v1/*.proto)
STUBS := shared/wayside/proto/v1
protoc = PATH=$(BIN):$$PATH $(BIN)/python -m grpc_tools.protoc -Iprotos --python_out=$(1) --mypy_out=quiet:$(1) \
	$(PROTOS) && PATH=$(BIN):$$PATH $(BIN)/python -m grpc_tools.protoc -Iprotos --grpc_python_out=$(1) \
	--mypy_grpc_out=quiet,only_async:$(1) protos/wayside/proto/v1/rsu.proto

.PHONY: install demo test test-compose fuzz wheels lint protos bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[learn,dev]'
	touch $@

# Many tests wait on timers, so two run at a time. Each gets one thread: spinning thread pools would stall both.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

test-compose: install
	$(BIN)/pytest -m compose -raP --timeout 1800 tests/compose

# Not in CI: it takes 45 s for each parser. Findings go to build/fuzz, and WAYSIDE_TEST_DATA adds real seeds.
fuzz: install
	$(BIN)/pip install --quiet atheris
	$(BIN)/python -m tests.fuzz

# All that the image builds install, for an engine that reaches no package index.
wheels: install
	rm -rf build/wheels
	$(BIN)/pip download --quiet -d build/wheels -c constraints.txt '.[learn]' hatchling

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	rm -rf build/stubs && mkdir -p build/stubs
	$(call protoc,build/stubs)
	diff -r -x __init__.py -x __pycache__ build/stubs/wayside/proto/v1 $(STUBS) \
		|| { echo 'The gRPC stubs are stale: run `make protos`.'; exit 1; }

protos: install
	$(call protoc,shared)

demo: install
	rm -rf runs/demo
	$(BIN)/wayside run --out runs/demo --rounds 8 --port $(PORT)
	$(BIN)/wayside predict runs/demo/model.safetensors --out runs/demo

bench: install
	$(BIN)/python benchmarks/secure_aggregation.py
	$(BIN)/python benchmarks/status_latency.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python -m benchmarks.takeover
	$(BIN)/python -m benchmarks.interfaces
	$(BIN)/python -m benchmarks.perception latency
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.perception throughput
	$(BIN)/python -m benchmarks.perception labels
ifdef WAYSIDE_TEST_DATA
	$(BIN)/python benchmarks/endurance.py --data "$(WAYSIDE_TEST_DATA)/bdd100k-native" --image-size 96x64 --vehicles 3 \
		--task-option steps=1
	$(BIN)/python benchmarks/fault_trees.py "$(WAYSIDE_TEST_DATA)/fault-trees/aralia"
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.lanes labels "$(WAYSIDE_TEST_DATA)/tusimple/labels/test_label.json"
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.lanes clustering "$(WAYSIDE_TEST_DATA)/tusimple/labels/test_label.json"
else
	@echo 'The endurance, lane and fault-tree benchmarks need WAYSIDE_TEST_DATA, and the last needs scram.'
endif
