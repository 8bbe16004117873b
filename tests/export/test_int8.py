import numpy as np
import pytest
import torch

from tests.export.test_export import operators
from tests.support import TICKETS, invoke, serving
from textcnn_export import graph, quantizing
from textcnn_model import Classifier
from textcnn_model.architecture import layers
from textcnn_model.architecture.padding import padding_as_trained
from textcnn_model.bundle.files import Bundle
from textcnn_model.errors import ExportError
from textcnn_model.network.module import TextCNN
from textcnn_model.runtime.buckets import LengthBucketer
from textcnn_model.runtime.session import Session

TEXTS = [line.rpartition(",")[0].strip('"') for line in TICKETS.read_text().splitlines()[1:]]


def export(model, out, *options):
    return invoke("export", model, "--out", out, "--precision=int8", *options)


def test_it_reports_what_changed_serves_and_goes_back_to_float32(bundle, classifier, tmp_path):
    (tmp_path / "texts.txt").write_text("\n\n".join(TEXTS))
    result = export(bundle, tmp_path / "small", "--data", tmp_path / "texts.txt")
    small = Classifier.load(tmp_path / "small")
    record, change = (
        small.config.quantization,
        np.abs(small.predict_proba(TEXTS) - classifier.predict_proba(TEXTS)).max(),
    )
    assert (record.sums, record.texts, record.agreement) == ("int8", 120, 1)
    assert 0 < record.largest_change == pytest.approx(change, abs=1e-6)
    assert "100.00% of labels agree" in result.stdout
    assert "int8 tables" in invoke("inspect", tmp_path / "small").stdout
    assert "MatMul" not in operators(tmp_path / "small")
    with serving(tmp_path / "small") as server:
        assert server.get("/models/small").json()["quantization"]["sums"] == "int8"
        assert server.post("/predict", json={"text": "refund", "explain": True}).json()["label"] == "billing"
    assert invoke("export", tmp_path / "small", "--out", tmp_path / "back").exit_code == 0
    assert Bundle.open(tmp_path / "back").version == classifier.version != small.version


@pytest.mark.parametrize(("spoilt", "exit_code"), [({"int8"}, 0), ({"int8", "int16"}, 1)])
def test_it_falls_back_to_wider_sums_and_then_refuses(bundle, tmp_path, monkeypatch, spoilt, exit_code):
    def export_byte_graph(network, padding, sums):
        other = TextCNN(network.embedding.num_embeddings, network.architecture, 4)
        return graph.export_byte_graph(other if sums in spoilt else network, padding, sums)

    monkeypatch.setattr(quantizing, "export_byte_graph", export_byte_graph)
    result = export(bundle, tmp_path / "out", "--data", TICKETS)
    assert (result.exit_code, (tmp_path / "out").exists()) == (exit_code, not exit_code)
    assert ("keep float32" if exit_code else "summed in int16") in result.output


@pytest.mark.parametrize(("options", "cause"), [([], "go together"), (["--data", TICKETS, "--graph=conv"], "has none")])
def test_it_needs_texts_and_tables(bundle, tmp_path, options, cause):
    assert cause in export(bundle, tmp_path / "out", *options).stderr


def test_options_for_a_data_file_are_not_ignored_without_one(bundle, tmp_path):
    assert "describe --data" in invoke("export", bundle, "--out", tmp_path / "out", "--text-column", "body").stderr


def test_too_few_texts_prove_nothing(bundle, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS[:20] * 10))
    assert "--data has 20" in export(bundle, tmp_path / "out", "--data", tmp_path / "texts.txt").stderr


def test_a_kernel_whose_sums_could_overflow_is_refused():
    network = TextCNN(50, layers.Architecture(16, branch(129, layers.MaxOverTime())), classes=3)
    with pytest.raises(ExportError, match="up to 128 wide"):
        graph.byte_tables(network)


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
    together = served.run(run, texts)
    np.testing.assert_allclose(together, LengthBucketer(padding).run(network.probabilities, texts), atol=0.015)
    np.testing.assert_allclose(together, np.concatenate([served.run(run, [text]) for text in texts]), atol=1e-6)
