import logging
import pickle
import shutil
from types import SimpleNamespace

import msgspec
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT, TICKETS
from textcnn_model import Classifier
from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.bundle.files import TOKENIZER_FILE, Bundle
from textcnn_model.errors import DeviceError, InvalidInputError
from textcnn_model.options import Options
from textcnn_model.results import Results
from textcnn_model.runtime import session
from textcnn_model.runtime.tokenizer import TextTokenizer, compile_tokenizer
from textcnn_service.server.settings import DEMO

WORDS = TICKETS.read_text().split()
TEXTS = st.lists(st.sampled_from(WORDS), max_size=40).map(" ".join) | st.text()
HAS_CUDA = "CUDAExecutionProvider" in onnxruntime.get_available_providers()


@pytest.fixture(scope="module", params=["tickets", "demo"])
def each_classifier(request, classifier):
    return classifier if request.param == "tickets" else Classifier.load(DEMO)


@given(texts=st.lists(TEXTS, min_size=2, max_size=30))
def test_probabilities_do_not_depend_on_the_rest_of_the_batch(each_classifier, texts):
    alone = np.concatenate([each_classifier.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(each_classifier.predict_proba(texts), alone, atol=1e-6, rtol=0)


def test_a_large_input_keeps_its_order_across_threads(bundle):
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(WORDS, random.integers(30))) for _ in range(3000)]
    classifier = Classifier.load(bundle, threads=3)
    alone = np.concatenate([classifier.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(classifier.predict_proba(iter(texts)), alone, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("text", "abstained"),
    [
        *((text, True) for text in ("", " \t\n", "\0\u200b", "ᚠᚢᚦ ᚨᚱᚲ", "🎉🎉", "Привет, вы выиграли 500!")),
        *((text, False) for text in ("refund", "🎉 refund", "404?")),
    ],
)
def test_every_text_gets_a_prediction(classifier, text, abstained):
    [prediction] = classifier.predict([text])
    assert prediction.abstained is abstained
    assert list(prediction.probabilities) == classifier.labels
    assert sum(prediction.probabilities.values()) == pytest.approx(1, abs=1e-6)
    assert prediction.score == prediction.probabilities[prediction.label] == max(prediction.probabilities.values())


def test_no_texts_give_no_predictions(classifier):
    assert classifier.predict([]) == []
    assert classifier.predict_proba([]).shape == (0, 4)


def test_a_long_text_is_read_to_the_limit_and_no_further(classifier):
    filler = "the " * 16_383
    refund, parcel, past_it = classifier.predict([filler + "refund", filler + "parcel", filler + "refund parcel"])
    assert refund.probabilities["billing"] > parcel.probabilities["billing"] + 0.1
    assert (refund.truncated, past_it.truncated) == (False, True)
    assert past_it.probabilities == pytest.approx(refund.probabilities, abs=1e-6)


def test_a_typed_pad_token_is_just_text(bundle, classifier):
    encoder = TextTokenizer(compile_tokenizer((bundle / TOKENIZER_FILE).read_text()), classifier.config.text_rules)
    [typed, spaced], _ = encoder.encode(["[PAD]", "[ pad ]"])
    assert typed.tolist() == spaced.tolist()
    assert classifier.config.text_rules.padding.pad_id not in typed
    assert not classifier.predict(["[PAD]"])[0].abstained


def test_top_k_keeps_the_likeliest_in_order(classifier):
    [everything], [top] = classifier.predict(["late parcel"]), classifier.predict(["late parcel"], top_k=2)
    assert list(top.probabilities.items()) == sorted(everything.probabilities.items(), key=lambda item: -item[1])[:2]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [("one text", "put it in a list"), (["a", None], r"texts\[1\]"), ([("a", "b")], "tuple"), (["\ud800"], "Unicode")],
)
def test_bad_input_names_its_cause(classifier, texts, cause):
    with pytest.raises(InvalidInputError, match=cause):
        classifier.predict(texts)


@pytest.mark.skipif(HAS_CUDA, reason="onnxruntime-gpu is installed")
@pytest.mark.parametrize("has_gpu", [False, True])
def test_without_cuda_asking_for_it_fails_and_auto_says_why_if_there_is_a_gpu(bundle, caplog, monkeypatch, has_gpu):
    monkeypatch.setattr(session, "_NVIDIA_DEVICE", bundle if has_gpu else bundle / "absent")
    with pytest.raises(DeviceError, match="onnxruntime-gpu"):
        Classifier.load(bundle, "cuda")
    with caplog.at_level(logging.INFO, "textcnn_model"):
        assert Classifier.load(bundle, "auto").provider == "CPUExecutionProvider"
    assert ("chose the CPU" in caplog.text) == has_gpu


def test_a_text_is_read_only_so_far_however_few_tokens_that_gives(classifier):
    near, far = classifier.predict([" " * 2**17 + "refund", " " * 2**18 + "refund"])
    assert [(each.abstained, each.truncated) for each in (near, far)] == [(False, False), (True, True)]


def test_a_gpu_that_fails_its_first_call_has_not_started(bundle, classifier, monkeypatch):
    def run_out_of_memory(*_):
        raise RuntimeError("out of memory")

    full_card, create = SimpleNamespace(get_providers=lambda: [session.CUDA], run=run_out_of_memory), session._create
    monkeypatch.setattr(session.onnxruntime, "get_available_providers", lambda: [session.CUDA, session.CPU])
    monkeypatch.setattr(session, "_create", lambda graph, on: create(graph, on) if on == session.CPU else full_card)
    with pytest.raises(DeviceError, match="out of memory"):
        Classifier.load(bundle, "cuda")
    assert Classifier.load(bundle, "auto").predict(["refund"]) == classifier.predict(["refund"])


def test_a_data_frame_is_not_read_as_its_column_names(classifier):
    frame = pd.read_csv(TICKETS)
    with pytest.raises(InvalidInputError, match=r'frame\["text"\]'):
        classifier.predict(frame)
    assert len(classifier.predict(frame["text"])) == len(frame)


@pytest.mark.parametrize(
    "change",
    [shutil.rmtree, lambda folder: shutil.copytree(ROOT / "tests/bundles/format-2", folder, dirs_exist_ok=True)],
)
def test_a_loaded_classifier_no_longer_needs_its_folder(bundle_copy, classifier, change):
    loaded = Classifier.load(bundle_copy)
    change(bundle_copy)
    for each in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert each.predict(["refund"], explain=True) == classifier.predict(["refund"], explain=True)


def test_an_open_bundle_explains_after_its_folder_is_gone(bundle_copy):
    classifier = BatchClassifier(Bundle.open(bundle_copy))
    shutil.rmtree(bundle_copy)
    assert Results(classifier.run(["refund"]), Options(explain=True)).predictions()[0].explanation.phrases


def test_without_its_weights_a_model_says_that_it_cannot_explain(bundle_copy):
    (bundle_copy / "weights.safetensors").unlink()
    classifier = Classifier.load(bundle_copy)
    with pytest.raises(InvalidInputError, match=r"cannot explain.*weights.safetensors is missing"):
        classifier.predict(["refund"], explain=True)


def test_one_thread_is_one_for_the_tokenizer_too(bundle):
    tokenizers.set_max_threads(2)
    Classifier.load(bundle, threads=1)
    assert tokenizers.get_max_threads() == 1


def test_callers_with_different_options_can_share_one_run(classifier, batch_classifier):
    texts, asked = ["refund", "", "late parcel", "my password"], [(2, False, 0.9), (None, True, None)]
    output = batch_classifier.run(texts)
    for rows, options in zip((slice(0, 1), slice(1, 4)), asked, strict=True):
        shared, alone = Results(output, Options(*options), rows).predictions(), classifier.predict(texts, *options)
        assert shared == alone[rows]


@pytest.mark.parametrize("label", ["billing", "счёт 😀", 'a "bill"\\\n'])
@pytest.mark.parametrize("options", [Options(), Options(2, True, 0.9)])
def test_json_is_that_of_the_predictions_for_each_caller_and_any_label(batch_classifier, label, options):
    output = batch_classifier.run(["refund", "", "late parcel", "my password"])
    output.config = msgspec.structs.replace(output.config, labels=(label, "b", *output.config.labels[2:]))
    whole = Results(output, options, slice(1, 4))
    for results, count in zip([*whole.split([2, 0, 1]), whole], [2, 0, 1, 3], strict=True):
        assert results.json() == msgspec.json.encode(results.predictions())
        assert len(results.predictions()) == count


def test_memory_is_released_once_even_where_every_call_is_large(bundle, monkeypatch):
    monkeypatch.setattr(session, "MAX_TOKENS_IN_A_SMALL_CALL", 0)
    monkeypatch.setattr(session, "_SECONDS_TO_KEEP_MORE", 0)
    classifier = BatchClassifier(Bundle.open(bundle))
    assert classifier._session.has_spare_memory()
    classifier.release_spare_memory()
    assert not classifier._session.has_spare_memory()
