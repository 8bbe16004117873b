PYTHON ?= python3
INSTALL = -m pip install --quiet --constraint constraints.txt
PYTEST = .venv/bin/pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile

.PHONY: serve test test-slow integration lint benchmark soak accuracy demo

# Serves the demo, or other models with ARGS="my-model --port 9000".
serve: .venv-serve/installed
	.venv-serve/bin/textcnn serve $(ARGS)

test: .venv/installed
	$(PYTEST) $(ARGS)

test-slow: .venv/installed
	$(PYTEST) -m 'slow or hub' $(ARGS)

# Needs Linux, root and these programs. .ci/run installs them, from Debian and conda-forge.
PROGRAMS = buildah chromium curl debootstrap docker-compose etcd git helm ip kube-apiserver kube-controller-manager \
	kubectl prometheus promtool strace traefik unshare
integration: .venv/installed .venv-triton/installed .venv-kserve/installed
	@missing=; for each in $(PROGRAMS); do command -v $$each >/dev/null || missing="$$missing $$each"; done; \
		if [ -n "$$missing" ]; then echo "These programs are missing:$$missing" >&2; exit 1; fi
	.venv/bin/pytest -m 'integration or ray' $(ARGS)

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
	.venv/bin/python $(INSTALL) --editable '.[train,grpc,otel,ray,dev]'
	touch $@

# Other servers' clients. Their gRPC stubs clash with ours and with each other's, so each has its own environment.
.venv-triton/installed: PACKAGES = 'tritonclient[http,grpc]==2.76.0'
.venv-kserve/installed: PACKAGES = kserve==0.21.0
.venv-triton/installed .venv-kserve/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $(PACKAGES)
	touch $@
