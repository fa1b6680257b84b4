PYTHON ?= python3
PIP = -m pip --disable-pip-version-check --quiet

.PHONY: setup demo test lint bench bench-full install uninstall

setup: .venv/.installed

.venv/.installed: pyproject.toml
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python $(PIP) install --editable '.[terrain,mesh]'
	touch $@

.venv/.dev: .venv/.installed
	.venv/bin/python $(PIP) install --editable '.[dev]'
	touch $@

# OpenCV's KCF and CSRT are only in the contrib wheel, which cannot sit beside the plain one.
.venv-bench/.installed: pyproject.toml bench/requirements.txt
	$(PYTHON) -m venv --clear .venv-bench
	.venv-bench/bin/python $(PIP) install --editable '.[terrain,mesh]'
	.venv-bench/bin/python $(PIP) uninstall --yes opencv-python-headless
	.venv-bench/bin/python $(PIP) install --requirement bench/requirements.txt
	.venv-bench/bin/python $(PIP) install --no-deps norfair  # It runs on numpy 2, but pins 1.
	touch $@

demo: setup
	.venv/bin/onboard-sim fly cyclist --out out/demo

lint: .venv/.dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

test: .venv/.dev
	.venv/bin/onboard bench --compile
	.venv/bin/pytest --numprocesses auto --dist loadfile

bench: setup .venv-bench/.installed
	.venv-bench/bin/python -m bench

bench-full: setup .venv-bench/.installed
	.venv-bench/bin/python -m bench --full

install:
	systemd/install.sh

uninstall:
	systemd/uninstall.sh
