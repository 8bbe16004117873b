import shutil
import uuid

import huggingface_hub.constants
import pytest
from hypothesis import settings

from tests.support import INBOX, ROUTER, SMALL, TICKETS, invoke, serving, textcnn
from textcnn_model import Classifier
from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.bundle.files import Bundle

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def training_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    result = textcnn("train", TICKETS, "--out", "tickets", *SMALL, cwd=folder, text=True)
    assert result.returncode == 0, result.stderr
    return folder / "tickets", result


@pytest.fixture(scope="session")
def bundle(training_run):
    return training_run[0]


@pytest.fixture(scope="session")
def float_bundle(bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("float") / "tickets"
    assert invoke("export", bundle, "--out", folder, "--precision=float32").exit_code == 0
    return folder


@pytest.fixture
def bundle_copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "copy")


@pytest.fixture(scope="session")
def classifier(bundle):
    return Classifier.load(bundle)


@pytest.fixture(scope="session")
def batch_classifier(bundle):
    return BatchClassifier(Bundle.open(bundle))


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    from tests.topics import write_encoder

    return write_encoder(tmp_path_factory.mktemp("models") / "tiny-bert")


@pytest.fixture(autouse=True)
def vector_cache(tmp_path_factory, monkeypatch):
    """Each test has its own, outside the home folder."""
    folder = tmp_path_factory.getbasetemp() / "caches" / uuid.uuid4().hex
    monkeypatch.setenv("HF_ASSETS_CACHE", str(folder))
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(folder))
    return folder / "textcnn"


@pytest.fixture(scope="session")
def server(bundle):
    from textcnn_service.server.settings import DEMO

    with serving(bundle, DEMO, "--workers=2", "--grpc-port=0") as client:
        yield client


@pytest.fixture(scope="session")
def router(tmp_path_factory):
    """A model with two fields and a threshold."""
    folder = tmp_path_factory.mktemp("inbox") / "router"
    assert invoke("train", INBOX, "--out", folder, *ROUTER).exit_code == 0
    return folder


@pytest.fixture(scope="session")
def router_server(router):
    with serving(router) as client:
        yield client
