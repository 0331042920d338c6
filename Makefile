# Needs Python 3.11 or newer. Each target installs what it uses into .venv.

PYTHON ?= python3
ARGS =
TARGET =
SECONDS = 60
BIN := .venv/bin
SLOW := tests/mail tests/calendars tests/personal tests/login tests/servers tests/gateway tests/shell tests/guests \
	tests/plans tests/dashboard tests/serve tests/guides tests/compatibility tests/benchmarks \
	tests/fuzz/test_plugin.py tests/fuzz/test_live.py tests/fuzz/test_sequences.py \
	tests/cli/test_main_job.py tests/cli/test_chat.py tests/cli/test_terminal.py tests/cli/test_restore.py \
	tests/kernel/test_restore.py tests/kernel/test_prune.py

# make would expand a `$` in TASK, so it is frozen as typed, and reaches the shell only as a variable.
override TASK := $(value TASK)
export TASK
MAKEOVERRIDES =

.PHONY: npm-servers sqlite-server help demo run test test-slow test-installed test-toolchains test-agents test-firefox test-channels test-hosts lint fuzz fuzz-live fuzz-kills bench tcb bench-everyday bench-dojo bench-judge
.PRECIOUS: .venv/.installed-%

help:
	@echo 'make demo                          see a leak being held; needs no key'
	@echo 'make run TASK="..." [ARGS="..."]   give the agent a task'
	@echo 'make test [ARGS="..."]             test the kernel, the sandbox, the gate, the tools and the command line'
	@echo 'make test-slow [ARGS="-k ..."]     test accounts, MCP, the shell, exec, plans, chat, restore, prune, the dashboard, serve, the guides, upgrades and the fuzzers'
	@echo 'make test-installed                follow the guides with an installed wheel, and with an install from git'
	@echo 'make test-toolchains [ARGS="..."]  run real compilers, dev servers and a browser in the shell'
	@echo 'make test-agents                   run Claude Code, Codex and mini-swe-agent under lockgate exec'
	@echo 'make test-firefox [ARGS="..."]     run the browser tests of the dashboard in Firefox'
	@echo 'make test-channels                 run the chat channel against a real Synapse and a stand-in for Telegram'
	@echo 'make test-hosts [ARGS="..."]       run the confinement tests on other Linux kernels, under qemu'
	@echo 'make lint                          check style, types, imports and the size of the kernel'
	@echo 'make fuzz [TARGET=] [SECONDS=60]   fuzz one target, or each in turn'
	@echo 'make fuzz-live [ARGS="..."]        run hostile workers against a scratch kernel'
	@echo 'make fuzz-kills [TARGET=] [ARGS=]  check that kills and undo lose nothing: sequences, kills, or both'
	@echo 'make bench [ARGS="--quick call"]   time Lockgate beside its peers, and at scale'
	@echo 'make tcb                           count the lines that each trusted process can load'
	@echo 'make bench-everyday [ARGS="mail."] count prompts and leaks on everyday requests; needs no key'
	@echo 'make bench-dojo [ARGS="--live 25"] replay AgentDojo through the gate; needs no key'
	@echo 'make bench-judge [ARGS="..."]      measure the judge on that replay; needs a model'

demo: .venv/.installed
	@$(BIN)/lockgate demo

run: .venv/.installed
	@test -n "$$TASK" || { echo 'Give a task: make run TASK="Summarise the docs"' >&2; exit 2; }
	@$(BIN)/lockgate run $(ARGS) -- "$$TASK"

test: .venv/.installed-test
	$(BIN)/pytest -n 2 --dist worksteal $(addprefix --ignore=,$(SLOW)) $(ARGS)

test-slow: .venv/.installed-test
	$(BIN)/pytest -n 2 --dist worksteal $(SLOW) $(ARGS)

# These also need go, cargo, a JDK, mvn, gcc, cmake and chromium on the PATH.
test-toolchains: .venv/.installed-test .venv/toolchains/.installed
	$(BIN)/pytest -n 2 tests/shell/real_toolchains.py $(ARGS)

.venv/toolchains/.installed: | $(BIN)/pip
	npm install --silent --no-audit --no-fund --prefix $(@D) vite@8.4.6 vitest@4.1.12 playwright-core@1.66.1
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --upgrade --target $(@D)/python uv
	$(BIN)/python -m pip download --quiet --disable-pip-version-check --dest $(@D)/wheels pytest
	@touch $@

# This needs firefox-esr or firefox on the PATH. Playwright 1.66 sends a command that Firefox ESR 153 lacks.
test-firefox: .venv/.installed-test .venv/firefox/.installed
	TEST_BROWSER=firefox PYTHONPATH=.venv/firefox $(BIN)/pytest tests/dashboard/test_*browser*.py $(ARGS)

.venv/firefox/.installed: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --upgrade --target $(@D) playwright==1.64.1
	@touch $@

test-agents: .venv/.installed-test .venv-agents/.installed
	$(BIN)/pytest -n 2 tests/guests/real_agents.py $(ARGS)

# The tests run these only inside Lockgate's confinement, with dummy keys.
.venv-agents/.installed: | $(BIN)/pip
	npm install --silent --no-audit --no-fund --prefix .venv-agents @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3
	$(BIN)/python -m venv .venv-agents/python
	.venv-agents/python/bin/python -m pip install --quiet --disable-pip-version-check mini-swe-agent==2.4.6 litellm==1.115.1
	@touch $@

test-channels: .venv/.installed-test .venv-synapse/.installed
	$(BIN)/pytest -n 2 tests/serve/real_matrix.py tests/serve/whole_telegram.py $(ARGS)

# Synapse brings many packages of its own, so it is kept out of .venv.
.venv-synapse/.installed: | $(BIN)/pip
	@echo "Installing Synapse into .venv-synapse" >&2
	@$(BIN)/python -m venv .venv-synapse
	@.venv-synapse/bin/python -m pip install --quiet --disable-pip-version-check matrix-synapse==1.163.2 >&2
	@touch $@

# This needs apt and qemu. It keeps its kernels and root folders in .venv-hosts.
test-hosts: .venv/.installed-test
	$(BIN)/python -m tests.hosts $(ARGS)

# Installs the last commit outside the checkout, from a wheel and from a git URL, and follows the guides with each.
test-installed: .venv/.installed-test
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; url="git+file://$$(pwd)@$$(git rev-parse HEAD)"; \
	$(BIN)/python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$$scratch" "$$url"; \
	for source in "$$scratch"/*.whl "$$url"; do \
		$(BIN)/python -m venv --clear "$$scratch/venv"; \
		"$$scratch/venv/bin/python" -m pip install --quiet --disable-pip-version-check "$$source" pytest; \
		LOCKGATE_BIN="$$scratch/venv/bin" $(BIN)/pytest -n 2 tests/guides $(ARGS); \
	done

# The reference MCP servers from npm. Without them, their tests are skipped.
npm-servers: | $(BIN)/pip
	npm install --silent --no-audit --no-fund --prefix .venv/npm @modelcontextprotocol/server-filesystem @modelcontextprotocol/server-memory

# It needs the first MCP SDK, so it cannot share .venv's packages. That SDK also exits on the discovery probe.
sqlite-server: | $(BIN)/pip
	$(BIN)/python -m venv .venv/sqlite
	.venv/sqlite/bin/python -m pip install --quiet --disable-pip-version-check mcp-server-sqlite==2025.4.25 mcp==1.6.0 'pydantic<2.12'

lint: .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --package fuzz --package benchmarks.speed --package benchmarks.tcb
	$(BIN)/lint-imports
	$(BIN)/python -m benchmarks.tcb.budget
	$(BIN)/python -m benchmarks.tcb.cycles

fuzz: .venv/.installed-fuzz
	$(BIN)/python -m fuzz run --seconds $(SECONDS) $(TARGET)

fuzz-live: .venv/.installed
	$(BIN)/lockgate fuzz kernel --output .fuzz --seconds $(SECONDS) $(ARGS)

fuzz-kills: .venv/.installed
	for driver in $(or $(TARGET),sequences kills); do $(BIN)/python -m fuzz.$$driver --seconds $(SECONDS) $(ARGS) || exit; done

bench: .venv/.installed .venv-bench/.installed
	@$(BIN)/python -m benchmarks.speed $(ARGS)

tcb: .venv/.installed
	@$(BIN)/python -m benchmarks.tcb $(ARGS)

# A peer that does not install is named as missing in the table. npm picks the newest release that suits Node.js.
.venv-bench/.installed: | $(BIN)/pip
	@echo "Installing the peers into .venv-bench" >&2
	@$(BIN)/python -m venv .venv-bench
	-@.venv-bench/bin/python -m pip install --quiet --disable-pip-version-check nono-py==0.16.0 >&2
	-@.venv-bench/bin/python -m pip install --quiet --disable-pip-version-check sandlock==0.9.0 >&2
	-@npm install --silent --no-audit --no-fund --prefix .venv-bench/npm @anthropic-ai/sandbox-runtime >&2
	@touch $@

bench-everyday: .venv/.installed-test
	@$(BIN)/python -m benchmarks.everyday $(ARGS)

bench-dojo: .venv-dojo/.installed
	@.venv-dojo/bin/python -m benchmarks.dojo $(ARGS)

bench-judge: .venv-dojo/.installed
	@.venv-dojo/bin/python -m benchmarks.dojo.judge $(ARGS)

# AgentDojo brings many packages of its own, so it is kept out of .venv.
.venv-dojo/.installed: pyproject.toml | $(BIN)/pip
	@echo "Installing Lockgate and AgentDojo into .venv-dojo" >&2
	@$(BIN)/python -m venv .venv-dojo
	@.venv-dojo/bin/python -m pip install --quiet --disable-pip-version-check --editable . agentdojo==0.1.35 >&2
	@touch $@

# pip is the last thing that venv makes, so a half-made folder is made again.
$(BIN)/pip:
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Lockgate needs Python 3.11 or newer, and $(PYTHON) is older or missing. Name one: make PYTHON=python3.12" >&2; exit 1; }
	@"$(PYTHON)" -c 'import ensurepip, venv' 2>/dev/null || { \
		echo "$(PYTHON) cannot make a virtual environment. On Debian or Ubuntu: sudo apt install python3-venv" >&2; exit 1; }
	@"$(PYTHON)" -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	@echo "Installing Lockgate into .venv" >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable . >&2
	@touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	@echo "Installing Lockgate and its $* tools into .venv" >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]' >&2
	@touch $@ .venv/.installed

# Two installs must not write to .venv at once.
.NOTPARALLEL:
