import json
import os
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.export import families
from tests.export.families import KNOWN, TEXTS
from tests.support import invoke, serving
from textcnn_export.importing.files import Vocabulary, read_labels, read_vocabulary
from textcnn_export.importing.mapping import map_tensors
from textcnn_export.importing.settings import ImportOptions
from textcnn_export.importing.tensors import Tensors, read_tensors
from textcnn_export.importing.tokenizing import build_tokenizing
from textcnn_model import Classifier
from textcnn_model.errors import ForeignModelError

pytestmark = pytest.mark.slow

GAUSSIC = "--tokenizer char --unk-token none --length 60 --padding-side left --truncation-side left --activation none"


def run_import(family, folder, options, texts=TEXTS, vocab="vocab.json"):
    files = family.save(folder, texts, vocab)
    return invoke("import", folder / "model.pt", *files, "--reference", folder / "references.jsonl", *options.split())


def top_two(scores):
    return scores.relu().topk(2).values.flatten(1)


@pytest.mark.parametrize(
    ("family", "vocab", "options"),
    [
        (families.chinese(), "vocab.pkl", "--preset chinese"),
        (families.shawn(), "vocab.txt", "--preset shawn"),
        (families.shawn(split=families.clean_each_word), "vocab.json", "--preset shawn"),
        (families.trevett(), "vocab.json", "--preset trevett"),
        (families.trevett_old(), "vocab.json", "--preset trevett-old"),
        (
            families.tencent(multi_label=True, pool=top_two),
            "vocab.dict",
            "--preset tencent --outputs multi-label-logits",
        ),
        (families.d2l(), "vocab.json", "--preset d2l"),
        (families.graykode(), "vocab.json", "--preset graykode"),
        (families.gaussic(), "vocab.txt", GAUSSIC),
    ],
    ids=["chinese", "shawn", "shawn-torchtext", "trevett", "trevett-old", "tencent", "d2l", "graykode", "gaussic"],
)
def test_each_family_is_served_as_the_original_predicts(family, vocab, options, tmp_path):
    texts = KNOWN if family.pad is None else [*TEXTS, *KNOWN]
    result = run_import(family, tmp_path, options, texts[:25], vocab)
    assert result.exit_code == 0, result.output
    assert "lookup graph, verified on 25 references" in result.stdout
    served = Classifier.load(tmp_path / "out").predict_proba(texts)
    np.testing.assert_allclose(served, list(map(family.probabilities, texts)), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("family", "options", "cure"),
    [
        (families.chinese(), "--preset chinese --strip both", "--strip left"),
        (families.chinese(length=47), "--preset chinese", "--length 47"),
        (families.chinese(pad="<UNK>"), "--preset chinese", "--pad-id"),
        (families.shawn(), "--tokenizer basic_english", "--tokenizer clean_str"),
        (families.trevett(), "--preset trevett --no-lowercase", "--lowercase"),
        (families.trevett(cut=12), "--preset trevett", "--max-tokens"),
        (families.tencent(), "--preset tencent --conv-padding valid", "--conv-padding full"),
        (families.tencent(multi_label=True), "--preset tencent", "--outputs multi-label-logits"),
        (families.d2l(), "--preset d2l --pooling max", "--pooling mean-then-activation"),
        (families.gaussic(), "--tokenizer char --unk-token none --length 60", "--padding-side left"),
    ],
)
def test_a_wrong_setting_is_refused_and_named(family, options, cure, tmp_path):
    result = run_import(family, tmp_path, options)
    assert result.exit_code == 1
    assert cure in result.stderr.partition("likely cause")[2], result.stderr
    assert not (tmp_path / "out").exists()


def test_references_from_another_vocabulary_blame_no_setting(tmp_path):
    family = families.shawn()
    files = family.save(tmp_path)
    (tmp_path / "vocab.json").write_text(json.dumps([*family.tokens[:2], *family.tokens[:1:-1]]))
    result = invoke(
        "import", tmp_path / "model.pt", *files, "--preset=shawn", "--reference", tmp_path / "references.jsonl"
    )
    assert "No setting explains it" in result.stderr


def test_rules_that_no_reference_tries_are_reported(tmp_path):
    result = run_import(families.chinese(), tmp_path, "--preset chinese", texts=["I paid", "late"])
    for output in (result.stdout, invoke("inspect", tmp_path / "out").stdout):
        assert "no text is over the length of 32" in output
        assert "no text has an unknown token" in output
        assert "no text is under" not in output


def test_without_references_a_model_is_marked_unverified_and_can_be_exported_again(tmp_path):
    family = families.shawn()
    assert "unverified" in invoke("import", tmp_path / "model.pt", *family.save(tmp_path), "--preset=shawn").stdout
    assert invoke("export", tmp_path / "out", "--out", tmp_path / "conv", "--graph", "conv").exit_code == 0
    assert "unverified" in invoke("inspect", tmp_path / "conv").stdout
    with serving(tmp_path / "conv") as client:
        assert client.get("/models/conv").json()["imported"]["verified"] is False
        served = client.post("/predict", json={"texts": ["", *TEXTS]}).json()["predictions"]
    unknown = [text == " ¿Señor? 退款 " for text in TEXTS]
    assert [each["abstained"] for each in served] == [True, *unknown]
    expected = list(map(family.probabilities, ["", *TEXTS]))
    np.testing.assert_allclose([list(each["probabilities"].values()) for each in served], expected, atol=1e-5)


def parts_of(state, family, ordered=True, embedding=()):
    return map_tensors(Tensors(state, ordered), len(family.tokens), 3, embedding, ())


def weights_of(parts):
    return [parts.embedding, *(each for layer in (*parts.convs, *parts.head) for each in layer[1:])]


@pytest.mark.parametrize("form", ["wrapped", "safetensors", "anonymous", "numbered", "flattened"])
def test_the_same_weights_in_another_form_are_mapped_alike(form, tmp_path):
    family = families.shawn(kernels=(5, 2, 3, 4, 1, 2, 3, 4, 5, 1, 2, 3))
    state, file = family.state, tmp_path / f"model.{form}"
    optimizer = {"state": {0: {"exp_avg": state["convs1.0.weight"]}}, "param_groups": []}
    numbered = ["e", *(f"{role}{index}" for index in range(12) for role in "wb"), "out_w", "out_b"]
    if form == "safetensors":
        safetensors.torch.save_file(state, file)
    else:
        forms = {
            "wrapped": {"epoch": 3, "optimizer": optimizer, "net": {f"module.{k}": v for k, v in state.items()}},
            "anonymous": dict(zip("zyxwvutsrqponmlkjihgfedcbaZ", state.values(), strict=True)),
            "numbered": dict(sorted(zip(numbered, state.values(), strict=True), key=lambda item: item[0])),
            "flattened": {name: each.flatten(2) if each.dim() == 4 else each for name, each in state.items()},
        }
        torch.save(forms[form], file)
    mapped = map_tensors(read_tensors(file), len(family.tokens), 3, (), ())
    torch.testing.assert_close(weights_of(mapped), weights_of(parts_of(state, family)))


def test_a_hidden_dense_layer_is_imported(tmp_path):
    family = families.shawn()
    files = family.save(tmp_path)
    # relu(x) - relu(-x) is x, so the model still predicts what its references say.
    weight, bias = family.state.pop("fc1.weight"), family.state.pop("fc1.bias")
    hidden = {"fc1.weight": torch.cat([weight, -weight]), "fc1.bias": torch.cat([bias, -bias])}
    torch.save(
        family.state | hidden | {"fc2.weight": torch.eye(3).repeat(1, 2) * torch.tensor([1] * 3 + [-1] * 3)},
        tmp_path / "model.pt",
    )
    result = invoke(
        "import", tmp_path / "model.pt", *files, "--preset=shawn", "--reference", tmp_path / "references.jsonl"
    )
    assert "verified on" in result.stdout, result.output


@pytest.mark.parametrize(
    ("family", "extra", "ordered", "named"),
    [
        (families.shawn(), {"norm.running_mean": torch.zeros(8)}, True, "nothing explains 'norm.running_mean'"),
        (families.shawn(), {"deep.weight": torch.zeros(8, 8, 3)}, True, "'deep.weight'"),
        (families.shawn(), {"other.weight": torch.zeros(3, 24)}, True, "could be any of .*'other.weight'"),
        (families.shawn(), {"wide.weight": torch.zeros(8, 1, 9, 24)}, False, "order .*'wide.weight'"),
        (families.shawn(pool=top_two), {}, True, "'fc1.weight' .* reads 2 values"),
        (families.shawn(conv="width_1{}"), {}, False, "order .*'width_10.weight'"),
        (families.tencent(), {}, True, "'char_embedding.embedding.weight'"),
        (families.d2l(), {}, False, "'constant_embedding.weight'.*--embedding"),
    ],
)
def test_an_ambiguous_or_unexplained_tensor_is_named(family, extra, ordered, named):
    with pytest.raises(ForeignModelError, match=named):
        parts_of(family.state | extra, family, ordered)


def test_a_file_with_two_models_is_refused(tmp_path):
    torch.save({name: {"state_dict": families.shawn().state} for name in ("best", "last")}, tmp_path / "two.pt")
    with pytest.raises(ForeignModelError, match=r"best.*last"):
        read_tensors(tmp_path / "two.pt")


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("file", ["model.pt", "vocab.pkl"])
def test_code_in_a_pickle_never_runs(file, tmp_path):
    files = families.chinese().save(tmp_path, vocab="vocab.pkl")
    payload = {"a": MakesAFolder(tmp_path / "ran")}
    torch.save(payload, tmp_path / file) if file == "model.pt" else (tmp_path / file).write_bytes(pickle.dumps(payload))
    result = invoke("import", tmp_path / "model.pt", *files, "--preset", "chinese")
    assert (result.exit_code, "mkdir" in result.stderr) == (1, True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("model.pt", "not a model", "is not a state_dict"),
        ("vocab.json", '["<unk>", "<pad>", "too", "few"]', "special tokens and all"),
        ("vocab.json", '["a", "b"]', "--pad-token"),
        ("vocab.json", '{"a": "b"}', "map from strings to ids"),
        ("labels.txt", "a\nb\nc\nd", "there are 4 labels"),
        ("labels.txt", "a\nb\na", "'a' more than once"),
        ("labels.txt", "a\t0\nb\t1\nc\t2", "second column"),
    ],
)
def test_a_file_that_does_not_fit_gives_a_one_line_error(file, content, cause, tmp_path):
    files = families.shawn().save(tmp_path)
    (tmp_path / file).write_text(content)
    [line] = invoke("import", tmp_path / "model.pt", *files, "--preset", "shawn").stderr.splitlines()
    assert cause in line


def test_files_saved_on_windows_read_the_same(tmp_path):
    (tmp_path / "file.txt").write_bytes("\ufeff \r\n退\r\nb \r\n\r\n".encode())
    assert read_vocabulary(tmp_path / "file.txt", counted=False) == Vocabulary({" ": 0, "退": 1, "b ": 2}, 3)
    assert read_labels(tmp_path / "file.txt", counted=False) == ("退", "b")


PIECES = [*"aZ9 \t\n\xa0\u3000'\"`.,;:!?()\\é退😀ΣİςΟ", "'s", "N'T", "n't", "'ll", "'d", "<br />", "<BR />", "<unk>"]
SPLITS = {
    "char": lambda text: list(text),
    "whitespace": str.split,
    "space": lambda text: text.split(" ") if text else [],
    "clean_str": families.clean_str,
    "clean_str by word": families.clean_each_word,
    "basic_english": families.basic_english,
}


@pytest.mark.parametrize("name", SPLITS)
@given(texts=st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), min_size=8, max_size=8))
def test_a_tokenizer_cuts_texts_as_python_does(name, texts):
    expected = list(map(SPLITS[name], texts))
    ids = {token: index for index, token in enumerate(dict.fromkeys(sum(expected, ["<unk>", "<pad>"])))}
    ids |= {"did n't": len(ids)} if name == "clean_str by word" else {}
    tokenizer = build_tokenizing(ImportOptions(name.split()[0]), Vocabulary(ids, len(ids))).compiled
    assert [tokenizer.encode(text).ids for text in texts] == [[ids[token] for token in each] for each in expected]
