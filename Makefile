PYTHON ?= python3
PIP = -m pip --disable-pip-version-check --quiet
INSTALL = $(PIP) install --constraint constraints.txt
# Every core has a worker, so the libraries' own threads would only spin.
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OPENCV_FOR_THREADS_NUM=1 .venv/bin/pytest
# These fly against the clock and need two cores, so nothing runs beside them.
REAL_TIME = tests/console/test_live.py tests/sim/realtime/test_service_process.py

# Tests start hundreds of Pythons, and each would compile the sources afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test test-boards test-arm lint kernels product-kernels simulator-kernels
.PHONY: bench bench-full install uninstall

setup: .venv/.installed

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | .venv/bin/python
	.venv/bin/python $(INSTALL) --editable '.[terrain,mesh]'
	touch $@

.venv/.dev: pyproject.toml constraints.txt | .venv/bin/python
	.venv/bin/python $(INSTALL) --editable '.[dev]'
	touch $@ .venv/.installed

# OpenCV's KCF and CSRT are only in the contrib wheel, which cannot sit beside the plain one.
.venv-bench/.installed: pyproject.toml constraints.txt bench/requirements.txt
	$(PYTHON) -m venv --clear .venv-bench
	.venv-bench/bin/python $(INSTALL) --editable '.[terrain,mesh]'
	.venv-bench/bin/python $(PIP) uninstall --yes opencv-python-headless
	.venv-bench/bin/python $(PIP) install --requirement bench/requirements.txt
	.venv-bench/bin/python $(PIP) install --no-deps norfair  # It runs on numpy 2, but pins 1.
	touch $@

demo: setup
	.venv/bin/onboard-sim fly cyclist --out out/demo --seconds 30

lint: .venv/.dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Before the tests, or each of their workers would compile the same ones.
kernels: product-kernels simulator-kernels

product-kernels: .venv/.dev
	.venv/bin/onboard bench --compile

simulator-kernels: .venv/.dev
	.venv/bin/python -m tests.sim.compile_kernels

test: .venv/.dev
	$(MAKE) --jobs 2 kernels
	$(PYTEST) $(REAL_TIME)
	$(PYTEST) $(REAL_TIME:%=--ignore %) \
		--numprocesses auto --dist loadgroup --no-loadscope-reorder

# That each board finds a wheel of every dependency. It asks the package index.
test-boards: .venv/.dev
	ONBOARD_TEST_INDEX=1 .venv/bin/pytest --quiet tests/install/test_wheels.py

# Those left out start another Python, which the emulator cannot, or take too long there.
test-arm: .venv/.dev
	PATH="$(CURDIR)/.venv/bin:$$PATH" tests/arm/run.sh \
		tests/vision --ignore tests/vision/test_kernel_cache.py \
		tests/tracking/appearance \
		tests/detection --ignore tests/detection/test_motion_detector.py \
		--ignore tests/detection/test_network.py \
		tests/tracking/test_accuracy.py -k "not test_accuracy.py or passer_by" \
		tests/arm

bench: setup .venv-bench/.installed
	.venv-bench/bin/python -m bench

bench-full: setup .venv-bench/.installed
	.venv-bench/bin/python -m bench --full

install:
	systemd/install.sh

uninstall:
	systemd/uninstall.sh
