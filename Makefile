PYTHON ?= python3
TEST_ARGS ?=
TS = clients/typescript

# Many tests start a new Python. Without cached bytecode, each would compile every import again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test slow interop peers node-peers explore chaos bench lint lint-typescript lock

demo: .venv-demo/ready
	rm -rf keys/demo
	.venv-demo/bin/sayso demo --dir keys/demo $(DEMO_ARGS)

# Lint, and the quick tests of the promises, the protocol and the public surface, on SQLite.
check: lint
	.venv/bin/pytest -n 2 -m 'not (slow or interop or postgresql)' \
		tests/promises tests/protocol tests/release $(TEST_ARGS)

# Every test belongs to exactly one of `test`, `slow` and `interop`, and CI runs all three.
# A test skips if a program that it needs is missing.
test: .venv/ready
	.venv/bin/pytest -n 3 -m 'not (slow or interop)' $(TEST_ARGS)

# These start processes, wait for real deadlines, or repeat a race or a mutation many times.
slow: .venv/ready
	.venv/bin/pytest -n 3 -m 'slow and not interop' $(TEST_ARGS)

# Needs Chromium, nginx, Node, PostgreSQL and git's history. Keeping each file in one process
# builds its virtualenv, or starts its browser, only once.
interop: .venv/ready peers
	.venv/bin/pytest -n 3 --dist loadfile --no-loadscope-reorder -m interop $(TEST_ARGS)

peers: node-peers tests/peers/.venv-git-server/ready tests/peers/.venv-old-sdk/ready

node-peers: $(if $(shell command -v npm),tests/peers/node_modules $(TS)/dist examples/node-api/node_modules)

# The state machine of tests/promises, with RUNS new seeds on each database. Needs PostgreSQL.
SEED ?= $(shell date +%s)
RUNS ?= 20
explore: .venv/ready
	SAYSO_TEST_SEED=$(SEED) SAYSO_TEST_RUNS=$(RUNS) \
		.venv/bin/pytest -x -s -v tests/promises/test_state_machine.py $(TEST_ARGS)

# Needs nginx and PostgreSQL. See docs/chaos.md.
chaos: .venv/ready
	.venv/bin/python -m tests.chaos $(CHAOS_ARGS)

# Needs Node and PostgreSQL. See docs/performance.md.
bench: .venv/ready benchmarks/race/peer/node_modules
	.venv/bin/python -m benchmarks.race $(BENCH_ARGS)

lint: .venv/ready
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

# Needs Node, which `lint` and `check` do not.
lint-typescript: $(TS)/dist
	cd $(TS) && npm run --silent lint

# Needs uv. The files hold versions and hashes, and no registry's address.
HASHED = uv pip compile --quiet --universal --generate-hashes --no-header --no-annotate \
	--python-version 3.11
COMPILE = $(HASHED) pyproject.toml --group build
lock:
	$(COMPILE) --all-extras --group test -o requirements/test.txt
	$(COMPILE) --extra postgres --constraint requirements/test.txt -o requirements/demo.txt
	echo mcp-server-git | $(HASHED) - -o tests/peers/git-server.txt
	printf 'mcp==1.9.0\npydantic<2.12\n' | $(HASHED) - -o tests/peers/old-sdk.txt

define install
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Sayso needs Python 3.11 or later. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-compile --no-deps --require-hashes -r $<
	$(@D)/bin/pip install --quiet --no-deps --no-build-isolation -e .
	touch $@
endef

.venv-demo/ready: requirements/demo.txt pyproject.toml
	$(install)

.venv/ready: requirements/test.txt pyproject.toml
	$(install)

# Each outside MCP server has a virtualenv of its own, since it needs its own version of the SDK.
tests/peers/.venv-%/ready: tests/peers/%.txt | .venv/ready
	$(PYTHON) -m venv --clear --without-pip $(@D)
	.venv/bin/pip --python $(@D)/bin/python install --quiet --no-compile --no-deps --require-hashes -r $<
	touch $@

%/node_modules: %/package-lock.json
	cd $* && npm ci --silent --ignore-scripts --no-audit --no-fund
	touch $@

$(TS)/dist: $(TS)/node_modules $(TS)/tsconfig.json $(wildcard $(TS)/src/*/*.ts $(TS)/test/*.ts)
	rm -rf $@ $(TS)/test/dist
	cd $(TS) && npm run --silent build
