import numpy as np
import pytest
import torch

from tests.support import ROOT, TICKETS, invoke
from textcnn_model import Classifier
from textcnn_model.architecture import layers as spec
from textcnn_model.architecture.network_file import read_network_file
from textcnn_model.architecture.shapes import shortest_input, trace
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.network.module import Conv, TextCNN

NETWORKS = ROOT / "examples" / "networks"
CONV, MAX = '{type = "conv", filters = 4, kernel_size = 3', '{type = "max_over_time"}'


@pytest.mark.parametrize(
    ("name", "shapes", "features"),
    [
        ("three-kernels", [(2, 6), (2, 5), (2, 4)], 6),
        ("two-kernels", [(2, 3), (2, 4)], 4),
        ("flatten", [(100, 33), (100, 16)], 1600),
        ("sequences", [(256, 100), (256, 50), (512, 49), (512, 24)], 50),
    ],
)
def test_an_example_has_its_shapes(name, shapes, features):
    architecture = read_network_file(NETWORKS / f"{name}.toml").architecture()
    steps = trace(architecture, architecture.length)
    assert [step.output for step in steps if isinstance(step.layer, spec.Conv | spec.MaxPool)] == shapes
    network = TextCNN(22, architecture, classes=2)
    assert network.output.in_features == features
    assert network(torch.zeros(5, architecture.length, dtype=torch.int64)).shape == (5, 2)

    shown = invoke("inspect", NETWORKS / f"{name}.toml", "--vocabulary-size", 22).stdout
    assert all(f" {channels} x {length}" in shown for channels, length in shapes)
    learned = [each for key, each in network.named_parameters() if not (architecture.one_hot and "embedding" in key)]
    assert f"Parameters      {sum(each.numel() for each in learned):,}\n" in shown


@pytest.mark.parametrize(
    ("settings", "length"),
    [
        ({}, 7),
        ({"stride": 2}, 4),
        ({"padding": 1}, 9),
        ({"stride": 2, "padding": 1}, 5),
        ({"stride": 2, "dilation": 2}, 2),
    ],
)
def test_the_output_length_for_ten_tokens_and_a_kernel_of_four(settings, length):
    layer = spec.Conv(1, 4, **settings)
    assert trace(spec.Architecture(1, (layer, spec.MaxOverTime())), 10)[0].output.length == length
    assert Conv(1, layer)(torch.zeros(1, 1, 10)).shape[2] == length


def test_a_kernel_slides_without_being_flipped():
    conv = Conv(1, spec.Conv(1, 5, bias=False))
    conv.weight.detach().copy_(torch.tensor([2, 4, 6, 1, 3]))
    assert conv(torch.tensor([[[1.0, 5, 7, 3, 2, 1, 6, 9]]])).flatten().tolist() == [73, 61, 57, 53]


def test_a_deep_stack_knows_its_shortest_input():
    conv, pool = spec.Conv(8, 5), spec.MaxPool(5)
    assert shortest_input(spec.Architecture(8, (conv, pool, conv, pool, conv, spec.MaxOverTime()))) == 149


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            f"length = 4\nlayers = [{CONV}}}, {CONV}}}, {MAX}]",
            "layer 2 (conv filters=4 kernel_size=3) needs a length of 3",
        ),
        (f"layers = [{CONV}, groups = 3}}, {MAX}]", "layer 1 (conv filters=4 kernel_size=3 groups=3) needs groups"),
        (f'layers = [{CONV}, padding = "same", stride = 2}}, {MAX}]', "cannot keep the same length"),
        (f'layers = [{CONV}}}, {{type = "flatten"}}]', "layer 2 (flatten) needs every text to be as long"),
        (f'layers = [{CONV}}}, {{type = "dense", units = 3}}]', "layer 2 (dense units=3) gets 4 x 1, not features"),
        (f"layers = [{MAX}, {CONV}}}]", "layer 2 (conv filters=4 kernel_size=3) works along a text"),
        (f"layers = [{CONV}}}]", "add max_over_time"),
        (f'layers = [{{type = "parallel", branches = [[], [{CONV}}}]]}}, {MAX}]', "layer 1 (parallel) cannot join"),
        (
            f'layers = [{{type = "parallel", branches = [[], [{CONV}, padding = 1, stride = 2}}]]}}, {MAX}]',
            "cannot join",
        ),
        (f'layers = [{{type = "parallel", branches = [[{MAX}], [{CONV}, stride = 0}}]]}}]', "layer 1.2.1, `stride`"),
        (f"layers = [{MAX}, {CONV}, kernel = 3}}]", "layer 2: Object contains unknown field `kernel`"),
        ('layers = [{type = "lstm"}]', "layer 1, `type`: Invalid value 'lstm'"),
        (f'layers = [{MAX}, {{type = "dense", units = 9999999}}]', "layer 2 (dense units=9999999) has"),
        ("layers = [", "is not UTF-8 TOML"),
    ],
)
def test_an_impossible_network_is_refused_before_the_data_is_read(content, cause, tmp_path):
    (tmp_path / "net.toml").write_text(f"embedding_dim = 32\n{content}")
    result = invoke("train", "no-such-file.csv", "--out", tmp_path / "out", "--config", tmp_path / "net.toml")
    [line] = result.stderr.splitlines()
    assert cause in line
    assert invoke("inspect", tmp_path / "net.toml").stderr == result.stderr


def test_an_option_that_the_file_overrules_is_refused(tmp_path):
    result = invoke("train", TICKETS, "--out", tmp_path / "out", "--config", NETWORKS / "flatten.toml", "--filters", 9)
    assert "--filters does not apply" in result.stderr


STACK = f"""
embedding_dim = 32
layers = [
  {{type = "conv", filters = 32, kernel_size = 2, padding = "same", padding_mode = "reflect"}}, {{type = "relu"}},
  {{type = "max_pool", kernel_size = 2}}, {{type = "conv", filters = 32, kernel_size = 2}}, {MAX},
]
"""
ONE_HOT = f'embedding = "one-hot"\ntokenizer = "char"\nlength = 60\nlayers = [{CONV.replace("4", "64")}}}, {MAX}]'


@pytest.mark.parametrize(("content", "options"), [(STACK, ["--embeddings", "random"]), (ONE_HOT, [])])
@pytest.mark.slow
def test_a_described_network_learns_and_serves_texts_of_any_length(content, options, tmp_path):
    (tmp_path / "net.toml").write_text(content, "utf-8-sig")
    result = invoke("train", TICKETS, "--out", tmp_path / "out", "--config", tmp_path / "net.toml", *options)
    assert "int8 tables" in result.stdout or "lookup graph" in result.stdout, result.output
    classifier, examples = Classifier.load(tmp_path / "out"), read_labelled(TICKETS, ReadOptions()).examples
    texts = [*(example.text for example in examples), "", "a", "late " * 500]
    predictions = classifier.predict(texts)
    assert np.mean([each.label in example.labels for each, example in zip(predictions, examples, strict=False)]) > 0.8
    alone = np.concatenate([classifier.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(classifier.predict_proba(texts), alone, atol=1e-6, rtol=0)
    assert "Shortest input" in invoke("inspect", tmp_path / "out").stdout
