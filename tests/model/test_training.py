import pytest
import torch

from tests.support import TICKETS
from textcnn_model.config import Architecture
from textcnn_model.data.examples import Example, read_examples
from textcnn_model.data.layout import Layout
from textcnn_model.training.maxima import window_maxima
from textcnn_model.training.network import Convolutions
from textcnn_model.training.pipeline import train_model
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.split import split, without_copies


def examples_of(rows):
    return [Example(text, label, line) for line, (text, label) in enumerate(rows, start=1)]


def train(examples, **choices):
    return train_model(examples, Recipe(**{"embedding_dim": 8, "filters": 4, "epochs": 2} | choices))


@pytest.mark.parametrize("kernels", [(3, 4, 5), (1,), (4, 1, 2)])
@pytest.mark.parametrize("length", [0, 1, 12])
def test_the_training_shortcut_has_the_values_and_gradients_of_conv1d(kernels, length):
    torch.manual_seed(0)
    convolutions = Convolutions(50, Architecture(6, kernels, 5))
    table, weights = convolutions.embedding.weight, convolutions.weights
    token_ids = torch.randint(50, (7, length))
    expected = torch.cat([scores.amax(dim=2) for scores in convolutions(token_ids)], dim=1)
    actual = window_maxima(table, token_ids, weights)
    torch.testing.assert_close(actual, expected)
    upstream = torch.randn_like(expected).relu()
    ours, theirs = (torch.autograd.grad(each, [table, *weights], upstream) for each in (actual, expected))
    torch.testing.assert_close([ours[0][1:], *ours[1:]], [theirs[0][1:], *theirs[1:]])


def test_a_seed_repeats_a_run():
    examples = read_examples(TICKETS, Layout())
    first, again, other = (train(examples, seed=seed).network.state_dict() for seed in (1, 1, 2))
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not torch.equal(first["head.linear.weight"], other["head.linear.weight"])


def test_copies_of_a_text_stay_on_one_side_of_the_split():
    rows = [(form.format(number), "ab"[number % 2]) for number in range(500) for form in ("no {}", " NO  {}")]
    training, validation = split(examples_of(rows))
    assert 60 <= len(validation) <= 140
    assert not {each.text.split()[1] for each in training} & {each.text.split()[1] for each in validation}


def test_every_label_keeps_a_training_row():
    training, validation = split(examples_of((f"text {number}", f"label {number}") for number in range(100)))
    assert (len(training), validation) == (100, [])


def test_a_dev_file_loses_the_texts_that_were_trained_on(caplog):
    dev = examples_of([("new", "a"), ("Seen", "a")])
    assert without_copies(dev, examples_of([("seen", "a")])) == dev[:1]
    assert "line 2" in caplog.text
