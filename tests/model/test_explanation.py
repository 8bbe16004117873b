import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.export import families
from tests.support import ROOT, TICKETS, invoke
from textcnn_export.bundling import read_model, write_bundle
from textcnn_model import Classifier
from textcnn_model.architecture import layers as spec
from textcnn_model.architecture.network_file import NetworkFile
from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.bundle.config import TextRules
from textcnn_model.bundle.files import Bundle, Destination
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.errors import InvalidInputError
from textcnn_model.explanation.spans import token_spans
from textcnn_model.network.lookup import with_byte_lookups
from textcnn_model.runtime.buckets import LengthBucketer
from textcnn_model.runtime.token_batch import TokenBatch
from textcnn_model.runtime.tokenizer import TextTokenizer
from textcnn_model.training.pipeline import train_model
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.vocabulary.tokenizer import Scheme

TEXTS = ["", "a", "I was charged twice", " Cafe\u0301 😀 退款 qzxv,  REFUND ", "my parcel is late. " * 40]


def trained(folder, *layers):
    recipe = Recipe(embeddings="random", embedding_dim=16, epochs=2, network=NetworkFile(layers))
    write_bundle(train_model(read_labelled(TICKETS, ReadOptions()), recipe), Destination(folder))
    return folder


def assert_terms_add_up(folder):
    classifier, network = Classifier.load(folder), read_model(Bundle.open(folder)).network.eval()
    if rounded := classifier.config.quantization:
        network = with_byte_lookups(network, rounded.sums)
    as_trained = LengthBucketer(classifier.config.text_rules.padding.in_full())
    predictions = classifier.predict(TEXTS, explain=True)
    for text, ids, prediction in zip(
        TEXTS, BatchClassifier(Bundle.open(folder)).run(TEXTS).token_ids, predictions, strict=True
    ):
        why = prediction.explanation
        with torch.inference_mode():
            logit = as_trained.run(network.logits, TokenBatch.of([ids]))[0, classifier.labels.index(prediction.label)]
        assert why.label == prediction.label
        assert why.bias + why.padding + sum(each.weight for each in why.phrases) == pytest.approx(logit, abs=1e-4)
        assert why.logit == pytest.approx(logit, abs=1e-4)
        assert all(each.text == text[each.start : each.end] != "" for each in why.phrases)
    return predictions


def test_terms_add_up_to_the_logit(bundle, float_bundle):
    for empty, *_ in map(assert_terms_add_up, (bundle, float_bundle)):
        assert empty.explanation.phrases == []


def test_a_text_is_explained_alike_alone_and_among_others(classifier):
    together = [each.explanation for each in classifier.predict(TEXTS, explain=True)]
    for text, among in zip(TEXTS, together, strict=True):
        alone = classifier.predict([text], explain=True)[0].explanation
        assert (alone.phrases, alone.logit) == (among.phrases, pytest.approx(among.logit, abs=1e-5))


def test_terms_add_up_in_a_format_1_bundle():
    assert_terms_add_up(ROOT / "tests" / "bundles" / "format-1")


def test_terms_add_up_whatever_the_convolutions_settings(tmp_path):
    branches = (
        (spec.Conv(4, 3, stride=2, padding=2, padding_mode="circular", groups=2), spec.Tanh(), spec.MaxOverTime()),
        (spec.Conv(6, 2, padding="same", padding_mode="reflect", dilation=3, bias=False), spec.MaxOverTime()),
        (spec.Conv(2, 4, padding=1, padding_mode="replicate"), spec.Dropout(), spec.MaxOverTime(), spec.Relu()),
    )
    assert_terms_add_up(trained(tmp_path / "model", spec.Parallel(branches), spec.Tanh()))


def test_an_import_that_keeps_the_end_of_a_text_is_explained_by_its_end(tmp_path):
    options = "--tokenizer char --unk-token none --length 60 --padding-side left --truncation-side left"
    invoke("import", tmp_path / "model.pt", *families.gaussic().save(tmp_path), *options.split())
    *_, short, _, long = assert_terms_add_up(tmp_path / "out")
    assert min(each.start for each in long.explanation.phrases) >= len(TEXTS[-1]) - 70
    assert max(len(each.text) for each in short.explanation.phrases) == 5


def test_the_deciding_phrase_is_the_one_a_reader_would_pick(bundle):
    text = "ᚠᚢᚦ 😀 I want a REFUND"
    printed = invoke("predict", bundle, "--explain", text).stdout.splitlines()
    assert printed[0].startswith("billing")
    assert "REFUND" in printed[1]
    why = json.loads(invoke("predict", bundle, "--explain", "--json", text).stdout)["explanation"]
    assert why["phrases"][0]["weight"] > 0


def spans_of(scheme, tokens, text):
    tokenizer = TextTokenizer(scheme.tokenizer(tokens).compile(), TextRules(1000))
    return [text[start:end] for start, end in token_spans(text, tokenizer.bare_ids([text])[0], tokenizer)]


LETTERS = Scheme().letters("abcdefghijklmnopqrstuvwxyzé12")


@pytest.mark.parametrize(
    ("scheme", "tokens", "pieces", "gap"),
    [
        (Scheme(), [*LETTERS, "café", "play", "##ing"], ["CAFE\u0301", "Café", "ｃａｆé"], "  "),
        (Scheme(), [*LETTERS, "play", "##ing", "’"], ["Play", "ING", "ᚠ", "ᚢ", "😀", "play", "’", "s"], ""),
        (Scheme(unspaced=True), [*"退款没有到账", "退款", "没有"], ["退款", "没有", "鑫", "到", "账"] * 30, ""),
        (Scheme("word"), ["late", "a"], ["latest", "a", "qzxv", "ᚠᚢᚦ", "late"], " \n"),
        (Scheme("char"), [*"ab "], [*"a b a ᚠab"], ""),
    ],
    ids=["accents", "pieces and unknown letters", "Chinese", "unknown words", "characters"],
)
def test_each_token_has_its_own_characters(scheme, tokens, pieces, gap):
    assert spans_of(scheme, tokens, f" {gap.join(pieces)} ") == pieces


def test_a_very_long_word_does_not_blur_its_neighbours():
    assert spans_of(Scheme(), LETTERS, f"a b {'c' * 600} d")[:2] == ["a", "b"]


def test_a_character_that_gives_several_tokens_is_the_span_of_each():
    assert spans_of(Scheme(), LETTERS, "ﬁx ½") == ["ﬁ", "ﬁ", "x", "½", "½", "½"]


@given(text=st.text())
def test_spans_are_in_order_and_inside_any_text(text):
    tokenizer = TextTokenizer(Scheme().tokenizer(LETTERS).compile(), TextRules(1000))
    [token_ids] = tokenizer.bare_ids([text])
    spans = token_spans(text, token_ids, tokenizer)
    assert len(spans) == len(token_ids)
    assert np.all(np.diff(np.array([(0, 0), *spans]), axis=0) >= 0)
    assert all(start < end <= len(text) for start, end in spans)


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ((spec.Conv(4, 2), spec.MeanOverTime()), "not one convolution and a maximum"),
        ((spec.Conv(4, 2), spec.MaxOverTime(), spec.Dense(3)), "hidden dense layers"),
    ],
)
def test_another_network_is_refused(layers, cause, tmp_path):
    with pytest.raises(InvalidInputError, match=cause):
        Classifier.load(trained(tmp_path / "model", *layers)).predict(["late"], explain=True)


def test_over_http_only_those_who_ask_get_one(server, classifier):
    [expected] = classifier.predict(["refund me"], explain=True)
    one = server.post("/predict", json={"text": "refund me", "explain": True}).json()
    many = server.post("/predict", json={"texts": ["refund me"] * 300, "explain": True}).json()["predictions"]
    assert [each["explanation"]["logit"] for each in (one, *many)] == [expected.explanation.logit] * 301
    assert "explanation" not in server.post("/predict", json={"text": "refund me"}).json()
    refused = server.post("/predict", json={"text": "a" * 100_001, "explain": True})
    assert (refused.status_code, "100,000" in refused.text) == (422, True)
