import msgspec
import numpy as np
import pytest
import torch

from tests.export.test_export import operators
from tests.support import SMALL, TICKETS, invoke
from textcnn_export import graph
from textcnn_export.bundling import read_model
from textcnn_model import Classifier
from textcnn_model.architecture import layers
from textcnn_model.architecture.padding import padding_as_trained
from textcnn_model.architecture.tables import why_no_bytes
from textcnn_model.bundle.files import Bundle
from textcnn_model.network.module import TextCNN
from textcnn_model.runtime.buckets import LengthBucketer
from textcnn_model.runtime.session import Session
from textcnn_model.runtime.token_batch import TokenBatch
from textcnn_model.training import quantizing

TEXTS = [line.rpartition(",")[0].strip('"') for line in TICKETS.read_text().splitlines()[1:]]


def export(model, out, *options):
    return invoke("export", model, "--out", out, "--precision=int8", *options)


def test_train_ships_int8_unless_it_is_declined(training_run, server, tmp_path):
    bundle, result = training_run
    assert "of answers agree with float32" in result.stdout
    assert "int8 tables" in invoke("inspect", bundle).stdout
    assert "MatMul" not in operators(bundle)
    assert server.get("/models/tickets").json()["quantization"]["agreement"] >= 0.99
    assert invoke("train", TICKETS, "--out", tmp_path / "m", *SMALL, "--epochs=1", "--precision=float32").exit_code == 0
    assert Bundle.open(tmp_path / "m").config.quantization is None


def test_export_reports_what_changed_and_keeps_the_precision_unless_told(float_bundle, tmp_path):
    (tmp_path / "texts.txt").write_text("\n\n".join(TEXTS))
    result = export(float_bundle, tmp_path / "small", "--data", tmp_path / "texts.txt")
    small, exact = Classifier.load(tmp_path / "small"), Classifier.load(float_bundle)
    record, change = small.config.quantization, np.abs(small.predict_proba(TEXTS) - exact.predict_proba(TEXTS)).max()
    assert (record.sums, record.texts, record.agreement) == ("int8", 120, 1)
    assert 0 < record.largest_change == pytest.approx(change, abs=1e-5)
    assert "100.00% of answers agree" in result.stdout
    assert invoke("export", tmp_path / "small", "--out", tmp_path / "same").exit_code == 0
    assert invoke("export", tmp_path / "small", "--out", tmp_path / "back", "--precision=float32").exit_code == 0
    assert Bundle.open(tmp_path / "same").version == small.version != exact.version
    assert Bundle.open(tmp_path / "back").version == exact.version


@pytest.fixture
def spoil(monkeypatch):
    """Makes the lookups with those sums belong to an untrained network."""
    real = quantizing.with_byte_lookups

    def with_spoilt(*spoilt):
        def lookups(network, sums):
            other = TextCNN(network.embedding.num_embeddings, network.architecture, len(network.output.bias))
            return real(other if sums in spoilt else network, sums)

        monkeypatch.setattr(quantizing, "with_byte_lookups", lookups)

    return with_spoilt


def test_it_falls_back_to_wider_sums(float_bundle, tmp_path, spoil):
    spoil("int8")
    assert "summed in int16" in export(float_bundle, tmp_path / "out", "--data", TICKETS).output


def test_if_too_many_answers_change_export_refuses_and_train_keeps_float32(float_bundle, tmp_path, spoil):
    spoil("int8", "int16")
    assert "99% is needed" in export(float_bundle, tmp_path / "out", "--data", TICKETS).stderr
    assert not (tmp_path / "out").exists()
    assert "lookup graph in float32" in invoke("train", TICKETS, "--out", tmp_path / "out", *SMALL, "--epochs=5").stdout


def test_a_changed_abstention_is_a_disagreement(float_bundle, classifier):
    model, texts = read_model(Bundle.open(float_bundle)), [f"my parcel{' ' * spaces}refund" for spaces in range(1, 101)]
    exact = Classifier.load(float_bundle).predict(texts[:1], threshold=0)[0]
    rounded = classifier.predict(texts[:1], threshold=0)[0]
    assert (exact.label, exact.certainty == rounded.certainty) == (rounded.label, False)
    between = (exact.certainty + rounded.certainty) / 2
    strict = model._replace(config=msgspec.structs.replace(model.config, threshold=between))
    sums = classifier.config.quantization.sums
    assert [quantizing._compare(each, sums, texts).agreement for each in (model, strict)] == [1, 0]


@pytest.mark.parametrize(("options", "cause"), [([], "go together"), (["--data", TICKETS, "--graph=conv"], "has none")])
def test_it_needs_texts_and_tables(bundle, tmp_path, options, cause):
    assert cause in export(bundle, tmp_path / "out", *options).stderr


def test_options_for_a_data_file_are_not_ignored_without_one(bundle, tmp_path):
    assert "describe --data" in invoke("export", bundle, "--out", tmp_path / "out", "--text-column", "body").stderr


def test_too_few_texts_prove_nothing(bundle, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS[:20] * 10))
    assert "the data has 20" in export(bundle, tmp_path / "out", "--data", tmp_path / "texts.txt").stderr


def test_a_kernel_whose_sums_could_overflow_is_refused():
    assert "up to 128 wide" in why_no_bytes(layers.Architecture(16, branch(129, layers.MaxOverTime())), 50)


def branch(kernel, *after, **settings):
    return (layers.Conv(filters=4, kernel_size=kernel, **settings), *after)


@pytest.mark.slow
@pytest.mark.parametrize("sums", ["int8", "int16"])
@pytest.mark.parametrize(
    "stack",
    [
        (layers.Parallel(tuple(branch(k, layers.Relu(), layers.MaxOverTime()) for k in (3, 4, 5))),),
        (layers.Parallel((branch(2, layers.MeanOverTime()), branch(3, layers.MaxOverTime(top=2), padding=1))),),
        branch(
            3, layers.Tanh(), *branch(2), layers.MaxOverTime(), stride=2, dilation=2, padding=2, padding_mode="reflect"
        ),
    ],
    ids=["unpadded kernels", "other pooling", "a strided stack"],
)
def test_any_first_layer_is_close_to_pytorch_whatever_its_neighbours(stack, sums):
    torch.manual_seed(0)
    network = TextCNN(50, layers.Architecture(16, stack), classes=3).eval()
    padding = padding_as_trained(network.architecture)
    texts = [np.random.default_rng(length).integers(50, size=length) for length in range(30)]
    exported = graph.export_byte_graph(network, padding, sums)
    served, run = LengthBucketer(padding, exported.end_id), Session(exported.serialized).run
    together = served.run(run, TokenBatch.of(texts))
    np.testing.assert_allclose(
        together, LengthBucketer(padding).run(network.probabilities, TokenBatch.of(texts)), atol=0.015
    )
    np.testing.assert_allclose(
        together, np.concatenate([served.run(run, TokenBatch.of([text])) for text in texts]), atol=1e-6
    )
