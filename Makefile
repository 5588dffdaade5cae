PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve test lint benchmark lock

serve: .venv/installed
	$(BIN)/fanobound serve $(ARGS)

test: .venv/installed
	FANOBOUND_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		$(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

benchmark: .venv/installed
	$(BIN)/uv pip install --quiet --python .venv --constraint requirements.lock --group benchmark
	$(BIN)/python -m benchmarks $(ARGS)

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--group test pyproject.toml --output-file requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv \
		--requirement requirements.lock --editable .
	$(BIN)/python -m compileall -q service api migrations
	touch $@
