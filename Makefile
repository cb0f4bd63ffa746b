PYTHON ?= python3
BIN := .venv/bin
LIBRARIES := libraries vision mxnet

.PHONY: lab test lint notebooks site benchmarks test-libraries test-torch-range

# Jupyter refuses root, the usual user of a container. default_url puts the lesson in the printed link too.
lab: .venv/.has-lab  ## Open the first lesson
	$(BIN)/jupyter lab notebooks --allow-root --LabApp.default_url=/lab/tree/01_the_ct_loader_that_dies_at_index_400.ipynb

test: .venv/.has-dev  ## Run the tests, the doctests and the notebooks
	$(BIN)/pytest --doctest-modules --nbval --nbval-current-env

lint: .venv/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: .venv/.has-dev  ## Run the lessons again and store their outputs
	$(BIN)/python tools/course.py refresh

site: .venv/.has-dev  ## Export the course to site/ as static HTML
	$(BIN)/python tools/course.py export site

benchmarks: .venv/.has-dev
	$(BIN)/python -m benchmarks

test-libraries:  ## Test other libraries' loaders, in an environment for each file of requirements
	set -e; for name in $(LIBRARIES); do \
	  $(PYTHON) -m venv .venv-$$name; \
	  .venv-$$name/bin/pip install --quiet -r requirements/$$name.txt -e . pytest; \
	  .venv-$$name/bin/pytest tests/libraries; \
	done

test-torch-range:  ## Test on the oldest and the newest torch that pyproject.toml allows
	set -e; for version in 2.4.0 2.14.1; do \
	  $(PYTHON) -m venv .venv-torch-$$version; \
	  .venv-torch-$$version/bin/pip install --quiet torch==$$version -e ".[dev]"; \
	  .venv-torch-$$version/bin/pytest tests --ignore=tests/course; \
	done

.venv/.has-%: pyproject.toml requirements/tested.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint requirements/tested.txt --editable ".[$*]"
	touch $@
