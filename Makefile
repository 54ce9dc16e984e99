# `make run` and `make test` set up a virtual environment, build gpubench into it, and go.
#   make run ARGS="matmul --size 8192 --dtype bf16"
#   make test ARGS=--require-gpu
SHELL := bash
.SHELLFLAGS := -o pipefail -c
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export GPUBENCH_ARCHS ?= native
SOURCES := pyproject.toml setup.py \
	$(shell find buildsys csrc gpubench -name __pycache__ -prune -o -type f -print)

# Without a toolkit, cuBLAS and NVRTC come from NVIDIA's wheels.
EXTRAS = report$(shell $(BIN)/python -c \
	'from buildsys import toolkit; print("" if toolkit.find_installed() else ",cuda")')

# Shows the downloads and the compiler's progress, and the end of the rest if the command fails.
LOG := $(VENV)/build.log
BRIEFLY = 2>&1 | tee $(LOG) | sed -un 's/^ *\(gpubench: .*\|Downloading .* MB)\)/\1/p' >&2 \
	|| { tail -n 40 $(LOG) >&2; exit 1; }

.PHONY: run tools test test-older-cards lint lint-python lint-c wheel clean FORCE

run: $(VENV)/installed
	@$(BIN)/python -m gpubench $(ARGS)

tools: $(VENV)/testers $(VENV)/compiler $(VENV)/linters $(VENV)/packers

# Tests that time a card run after the rest, one at a time. Status 5 says that ARGS chose none.
test: $(VENV)/testers $(VENV)/compiler
	$(BIN)/python -m pytest --only parallel -n logical --maxprocesses 12 --dist worksteal $(ARGS)
	$(BIN)/python -m pytest --only serial $(ARGS) || [ $$? = 5 ]

# On a newer card, this proves the answers of the code for Turing, Ampere and Ada.
test-older-cards:
	for target in 75 80 89; do \
		GPUBENCH_ARCHS=compute_$$target $(MAKE) test \
			ARGS='-m "gpu and untimed" --require-gpu --as-older-card' || exit; \
	done

# CI runs these beside the tests. The slow linters have a low priority, so the tests go first.
lint: lint-python lint-c

lint-python: tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	nice -n 19 $(BIN)/mypy

lint-c: tools
	nice -n 19 $(BIN)/python -m buildsys.lint

wheel: $(VENV)/packers
	@$(BIN)/python -m buildsys.wheel $(BRIEFLY)

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/pip:
	@echo "gpubench: making a virtual environment in $(VENV)" >&2
	@$(PYTHON) -m venv $(VENV)

# It changes only when the cards or GPUBENCH_ARCHS do.
$(VENV)/targets: FORCE | $(BIN)/pip
	@now=$$(if [ "$$GPUBENCH_ARCHS" = native ]; then $(BIN)/python -m buildsys.cards; \
		else echo "$$GPUBENCH_ARCHS"; fi); [ -e $@ ] && [ "$$now" = "$$(cat $@)" ] || echo "$$now" > $@

$(VENV)/installed: $(SOURCES) $(VENV)/targets
	@echo "gpubench: building, which takes a few minutes the first time" >&2
	@rm -rf build/lib* build/bdist*
	@$(BIN)/pip install --verbose --no-compile ".[$(EXTRAS)]" $(BRIEFLY)
	@touch $@

$(VENV)/testers: $(VENV)/installed
	$(BIN)/python -c 'from importlib.metadata import requires; \
		print(*(r.split(";")[0] for r in requires("gpubench") if r.endswith("\"test\"")))' \
		| xargs $(BIN)/pip install --quiet --no-compile
	@touch $@

$(VENV)/linters: requirements-lint.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile -r $<
	@touch $@

$(VENV)/packers: requirements-wheel.txt | $(BIN)/pip
	@$(BIN)/pip install --quiet --no-compile -r $<
	@touch $@

# The tests and clang-tidy need CUDA's headers, and the build's own copy of the wheels is gone.
$(VENV)/compiler: buildsys/toolkit.py | $(BIN)/pip
	@$(BIN)/python -c 'from buildsys import toolkit; print(*toolkit.wheels_to_fetch())' \
		| xargs --no-run-if-empty $(BIN)/pip install --quiet --no-compile
	@touch $@
