PYTHON ?= python3
BIN := .venv/bin
EXAMPLE := examples/debate

.PHONY: run test lint bench picture system compiled

run: .venv/installed system
	@if [ -n "$$ANTHROPIC_API_KEY" ]; then \
	    echo "ANTHROPIC_API_KEY is set: running against the API, for at most 25 cents."; \
	    $(BIN)/agentd run $(EXAMPLE)/workflow.yaml --cost-limit 0.25 </dev/null; \
	else \
	    echo "ANTHROPIC_API_KEY is not set: running with a scripted model."; \
	    $(BIN)/agentd run $(EXAMPLE)/workflow.yaml --script $(EXAMPLE)/script.yaml </dev/null; \
	fi

test: compiled system
	@sh scripts/install-system-packages chromium
	$(BIN)/pytest -n 4 --dist loadgroup $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@sh scripts/install-system-packages luacheck
	$(BIN)/python -c 'from agentd.store.program import lua_program; print(lua_program()[0])' \
	    | luacheck - shared/agentd/store/lua/list_live_actors.lua \
	    --std lua51 --read-globals redis cjson ARGV --max-line-length 100 --no-color

bench: compiled system
	@sh scripts/install-system-packages chromium
	PYTHONPATH=tests $(BIN)/python benchmarks/run.py $(ARGS)

picture: .venv/installed-dev system
	@sh scripts/install-system-packages chromium
	PYTHONPATH=tests $(BIN)/python scripts/draw_picture.py
	PYTHONPATH=tests $(BIN)/python scripts/draw_page.py

# Where Python writes no bytecode by itself, each of the many processes would compile it again.
compiled: .venv/installed-dev
	@$(BIN)/python -m compileall -q shared services

system:
	@sh scripts/install-system-packages redis-server bwrap

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("agentd needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh scripts/install-system-packages python3-venv
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@sh scripts/install-system-packages git
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	@touch $@ .venv/installed
