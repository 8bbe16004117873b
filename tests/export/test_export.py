import numpy as np
import onnx
import pytest
import torch

from tests.support import TICKETS, contents, invoke
from textcnn_export import graph
from textcnn_export.bundling import read_model, write_bundle
from textcnn_export.parity import check_parity
from textcnn_model import Classifier
from textcnn_model.architecture.layers import Architecture, kim_layers
from textcnn_model.architecture.padding import Padding
from textcnn_model.architecture.tables import plan_tables, table_bytes
from textcnn_model.bundle.files import GRAPH_FILE, Bundle, Destination
from textcnn_model.errors import ExportError
from textcnn_model.network import conv_lookup
from textcnn_model.network.module import TextCNN
from textcnn_model.runtime.session import Session


def operators(folder):
    model = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    return {node.op_type for node in model.graph.node}


def test_the_lookup_graph_has_no_convolution_and_agrees_with_the_one_that_does(bundle, float_bundle, tmp_path):
    assert invoke("export", bundle, "--out", tmp_path / "conv", "--graph", "conv").exit_code == 0
    assert "Conv" in operators(tmp_path / "conv") - operators(bundle) - operators(float_bundle)
    texts = ["", "refund", *TICKETS.read_text().splitlines()]
    conv, lookup = Classifier.load(tmp_path / "conv"), Classifier.load(float_bundle)
    np.testing.assert_allclose(conv.predict_proba(texts), lookup.predict_proba(texts), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("kernels", "filters", "tables"), [((1,), 3, 1), ((3, 4, 5), 100, 2), ((7, 1, 2, 2), 3, 1)])
def test_lookups_match_pytorch_however_the_kernels_share_tables(kernels, filters, tables):
    torch.manual_seed(0)
    network = TextCNN(40, Architecture(16, kim_layers(kernels, filters)), classes=3).eval()
    assert len(plan_tables(network.architecture)) == tables
    network.embedding.weight.detach()[0] = 0
    exported = graph.export_graph(network, Padding(), "lookup")
    assert exported.graph == "lookup"
    assert check_parity(exported, Padding(), 40) <= 1e-5


def test_more_padding_changes_not_even_the_rounding(bundle, batch_classifier):
    run = Session(Bundle.open(bundle).read(GRAPH_FILE)).run
    for token_ids in batch_classifier.run(TICKETS.read_text().splitlines()[:20]).token_ids:
        assert len({run(np.pad(token_ids, (0, pads))[None]).tobytes() for pads in range(12)}) == 1


def test_the_file_holds_the_embedding_and_not_the_tables():
    architecture = Architecture(16, kim_layers((3, 4, 5), 50))
    exported = graph.export_graph(TextCNN(5000, architecture, classes=2), Padding(), "lookup")
    assert len(exported.serialized) < table_bytes(plan_tables(architecture), 5000) / 20


def test_a_graph_that_differs_from_pytorch_is_not_written(bundle, float_bundle, bundle_copy, monkeypatch):
    taps = conv_lookup._extended_taps
    monkeypatch.setattr(conv_lookup, "_extended_taps", lambda conv: taps(conv) * 1.001)
    with pytest.raises(ExportError, match="nothing was written"):
        write_bundle(read_model(Bundle.open(float_bundle)), Destination(bundle_copy, overwrite=True))
    assert contents(bundle_copy) == contents(bundle)


def test_tables_that_would_be_too_large_give_way_to_the_conv_graph(float_bundle, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(graph, "MAX_TABLE_BYTES", 1000)
    write_bundle(read_model(Bundle.open(float_bundle)), Destination(tmp_path / "out"))
    assert Bundle.open(tmp_path / "out").config.graph == "conv"
    assert "conv graph" in caplog.text


def test_a_bundle_without_weights_serves_but_cannot_be_exported(bundle_copy, tmp_path):
    assert invoke("export", bundle_copy, "--out", bundle_copy, "--overwrite", "--no-weights").exit_code == 0
    assert Classifier.load(bundle_copy).predict(["refund"])[0].label == "billing"
    assert "saved without weights.safetensors" in invoke("export", bundle_copy, "--out", tmp_path / "out").stderr


def test_a_config_that_does_not_fit_the_weights_gives_a_one_line_error(bundle_copy, tmp_path):
    config = bundle_copy / "config.json"
    config.write_text(config.read_text().replace('"filters": 16', '"filters": 17'))
    [line] = invoke("export", bundle_copy, "--out", tmp_path / "out").stderr.splitlines()
    assert "config.json is damaged" in line
