PYTHON ?= python3
INSTALL = -m pip install --quiet --constraint constraints.txt

.PHONY: serve test lint benchmark soak accuracy demo

# Serves the demo, or other models with ARGS="my-model --port 9000".
serve: .venv-serve/installed
	.venv-serve/bin/textcnn serve $(ARGS)

test: .venv/installed
	.venv/bin/pytest $(ARGS)

lint: .venv/installed
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# DATA is a folder of data sets, laid out as docs/benchmarks.md describes.
benchmark: .venv/installed
	.venv/bin/python -m benchmarks.speed $(DATA)
	.venv/bin/python -m benchmarks.scoring $(DATA)
	.venv/bin/python -m benchmarks.training $(DATA)

soak: .venv/installed
	.venv/bin/python -m benchmarks.soak $(DATA)

accuracy: .venv/installed
	.venv/bin/python $(INSTALL) --editable '.[benchmark]'
	.venv/bin/python -m benchmarks.accuracy $(DATA) $(ARGS)
	.venv/bin/python -m benchmarks.abstention $(DATA)

demo: .venv/installed
	.venv/bin/textcnn train $(DATA)/banking77/train.jsonl.gz --out service/textcnn_service/demo --overwrite \
		--vocabulary-size 4000 --embedding-dim 128
	.venv/bin/textcnn evaluate service/textcnn_service/demo $(DATA)/banking77/test.jsonl.gz

.venv-serve/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-serve
	.venv-serve/bin/python $(INSTALL) --editable .
	touch $@

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python $(INSTALL) --editable '.[train,otel,ray,dev]'
	touch $@
