import json
import re

import numpy as np
import pytest
import torch

from tests.support import ROOT, SMALL, TICKETS, invoke, run
from tests.topics import TOPICS, TRAIN, WORDS, accuracy_on_other_words, labelled_rows, texts_on, write_csv
from textcnn_model import Classifier
from textcnn_model.data.example import Example
from textcnn_model.data.labelled import Labelled
from textcnn_model.training.dataset import make_dataset
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.teacher.encoder import SentenceEncoder
from textcnn_model.training.teacher.teacher import Teacher
from textcnn_model.training.vocabulary.build import build_vocabulary
from textcnn_model.training.vocabulary.sources import ENGLISH, MULTILINGUAL

CPU = torch.device("cpu")


def test_unlabelled_texts_teach_words_that_no_label_did(encoder, tmp_path):
    data = write_csv(tmp_path / "data.csv", labelled_rows() + [(text, "") for text in texts_on(TOPICS["fruit"], 150)])
    (tmp_path / "more.txt").write_text("\n".join(texts_on(TOPICS["tools"], 150)))
    train = ["train", data, "--unlabelled", tmp_path / "more.txt", *TRAIN]
    taught = invoke(*train, "--out", tmp_path / "taught", "--teacher", encoder)
    assert re.search(r"A teacher \(tiny-bert\) labelled \d+ unlabelled.*\nIt took held-out accuracy", taught.stdout)
    assert "one of 5 separate runs" in taught.stdout
    assert Classifier.load(tmp_path / "taught").config.training.teacher.encoders == ("tiny-bert",)
    assert "No teacher was used" in invoke(*train, "--out", tmp_path / "plain").stdout
    assert accuracy_on_other_words(tmp_path / "plain") < 0.8 < 0.95 < accuracy_on_other_words(tmp_path / "taught")


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_lesson_owes_nothing_to_the_rows_that_it_holds_out(encoder, multi_label):
    examples = [Example(text, (topic,), line) for line, (text, topic) in enumerate(labelled_rows())]
    examples += [Example("", tuple(TOPICS), 99)] * multi_label
    recipe = Recipe(embeddings="random", teacher=str(encoder))
    unlabelled = [*texts_on(WORDS, 300), examples[0].text.upper()]
    dataset = make_dataset(Labelled(examples, unlabelled=unlabelled), None, recipe)
    fold, lessons = dataset.folds[0], []
    held_out = dataset.held_out[fold]
    flipped = [each._replace(labels=("tools",)) if each in held_out else each for each in examples]
    for rows in (examples, flipped):
        torch.manual_seed(0)
        teacher = Teacher(
            [SentenceEncoder(str(encoder), CPU)],
            dataset._replace(examples=rows),
            build_vocabulary(unlabelled, recipe),
            0,
        )
        lessons.append(teacher.lesson(fold, torch.zeros(len(teacher.texts), 2)))
    everything = list(range(len(lessons[0].texts)))
    assert teacher.made_up > 0
    assert np.array_equal(lessons[0].targets(everything), lessons[1].targets(everything))
    assert {each.text for each in held_out}.isdisjoint(map(str.lower, lessons[0].texts))


def test_many_unlabelled_texts_are_sampled_from_the_whole_file(caplog):
    examples = [Example(text, (topic,), 1) for text, topic in labelled_rows()]
    with caplog.at_level("INFO", "textcnn_model"):
        sample = make_dataset(Labelled(examples, unlabelled=list(map(str, range(200_000)))), None, Recipe()).unlabelled
    assert f"sample of {len(sample):,} of the 200,000" in caplog.text
    assert np.histogram(list(map(int, sample)), 4)[0] == pytest.approx([len(sample) / 4] * 4, rel=0.1)


def test_a_teacher_of_another_kind_is_refused_before_any_training(tmp_path, caplog):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    result = invoke("train", TICKETS, "--out", tmp_path / "model", *TRAIN, "--teacher", tmp_path)
    assert ("not a BERT or RoBERTa encoder" in result.stderr, "Training with" in caplog.text) == (True, False)


def test_probabilities_are_learnt_as_they_are(tmp_path):
    shares = {"fruit": {"a": 0.6, "b": 0.3, "c": 0.1}, "tools": {"a": 0.05, "b": 0.9, "c": 0.05}}
    rows = [{"text": text, "label": shares[topic]} for topic in TOPICS for text in texts_on(TOPICS[topic][:9], 100)]
    (tmp_path / "soft.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert invoke("train", tmp_path / "soft.jsonl", "--out", tmp_path / "model", *TRAIN, "--epochs=100").exit_code == 0
    [prediction] = Classifier.load(tmp_path / "model").predict([rows[0]["text"]])
    assert prediction.probabilities == pytest.approx(shares["fruit"], abs=0.08)


def test_the_output_of_score_can_teach_another_model(bundle, classifier, tmp_path):
    scored = tmp_path / "scored.csv"
    assert invoke("score", TICKETS, "--model", bundle, "--out", scored, "--probabilities").exit_code == 0
    options = [*SMALL, "--label-column=probability_*"]
    assert invoke("train", scored, "--out", tmp_path / "model", *options).exit_code == 0
    assert Classifier.load(tmp_path / "model").labels == classifier.labels
    assert json.loads(invoke("evaluate", tmp_path / "model", TICKETS, "--json").stdout)["accuracy"] > 0.9


@pytest.mark.hub
def test_by_default_few_labels_get_a_teacher(tmp_path):
    result = invoke("train", TICKETS, "--out", tmp_path / "model", "--epochs=2")
    assert re.search(r"A teacher \(.*MiniLM.* with .*e5.*\) labelled [\d,]+ made-up texts", result.stdout)


REFERENCE = """
import json, sys, torch, transformers
name, texts = sys.argv[1], sys.argv[2:]
tokenizer, model = transformers.AutoTokenizer.from_pretrained(name), transformers.AutoModel.from_pretrained(name)
states = (model(**tokenizer(text, return_tensors="pt")).last_hidden_state for text in texts)
print(json.dumps([each[0].mean(0).tolist() for each in states]))
"""


@pytest.mark.hub
@pytest.mark.parametrize(("name", "prefix"), [(ENGLISH, ""), (MULTILINGUAL, ""), ("intfloat/e5-small-v2", "query: ")])
def test_the_vectors_are_those_of_transformers(name, prefix):
    texts = ["Where is my parcel?", "Wo bleibt mein Paket?", "我的包裹在哪里", "a long text, " * 25]
    python = ROOT / ".venv-transformers" / "bin" / "python"
    expected = torch.tensor(json.loads(run(python, "-c", REFERENCE, name, *(prefix + text for text in texts))))
    exact, fast = (SentenceEncoder(name, CPU, dtype).encode(texts)[:, -1] for dtype in (torch.float32, None))
    torch.testing.assert_close(exact, expected, atol=1e-5, rtol=0)
    assert torch.cosine_similarity(fast, expected).min() > 0.999
