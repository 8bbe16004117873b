PYTHON ?= python3
INSTALL = -m pip install --quiet --constraint constraints.txt
PYTEST = .venv/bin/pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile
PEERS = .venv-fastapi/installed .venv-kserve/installed .venv-mosec/installed .venv-pytriton/installed

.PHONY: serve test test-slow test-install integration lint benchmark gpu soak accuracy demo

# Serves the demo, or other models with ARGS="my-model --port 9000".
serve: .venv-serve/installed
	.venv-serve/bin/textcnn serve $(ARGS)

test: .venv/installed
	$(PYTEST) $(ARGS)

test-slow: .venv/installed .venv-transformers/installed
	$(PYTEST) -m 'slow or hub' $(ARGS)

# Installs the package as users do, without constraints.txt, and serves from it.
test-install: .venv/installed
	.venv/bin/pytest -m install $(ARGS)

# Needs Linux, root and these programs. .ci/run installs them, from Debian and conda-forge.
PROGRAMS = buildah chromium curl debootstrap docker-compose etcd git helm ip kube-apiserver kube-controller-manager \
	kubectl prometheus promtool strace traefik unshare weed
# The AWS library asks a metadata address for credentials, so it gets no network but loopback.
ISOLATED = unshare --net --pid --fork --kill-child --mount-proc sh -c 'ip link set lo up && exec "$$@"' sh
integration: .venv/installed .venv-tritonclient/installed .venv-kserve/installed
	@missing=; for each in $(PROGRAMS); do command -v $$each >/dev/null || missing="$$missing $$each"; done; \
		if [ -n "$$missing" ]; then echo "These programs are missing:$$missing" >&2; exit 1; fi
	.venv/bin/pytest -m 'integration or ray' $(ARGS)
	$(ISOLATED) .venv/bin/pytest -m store $(ARGS)

lint: .venv/installed
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# DATA is a folder of data sets, laid out as docs/benchmarks.md describes.
benchmark: .venv/installed $(PEERS)
	.venv/bin/python $(INSTALL) --editable '.[benchmark]'
	models=$$(mktemp -d) && for each in speed servers interfaces scoring; do \
		.venv/bin/python -m benchmarks.$$each $(DATA) --models $$models || exit; done && rm -r $$models
	.venv/bin/python -m benchmarks.training $(DATA)

gpu: .venv-gpu/installed
	.venv-gpu/bin/pytest -m gpu $(ARGS)
	.venv-gpu/bin/python -m benchmarks.gpu $(DATA)

soak: .venv/installed
	.venv/bin/python -m benchmarks.soak $(DATA)

accuracy: .venv/installed
	.venv/bin/python $(INSTALL) --editable '.[benchmark]'
	.venv/bin/python -m benchmarks.accuracy $(DATA) $(ARGS)
	for each in multi_label abstention labelling; do .venv/bin/python -m benchmarks.$$each $(DATA) || exit; done

demo: .venv/installed
	.venv/bin/textcnn train $(DATA)/banking77/train.jsonl.gz --out service/textcnn_service/demo --overwrite \
		--vocabulary-size 3850 --embedding-dim 128
	.venv/bin/textcnn evaluate service/textcnn_service/demo $(DATA)/banking77/test.jsonl.gz

.venv-serve/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-serve
	.venv-serve/bin/python $(INSTALL) --editable .
	touch $@

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python $(INSTALL) --editable '.[train,grpc,otel,ray,dev]'
	touch $@

.venv-gpu/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/python $(INSTALL) --editable '.[train,grpc,dev]'
	.venv-gpu/bin/python -m pip uninstall --quiet --yes onnxruntime onnxruntime-gpu
	.venv-gpu/bin/python $(INSTALL) 'onnxruntime-gpu[cuda,cudnn]'
	touch $@

# Other servers and their clients. Their pins and gRPC stubs clash, so each has its own environment.
BASELINE = $(shell grep -E '^(onnxruntime|tokenizers)==' constraints.txt)
.venv-fastapi/installed: PACKAGES = $(BASELINE) --constraint constraints.txt fastapi httptools uvicorn uvloop
.venv-kserve/installed: PACKAGES = $(BASELINE) kserve==0.21.0
.venv-mosec/installed: PACKAGES = $(BASELINE) fasttext mosec==0.9.8 msgspec
.venv-pytriton/installed: PACKAGES = $(BASELINE) nvidia-pytriton==0.7.0
.venv-tritonclient/installed: PACKAGES = 'tritonclient[http,grpc]==2.76.0'
# Only to check the teacher's vectors. It needs an older tokenizers than ours.
.venv-transformers/installed: PACKAGES = $(shell grep '^torch==' constraints.txt) transformers==5.27.1
$(PEERS) .venv-tritonclient/installed .venv-transformers/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $(PACKAGES)
	touch $@
