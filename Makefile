PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check

# The tests start hundreds of interpreters, and each would compile its libraries anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check bench reference

demo: .venv/installed
	$(BIN)/netanom run week-long --out runs/week-long
	$(BIN)/netanom run boiling-frog --out runs/boiling-frog
	$(BIN)/netanom assess --out runs/assess
	@echo
	@echo "ROC curves:     runs/week-long/figures/roc.png"
	@echo "FNR over weeks: runs/boiling-frog/figures/fnr-over-weeks.png"
	@echo "The ranking:    runs/assess/report.html"
	@echo "Each folder's report.html has the findings and every figure."

test: check
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

BENCHMARKS ?= commands sweeps flow_match flow_guard creep scale detect prometheus audit labels antidote reading networks

bench: .venv/installed-bench
	@echo "| Job | netanom | Peer | Peer's time | Ratio |"
	@echo "|---|---|---|---|---|"
	@set -e; for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py; done

reference: .venv/installed
	$(BIN)/python docs/scenario_reference.py > docs/scenario-reference.md

$(BIN)/pip:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "netanom needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) --no-compile --editable '.[dev,$*]'
	touch $@ .venv/installed
