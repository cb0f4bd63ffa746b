PYTHON ?= python3
JOBS ?= 2
CONDA ?= micromamba
BIN := .venv/bin
PARALLEL := --numprocesses $(JOBS) --no-loadscope-reorder
# Something of every layer, with no browser, kernel or cluster.
QUICK := nbhelpers tests/interface tests/checks/test_expect.py tests/checks/test_steps.py tests/ct/test_dicom.py \
  tests/diagnosis/test_repair.py tests/fixes/test_collate.py tests/sharing/test_formats.py tests/viewer/test_widget.py
# What depends most on the version of Python or torch: frames, tracebacks, workers and saved reports.
CORE := $(QUICK) tests/training tests/diagnosis/test_watch.py tests/diagnosis/test_why.py tests/splits/test_leaks.py \
  tests/explorer/test_explorer.py

# The tests start many interpreters, and without cached bytecode each of them compiles all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: lab test quick lint notebooks site benchmarks library-environments test-libraries test-front-ends python-environments test-pythons

# Jupyter refuses root, the usual user of a container. default_url puts the lesson in the printed link too.
lab: .venv/.has-lab  ## Open the first lesson
	$(BIN)/jupyter lab notebooks --allow-root --LabApp.default_url=/lab/tree/01_the_ct_loader_that_dies_at_index_400.ipynb

test: .venv/.has-dev  ## Run the tests, the doctests and the notebooks
	$(BIN)/pytest $(PARALLEL) --doctest-modules --nbval --nbval-current-env

quick: .venv/.has-dev  ## Run a part of the tests, in under a minute
	$(BIN)/pytest $(PARALLEL) --doctest-modules $(QUICK)

lint: .venv/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: .venv/.has-dev  ## Run the lessons again and store their outputs
	$(BIN)/python tools/course.py refresh

site: .venv/.has-dev  ## Build the manual and the lessons into site/, and fail on a broken link
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs/site --doctree-dir build/doctrees . site

benchmarks: .venv/.has-dev
	$(BIN)/python -m benchmarks

# MXNet needs an older numpy than the other libraries, and so an environment of its own.
library-environments: .venv-libraries/.ready .venv-mxnet/.ready

# Importing fastai changes methods of torch.Tensor that MONAI relies on, so it gets a process of its own.
test-libraries: library-environments  ## Test other libraries' loaders
	.venv-libraries/bin/pytest $(PARALLEL) --require-libraries tests/libraries \
	  --ignore tests/libraries/test_gluon.py --ignore tests/libraries/test_fastai.py
	.venv-libraries/bin/pytest --require-libraries tests/libraries/test_fastai.py
	.venv-mxnet/bin/pytest --require-libraries tests/libraries/test_gluon.py

# The pinned Playwright sends Firefox commands that its released builds do not know, so this uses an older one.
test-front-ends: .venv/.has-dev  ## Run the browser tests in Notebook 7, and in Firefox
	NBHELPERS_FRONT_END=notebook $(BIN)/pytest tests/browser
	$(BIN)/pip install --upgrade --target .venv/for-firefox playwright==1.58.0
	PYTHONPATH=.venv/for-firefox NBHELPERS_BROWSER=firefox $(BIN)/pytest tests/browser

python-environments: .conda-oldest/.ready .conda-newest/.ready

test-pythons: python-environments  ## Run the core tests on the oldest and the newest Python and dependencies
	.conda-oldest/bin/python -m pytest $(PARALLEL) $(CORE)
	.conda-newest/bin/python -m pytest $(PARALLEL) $(CORE)

.venv/.has-%: pyproject.toml requirements/tested.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint requirements/tested.txt --editable ".[$*]"
	touch $@

# The tests import little of these large libraries, so compiling on first import is far quicker than compiling them all.
.venv-%/.ready: pyproject.toml requirements/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --no-compile --requirement requirements/$*.txt --editable . pytest pytest-xdist
	touch $@

.conda-oldest/.ready: PACKAGES := python=3.11 pytorch-cpu=2.4 numpy=1.23.5
.conda-oldest/.ready: PINS := --requirement requirements/oldest.txt
.conda-newest/.ready: PACKAGES := python=3.14 pytorch-cpu=2.10
.conda-%/.ready: pyproject.toml requirements/oldest.txt
	$(CONDA) create --yes --quiet --prefix ./$(@D) --channel conda-forge $(PACKAGES) pip
	$(@D)/bin/python -m pip install --no-compile $(PINS) --editable . pytest pytest-xdist nbclient ipykernel
	touch $@
