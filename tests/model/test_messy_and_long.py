import random
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import TICKETS, invoke
from textcnn_model import Classifier
from textcnn_model.architecture.tables import plan_tables, table_bytes
from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.bundle.files import Bundle
from textcnn_model.data.example import Example
from textcnn_model.training.noise import Noise
from textcnn_model.training.recipe import Recipe

TRAIN = ["--embeddings=random", "--embedding-dim=16", "--filters=8", "--epochs=10"]
WORDS = sorted({word for word in TICKETS.read_text().lower().split() if word.isalpha()})


def trained(folder, rows, *options):
    (folder / "data.tsv").write_text("text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in rows))
    assert invoke("train", folder / "data.tsv", "--out", folder / "model", *TRAIN, *options).exit_code == 0
    return Classifier.load(folder / "model")


@pytest.mark.parametrize(
    "messy",
    [
        "my parcel is late https://example.com/track?id=7&x=%20",
        "my parcel WWW.example.org/a is late",
        '<div class="note"><p>my parcel&nbsp;is <b>late</b></p><br/></div>',
    ],
)
def test_markup_that_training_never_met_changes_nothing(classifier, messy):
    clean, other = classifier.predict(["my parcel is late", messy], explain=True)
    assert other.probabilities == clean.probabilities
    assert other.explanation.logit == pytest.approx(clean.explanation.logit)
    assert "parcel" in [phrase.text for phrase in other.explanation.phrases]


@given(st.lists(st.text("ab<> =/\0\u0301Σ退😀") | st.sampled_from(["<a b=", "c>", "www.", "<!D", "e"]), min_size=1))
def test_a_text_has_the_same_tokens_whatever_its_neighbours(classifier, batch_classifier, texts):
    assert classifier.config.text_rules.joinable
    alone = [batch_classifier.run([text.replace("\0", "")]).token_ids[0].tolist() for text in texts]
    assert [ids.tolist() for ids in batch_classifier.run(texts).token_ids] == alone


def test_angle_brackets_in_prose_are_not_markup(classifier):
    kept, dropped = classifier.predict_proba(["a <late parcel delivery> b", "a b"])
    assert not np.allclose(kept, dropped, atol=0.01)


def test_a_link_counts_where_it_is_a_clue(tmp_path):
    draw = random.Random(0)
    rows = [(" ".join(draw.sample(WORDS, 4)), "spam" if number % 4 == 0 else "ham") for number in range(400)]
    rows = [(text + f" http://{draw.choice(WORDS)}.com" * (label == "spam"), label) for text, label in rows]
    predictions = trained(tmp_path, rows, "--epochs=40").predict(["see you soon", "see you soon http://prize.com"])
    assert [each.label for each in predictions] == ["ham", "spam"]


def test_noise_never_adds_a_word_that_marks_a_label():
    examples = [Example(f"{word} {n}", (word,), n) for word in ("thanks", "refund") for n in range(20)]
    noise = partial(Noise(examples, ["thanks", "regards"]), draw=random.Random(0))
    noisy = [noise("a refund") for _ in range(2000)]
    assert ("regards" in " ".join(noisy), "thanks" in " ".join(noisy)) == (True, False)
    assert 0.1 < np.mean(["refund" not in text for text in noisy]) < 0.5


def test_long_texts_add_up_weak_clues_and_stay_exact(tmp_path):
    draw = random.Random(0)

    def text(label):  # Every word is in both labels' texts. Only the rates differ.
        return " ".join(draw.choices(WORDS[:20], [3] * 10 + [2] * 10 if label == "a" else [2] * 10 + [3] * 10, k=200))

    classifier = trained(tmp_path, [(text(label), label) for label in "ab" * 100], "--epochs=1")
    texts = [text(label) for label in "ab" * 50]
    assert (
        np.mean([each.label == label for each, label in zip(classifier.predict(texts), "ab" * 50, strict=True)]) > 0.9
    )
    texts = [texts[0], "", WORDS[0], texts[1] * 3]
    together = classifier.predict_proba(texts)
    np.testing.assert_allclose(together, [classifier.predict_proba([each])[0] for each in texts], atol=1e-6)
    assert invoke("export", tmp_path / "model", "--out", tmp_path / "conv", "--graph=conv").exit_code == 0
    np.testing.assert_allclose(together, Classifier.load(tmp_path / "conv").predict_proba(texts), atol=0.01)
    output = BatchClassifier(Bundle.open(tmp_path / "model")).run(texts[:1] * 2)
    first, second = output.explain(output.texts, output.token_ids, [0, 1])
    assert first.logit - second.logit == pytest.approx(np.log(together[0, 0] / together[0, 1]), abs=1e-3)


@pytest.mark.parametrize(("classes", "tokens"), [(2, 10), (77, 10), (48, 500), (77, 500)])
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_the_default_network_looks_up_768_values_a_token_at_most(classes, tokens, precision):
    architecture = Recipe().architecture(256, False, classes, tokens)
    tables = plan_tables(architecture, precision)
    assert all(len(table.convs) == 1 for table in tables)
    assert table_bytes(tables, 1, "int8") + classes * architecture.bag_of_tokens <= 768
