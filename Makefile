PYTHON ?= python3
# Where netanom is installed, and from what. CI sets both, to run the demo on the built wheel.
VENV ?= .venv
PACKAGE ?= --editable .
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install -qq --disable-pip-version-check

# The tests start hundreds of interpreters, and each would compile its libraries anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check bench reference

demo: $(VENV)/installed
	@$(BIN)/netanom run week-long --out runs/week-long
	@echo
	@$(BIN)/netanom run boiling-frog --out runs/boiling-frog
	@echo
	@$(BIN)/netanom assess --out runs/assess

test: check
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

check: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

BENCHMARKS ?= commands sweeps creep flow_guard flow_match scale detect prometheus audit labels antidote reading networks

bench: $(VENV)/installed-bench
	@echo "| Job | netanom | Peer | Peer's time | Ratio |"
	@echo "|---|---|---|---|---|"
	@set -e; for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py; done

reference: $(VENV)/installed
	$(BIN)/python docs/scenario_reference.py > docs/scenario-reference.md

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "netanom needs Python 3.11 or later: make PYTHON=...")'
	@$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing netanom into $(VENV), which takes about a minute."
	@$(INSTALL) $(PACKAGE)
	@touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) --no-compile --editable '.[dev,$*]'
	touch $@ $(VENV)/installed
