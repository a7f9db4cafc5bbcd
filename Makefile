PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# These pin or slow BLAS and imports on some machines. They stay set for tests.
UNPINNED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u PYTHONDONTWRITEBYTECODE

.PHONY: demo test docs bench clean

demo: $(VENV)/with-core
	mkdir -p demo
	$(BIN)/galton fit examples/heights.csv "height ~ father + mother + sex" --report demo/heights.html
	@echo
	$(BIN)/galton fit examples/o-rings.csv "damaged ~ temperature" --plot demo/o-rings.png --save demo/o-rings.json
	@echo
	@echo "Wrote demo/heights.html, demo/o-rings.png and demo/o-rings.json."

test: $(VENV)/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q src  # once, for the many processes that the tests start
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto

docs: $(VENV)/with-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build
	@echo "To read and search it: $(BIN)/python -m http.server --bind 127.0.0.1 --directory build/site"

bench: $(VENV)/with-bench
	$(UNPINNED) $(BIN)/python -m benchmarks --json benchmarks/results.json "$(ONLY)"

clean:
	rm -rf $(VENV) build demo

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable "$(if $(filter core,$*),.,.[$*])"
	touch $@
