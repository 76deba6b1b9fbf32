PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --disable-pip-version-check
DEMO := runs/demo-$(shell date +%Y%m%d-%H%M%S)

# Packages are installed uncompiled, as most of their files are never imported. Without a cache, each worker would
# compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install install-families demo test test-slow test-seeds test-cluster lint package-check

# With all that the tests, the checks and the benchmarks need. The demo needs none of that.
install: .venv/installed

.venv/installed: EXTRAS := [dev]
.venv/installed .venv/installed-for-demo: pyproject.toml constraints.txt
	@echo "Installing goexplore$(EXTRAS) into .venv/"
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "goexplore needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(PIP) --constraint constraints.txt --editable '.$(EXTRAS)'
	@# Compile what the commands import, for those that are run without make in a shell that forbids the cache.
	@$(BIN)/python -m compileall -q archive goexplore robustify
	@$(BIN)/python -c 'from goexplore import *; import alembic.command, cli, tensorboardX, torch'
	@touch $@ .venv/installed-for-demo

# The field's benchmarks. Some of them ask for an old NumPy or Gymnasium, which they do not need.
install-families: install
	$(PIP) --constraint constraints.txt cffi crafter gym-sokoban numba 'setuptools<81'
	$(PIP) --constraint constraints.txt --no-deps gym3 minihack nle procgen2

demo: .venv/installed-for-demo
	@printf '\n1/4 Exploring until the first door is open\n'
	$(BIN)/goexplore run montezuma_revenge --until score=400 --out "$(DEMO)"
	@printf '\n2/4 Training a policy on that trajectory, with sticky actions\n'
	$(BIN)/goexplore robustify "$(DEMO)" --until success=0.95 --frames 3M --out "$(DEMO)/robustify"
	@printf '\n3/4 Evaluating the policy in stock Gymnasium\n'
	$(BIN)/goexplore evaluate "$(DEMO)" --episodes 100
	@printf '\n4/4 Filming both\n'
	$(BIN)/goexplore replay "$(DEMO)" -o "$(DEMO)/exploration.mp4"
	$(BIN)/goexplore replay "$(DEMO)" --policy -o "$(DEMO)/policy.mp4"
	@printf '\nThe archive, the policy and both videos are in %s/\n' "$(DEMO)"

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m "not slow"

test-slow: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m slow

# Every test that learns, on ten seeds. Half have the arithmetic of a processor without vector instructions.
LEARNING := $(BIN)/pytest --numprocesses auto --maxprocesses 4 -m "learning and not slow"
test-seeds: install
	TEST_SEEDS="0 1 2 3 4" $(LEARNING)
	TEST_SEEDS="5 6 7 8 9" ATEN_CPU_CAPABILITY=default $(LEARNING)

test-cluster: install
	tests/cluster/isolated $(BIN)/pytest tests/cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

package-check:
	PYTHON=$(PYTHON) .ci/check-package
