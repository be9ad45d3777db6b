PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
SOURCE := core features ingest jobs models serving simulate warehouse

.PHONY: demo install test test-services test-crashes lint docs prerequisites clean

demo: install
	$(BIN)/oncorisk demo

install: $(INSTALLED)

test: install
	$(BIN)/pytest

# The tests start their own servers. Their network namespace has loopback and no route out.
test-services: install
	.ci/install-services
	AXE_JS=$(CURDIR)/.venv/axe/node_modules/axe-core/axe.min.js .ci/offline $(BIN)/pytest -m services

# The whole matrix of kills and outages. `test-services` runs a few of them.
test-crashes: install
	.ci/apt-install postgresql iproute2 openssl
	.ci/offline $(BIN)/pytest -m crashes

# mypy cannot follow the `package-dir` mapping, so it reads the package through links.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p oncorisk && for folder in $(SOURCE); do ln -sfn ../$$folder oncorisk/$$folder; done
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/reference.py

$(INSTALLED): pyproject.toml constraints.txt | prerequisites
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

prerequisites:
	@$(PYTHON) -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || \
		{ echo 'Python 3.11 or later, with venv, was not found: install it with `sudo apt install python3-venv` or `brew install python@3.12`.' >&2; exit 2; }
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])' || \
		{ echo 'Java 17 or later was not found: install it with `sudo apt install default-jre-headless` or `brew install openjdk@17`.' >&2; exit 2; }

clean:
	rm -rf .venv oncorisk build dist *.egg-info
