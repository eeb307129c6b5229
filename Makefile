# Every target sets up what it needs in .venv. PyBullet has a wheel only for Python 3.11 on Linux x86-64.
USABLE = import sys, venv, ensurepip; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for name in python3.11 python3.12 python3.13 python3; do \
	$$name -c '$(USABLE)' 2>/dev/null && echo $$name && break; done)
HAS_WHEEL = import platform as p; exit((p.python_version()[:4], p.system(), p.machine()) != ("3.11", "Linux", "x86_64"))
BIN = .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

.PHONY: demo test lint bench campaigns wheel picture clean

demo: .venv/product
	$(BIN)/armbridge demo --out demo-output --force

# The tests start many processes. Where Python may not write bytecode, each would compile the source anew.
test: .venv/test
	$(BIN)/python -m compileall -q bridge controllers firmware_protocol urdf benchmarks
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "not realtime"
	$(BIN)/python -m pytest -n 2 --dist worksteal -m realtime

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/test .venv/bench
	$(BIN)/python -m benchmarks

campaigns: .venv/test
	$(BIN)/python -m benchmarks campaigns

wheel: .venv/product
	bash .ci/wheel $(BIN)/python

picture: demo
	$(BIN)/armbridge replay demo-output/before.mcap --from 1 --to 6 --video docs/picture.gif --force

clean:
	rm -rf .venv demo-output

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "armbridge needs Python 3.11 or later, with its venv module."; exit 1; }
	@$(PYTHON) -c '$(HAS_WHEEL)' || echo "PyBullet has no wheel for $$($(PYTHON) -V) here, so it will be built" \
		"from source. That takes several minutes, once, and needs a C++ compiler."
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/test .venv/lint .venv/bench: .venv/%: pyproject.toml | $(BIN)/python
	$(INSTALL) ".[$*]"
	@touch $@ .venv/product
