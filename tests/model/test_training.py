import random
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import torch

from tests.support import TICKETS
from textcnn_model.architecture.layers import Architecture, Conv, MaxOverTime, MeanOverTime, Parallel, Tanh
from textcnn_model.architecture.network_file import NetworkFile
from textcnn_model.architecture.padding import padding_for_training
from textcnn_model.data.example import Example
from textcnn_model.data.labelled import Labelled, read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.errors import DataError, DeviceError, EmbeddingError, NetworkError
from textcnn_model.network.module import TextCNN
from textcnn_model.runtime.buckets import LengthBucketer
from textcnn_model.runtime.token_batch import TokenBatch
from textcnn_model.runtime.tokenizer import TextTokenizer, compile_tokenizer
from textcnn_model.training.calibration import calibrate
from textcnn_model.training.device import torch_device
from textcnn_model.training.folds import NEVER_HELD_OUT, assign_folds, without_copies
from textcnn_model.training.passes import pass_for
from textcnn_model.training.pipeline import train_model
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.record import fingerprint
from textcnn_model.training.schedule import plan_schedule


def examples_of(rows):
    return [
        Example(text, (label,) if isinstance(label, str) else label, line)
        for line, (text, label) in enumerate(rows, start=1)
    ]


def train(examples, **choices):
    return train_model(
        Labelled(examples), Recipe(**{"embeddings": "random", "embedding_dim": 8, "filters": 4, "epochs": 2} | choices)
    )


@pytest.mark.parametrize("kernels", [(3, 4, 5), (1,), (4, 1, 2)])
@pytest.mark.parametrize(
    "branch",
    [
        lambda kernel: (Conv(5, kernel, padding=kernel), MaxOverTime()),
        lambda kernel: (Conv(5, kernel), Tanh(), MaxOverTime()),
        lambda kernel: (Conv(5, kernel, padding=1), MaxOverTime()),
        lambda kernel: (Conv(5, kernel, padding=1, padding_mode="circular"), MeanOverTime()),
    ],
    ids=["default", "unpadded", "padded by one", "mean"],
)
def test_a_training_batch_has_the_values_and_gradients_of_its_texts_alone(kernels, branch):
    torch.manual_seed(0)
    architecture = Architecture(6, (Parallel(tuple(map(branch, kernels))),))
    network, padding = TextCNN(50, architecture, classes=3), padding_for_training(architecture)
    network.embedding.weight.detach()[0] = 0
    bucketer = LengthBucketer(padding)
    texts = [torch.randint(1, 50, (length,)).numpy() for length in (0, 1, 7, 7, 12)]
    expected = torch.cat([network(torch.from_numpy(bucketer.pad(TokenBatch.of([text])))) for text in texts])
    inverse = torch.from_numpy(bucketer.pad(TokenBatch.of(texts)))
    actual = pass_for(network, padding)(
        network.embedding.weight, inverse, bucketer.lengths(np.array([*map(len, texts)]))
    )
    torch.testing.assert_close(actual, expected)
    upstream = torch.randn_like(expected)
    ours, theirs = (torch.autograd.grad(each, list(network.parameters()), upstream) for each in (actual, expected))
    torch.testing.assert_close([ours[0][1:], *ours[1:]], [theirs[0][1:], *theirs[1:]])


def test_a_seed_repeats_a_run():
    examples = read_labelled(TICKETS, ReadOptions()).examples
    first, again, other = (train(examples, seed=seed).network.state_dict() for seed in (1, 1, 2))
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not torch.equal(first["output.weight"], other["output.weight"])


@pytest.mark.parametrize(("texts", "folds", "share"), [(100, 5, 1), (2000, 2, 0.4), (5000, 1, 0.1)])
def test_few_rows_are_cross_validated_and_copies_share_a_fold(texts, folds, share):
    rows = [(form.format(number), "ab"[number % 2]) for number in range(texts) for form in ("no {}", " NO  {}")]
    assigned = assign_folds(examples_of(rows))
    assert assigned[::2] == assigned[1::2]
    assert set(assigned) - {NEVER_HELD_OUT} == set(range(folds))
    assert 1 - assigned.count(NEVER_HELD_OUT) / len(rows) == pytest.approx(share, abs=0.04)


def test_every_label_keeps_a_training_row():
    rows = [(f"text {number}", f"label {number}") for number in range(100)]
    assert set(assign_folds(examples_of(rows))) == {NEVER_HELD_OUT}


def test_every_row_is_learnt_from_and_none_flatters_the_scores():
    draw = random.Random(0)
    rows = [("".join(draw.choices("abcdefghijklmnopqrst", k=3)), draw.choice("ab")) for _ in range(60)]
    model = train(examples_of(rows), embedding_dim=32, filters=64, epochs=150, tokenizer="char")
    token_ids, _ = TextTokenizer(compile_tokenizer(model.tokenizer_json), model.config.text_rules).encode(
        [t for t, _ in rows]
    )
    logits = LengthBucketer(model.config.text_rules.padding).run(model.network.logits, token_ids)
    margins = logits[:, 1] - logits[:, 0]
    of_a, of_b = (margins[[label == each for _, label in rows]] for each in "ab")
    assert (of_a[:, None] < of_b).mean() > 0.99
    assert (model.config.training.validation.rows, model.config.training.validation.accuracy < 0.7) == (60, True)


def test_a_dev_file_loses_the_texts_that_were_trained_on(caplog):
    dev = examples_of([("new", "a"), ("Seen", "a")])
    assert without_copies(dev, examples_of([("seen", "a")])) == dev[:1]
    assert "line 2" in caplog.text


@pytest.mark.parametrize(
    "rows",
    [
        [(f"text {number}", "ab"[number >= 6]) for number in range(12)],
        [(f"text {number}", "ab"[number % 2]) for number in range(200)] + [("alone", "c")],
        [("good", "a"), ("", "b")],
    ],
    ids=["twelve sorted rows", "a class of one", "two rows"],
)
def test_awkward_files_train(rows):
    model = train(examples_of(rows))
    assert set(model.config.labels) == {label for _, label in rows}
    assert all(parameter.isfinite().all() for parameter in model.network.parameters())


def test_a_last_batch_of_one_row_trains():
    examples = examples_of((f"text {number}", "ab"[number % 2]) for number in range(67))
    model = train_model(
        Labelled(examples[:65]), Recipe(embeddings="random", embedding_dim=8, epochs=1), dev=examples[65:]
    )
    assert (model.config.training.rows, model.config.training.validation.rows) == (65, 2)


def test_a_single_class_is_refused_by_name_and_line():
    with pytest.raises(DataError, match=r"'spam' is the only one \(lines 1, 2\)"):
        train(examples_of([("a", "spam"), ("b", "spam")]))


@pytest.mark.parametrize(("labels", "cause"), [(("BUG",), "none of the labels 'BUG'"), (("bug", "billing"), "several")])
def test_a_dev_file_that_does_not_fit_is_refused_before_any_work(labels, cause):
    with pytest.raises(DataError, match=cause):
        train_model(
            read_labelled(TICKETS, ReadOptions()), Recipe(embeddings="missing.vec"), examples_of([("x", labels)])
        )


def test_a_column_of_ids_is_not_taken_for_labels():
    with pytest.raises(DataError, match="--label-column"):
        train(examples_of(("text", str(number)) for number in range(500)))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_cuda_without_it_names_the_cause():
    with pytest.raises(DeviceError, match="cannot train on CUDA"):
        train_model(read_labelled(TICKETS, ReadOptions()), Recipe(embeddings="random"), device="cuda")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_gpu_that_cannot_run_an_operation_is_not_used(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert torch_device("auto").type == "cpu"
    with pytest.raises(DeviceError, match="a first operation failed"):
        torch_device("cuda")


@pytest.mark.parametrize(
    "network",
    [
        NetworkFile((Conv(2**15, 1), MeanOverTime()), length=2**20),
        NetworkFile((Conv(8, 1, padding=2**40), MaxOverTime())),
    ],
)
def test_a_network_whose_activations_cannot_fit_is_refused(network):
    with pytest.raises(NetworkError, match="training needs about"):
        train(read_labelled(TICKETS, ReadOptions()).examples, network=network)


def test_the_commonest_and_rarest_labels_are_named_before_training(caplog):
    rows = [(f"text {label} {row}", f"label {label}") for label in range(30) for row in range(label + 2)]
    with caplog.at_level("INFO", "textcnn_model"), pytest.raises(EmbeddingError):
        train(examples_of(rows), embeddings="missing.vec")
    assert re.search(r"30 labels on 495 rows:\n +31  'label 29'\n.*10 more.*\n +2  'label 0'", caplog.text, re.DOTALL)


def test_a_rare_class_is_learned():
    common = [(f"order {number} arrived", "common") for number in range(600)]
    model = train(
        examples_of(common + [(f"order {number} exploded", "rare") for number in range(8)]),
        embedding_dim=32,
        filters=16,
        epochs=30,
    )
    token_ids, _ = TextTokenizer(compile_tokenizer(model.tokenizer_json), model.config.text_rules).encode(
        ["order 9 exploded"]
    )
    assert model.config.labels[model.network(torch.from_numpy(token_ids[0])[None]).argmax()] == "rare"


def test_balancing_raises_a_rare_class_by_its_rarity():
    examples = examples_of((f"text {number}", "ab"[number % 10 == 0]) for number in range(500))
    plain, balanced = (train(examples, balance_classes=each).network.output.bias for each in (False, True))
    common, rare = (balanced - plain).exp().tolist()
    assert rare / common == pytest.approx(9, rel=0.2)


def test_calibration_finds_the_true_temperature_and_folds_it_into_the_network():
    torch.manual_seed(0)
    network, ids = TextCNN(9, Architecture(4, (MaxOverTime(),), bag_of_tokens=True), 3), torch.randint(9, (5, 3))
    network.bag.weight.detach().normal_()
    logits = torch.randn(20_000, 3) * 5
    targets = torch.distributions.OneHotCategorical(logits=logits / 2.5).sample()
    calibration = calibrate(logits, targets, torch.tensor([0.2, 0.3, 0.5]), multi_label=False)
    assert calibration.scale == pytest.approx(1 / 2.5, rel=0.05)
    expected = calibration(network(ids))
    calibration.fold_into(network)
    torch.testing.assert_close(network(ids), expected)


def test_a_few_right_answers_do_not_make_a_model_certain():
    calibration = calibrate(torch.eye(2) * 4, torch.eye(2), torch.ones(2) / 2, multi_label=False)
    assert calibration(torch.eye(2) * 4).softmax(1).max() < 0.95


def test_the_record_describes_the_data_and_the_validation_rows():
    examples = read_labelled(TICKETS, ReadOptions()).examples
    record = train(examples, max_tokens=8).config.training
    traffic = record.validation_distribution
    totals = {sum(traffic.predicted_labels.values()), sum(traffic.confidence.counts), sum(traffic.tokens.counts)}
    assert totals == {record.validation.rows} == {record.rows} == {120}
    assert 0 < record.token_rates.truncated < 1
    assert abs(datetime.now(UTC) - record.date) < timedelta(hours=1)
    assert fingerprint(examples[1:]) != record.data_fingerprint == fingerprint(examples[::-1])


def test_work_grows_no_faster_than_the_data():
    rows = [10**3, 10**4, 10**5, 10**6]
    epochs = [plan_schedule([20] * count, None).epochs for count in rows]
    assert epochs == sorted(epochs, reverse=True)
