import json
import shutil

import numpy as np
import onnx
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch import nn

from tests.export import families
from tests.export.families import KNOWN, TEXTS
from tests.support import contents, invoke
from textcnn_model import Classifier

# Most graphs that people have come from the older exporter.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
ANY_SIZE = {"ids": {0: "first", 1: "second"}}


class Wrapped(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def export(function, file, example, sizes=ANY_SIZE, names=("ids",)):
    torch.onnx.export(Wrapped(function), example, file, input_names=list(names), dynamic_axes=sizes, dynamo=False)
    return file


def ids(*shape, dtype=torch.int64):
    return (torch.ones(shape, dtype=dtype),)


def run_import(family, file, options):
    files = family.save(file.parent)
    return invoke("import", file, *files, "--reference", file.parent / "references.jsonl", *options.split())


def assert_serves(family, file, options):
    result = run_import(family, file, options)
    assert result.exit_code == 0, result.output
    file.unlink()
    texts = ["", "a b", "a b c d", *TEXTS, *KNOWN]
    served = Classifier.load(file.parent / "out").predict_proba(texts)
    np.testing.assert_allclose(served, list(map(family.probabilities, texts)), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("forward", "example", "sizes"),
    [
        (lambda logits, x: logits(x), ids(2, 32), {"ids": {0: "batch"}}),
        (lambda logits, x: logits(x.long()), ids(1, 32, dtype=torch.int32), None),
        (lambda logits, x: logits(x.long()).softmax(1), ids(4, 32, dtype=torch.float32), None),
        (lambda logits, x: logits(x.T).log_softmax(1), ids(32, 2), {"ids": {1: "batch"}}),
        (lambda logits, x: logits(x).view(3), ids(1, 32), {"ids": {0: "batch"}}),
    ],
    ids=["fixed length", "int32, one text", "float, four texts, softmax", "time first", "secretly one text"],
)
def test_sizes_and_types_are_read_from_the_graph(forward, example, sizes, tmp_path):
    family = families.chinese()
    file = export(lambda x: forward(family.logits, x), tmp_path / "model.onnx", example, sizes)
    assert_serves(family, file, "--tokenizer char --strip left")


@pytest.mark.parametrize("family", [families.shawn(), families.trevett(), families.trevett_old()])
def test_a_graph_of_any_length_gets_just_the_pads_that_it_needs(family, tmp_path):
    name = {families.clean_str: "clean_str", families.basic_english: "basic_english", str.split: "whitespace"}
    file = export(family.logits, tmp_path / "model.onnx", ids(2, 20))
    assert_serves(family, file, f"--tokenizer {name[family.split]}")


def test_a_graph_that_is_right_at_only_one_length_needs_that_length(tmp_path):
    family = families.trevett(length=40, pool=lambda scores: scores.relu().sum(dim=2) / int(scores.shape[2]))
    file = export(family.logits, tmp_path / "model.onnx", ids(2, 40))
    assert "it needs --length 40" in run_import(family, file, "--preset trevett").stderr
    assert_serves(family, file, "--preset trevett --length 40")


def test_external_weights_are_gathered_in_and_no_path_is_kept(tmp_path):
    family = families.chinese()
    file = export(family.logits, tmp_path / "model.onnx", ids(2, 32))
    model = onnx.load(file)
    model.doc_string = model.graph.node[0].doc_string = str(tmp_path)
    onnx.save(model, file, save_as_external_data=True, location="weights", size_threshold=0, convert_attribute=True)
    assert run_import(family, file, "--preset chinese").exit_code == 0
    (tmp_path / "weights").unlink()
    moved = shutil.move(tmp_path / "out", tmp_path / "moved")
    assert Classifier.load(moved).predict_proba(["late"])[0] == pytest.approx(family.probabilities("late"), abs=1e-5)
    assert not any(bytes(tmp_path) in content for content in contents(moved).values())
    assert "served as it was imported" in invoke("inspect", moved).stdout
    assert "cannot be exported again" in invoke("export", moved, "--out", tmp_path / "again").stderr


def test_further_inputs_and_outputs_are_asked_about(tmp_path):
    family = families.chinese()
    example = (*ids(2, 32), torch.tensor(1.0))
    file = export(
        lambda x, keep: (x * keep, family.logits(x) * keep), tmp_path / "m.onnx", example, names=("ids", "keep")
    )
    assert "--input keep_prob=1" in run_import(family, file, "--preset chinese").stderr
    assert "--output-name" in run_import(family, file, "--preset chinese --input keep=1").stderr
    assert_serves(family, file, f"--preset chinese --input keep=1 --output-name {onnx.load(file).graph.output[1].name}")


def test_scores_that_may_be_probabilities_already_are_not_guessed_at(tmp_path):
    family = families.chinese(multi_label=True)
    file = export(lambda x: family.logits(x).sigmoid(), tmp_path / "model.onnx", ids(2, 32))
    assert "--outputs" in invoke("import", file, *family.save(tmp_path), "--preset=chinese").stderr
    assert "--outputs multi-label-probabilities" in run_import(family, file, "--preset chinese").stderr
    assert_serves(family, file, "--preset chinese --outputs multi-label-probabilities")
    assert Classifier.load(tmp_path / "out").predict(["late"])[0].labels is not None


def test_a_tokenizer_json_keeps_its_special_tokens_when_a_text_is_cut(tmp_path):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "late", "parcel"]
    tokenizer = Tokenizer(models.WordLevel({token: index for index, token in enumerate(vocabulary)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing([{"ids": [2]}, {"seq": "A"}, {"ids": [3]}])
    tokenizer.add_special_tokens(vocabulary[:4])
    tokenizer.save(tmp_path / "tokenizer.json")
    (tmp_path / "labels.json").write_text(json.dumps(vocabulary))

    def counts(x, mask):
        return (torch.eye(6)[x] * mask[:, :, None]).sum(dim=1)

    sizes = dict.fromkeys(("ids", "attention_mask"), ANY_SIZE["ids"])
    file = export(counts, tmp_path / "model.onnx", ids(2, 5) * 2, sizes, list(sizes))
    files = [
        "--tokenizer",
        tmp_path / "tokenizer.json",
        "--labels",
        tmp_path / "labels.json",
        "--out",
        tmp_path / "out",
    ]
    assert invoke("import", file, *files, "--length", 5).exit_code == 0
    empty, typed, long = Classifier.load(tmp_path / "out").predict(["", "so[SEP]", "late late late parcel"])
    assert (empty.abstained, typed.abstained, long.truncated) == (True, False, True)
    for prediction, expected in ((typed, [0.0, 1, 1, 1, 0, 0]), (long, [0.0, 0, 1, 1, 3, 0])):
        assert list(prediction.probabilities.values()) == pytest.approx(torch.tensor(expected).softmax(0), abs=1e-6)


@pytest.mark.parametrize(
    ("forward", "options", "cause"),
    [
        (lambda logits, x: logits(x), "--length 20", "takes 32 tokens"),
        (lambda logits, x: logits(x)[:, :2], "", "does not give 3 scores"),
        (lambda logits, x: logits(x) + torch.rand_like(logits(x)), "", "model.eval()"),
        (lambda logits, x: logits(x), "--outputs probabilities", "not probabilities"),
        (lambda logits, x: logits(x), "--pad-id 5000", "--vocab"),
        (lambda logits, x: logits(x), "--unk-id 5000", "--vocab"),
    ],
)
def test_a_graph_that_does_not_fit_gives_a_one_line_error(forward, options, cause, tmp_path):
    family = families.chinese()
    file = export(lambda x: forward(family.logits, x), tmp_path / "model.onnx", ids(2, 32), {"ids": {0: "batch"}})
    [line] = run_import(family, file, f"--preset chinese {options}").stderr.splitlines()
    assert cause in line


def test_a_length_that_was_built_in_is_named(tmp_path):
    torch.manual_seed(0)
    table, words = torch.randn(20, 2).cumsum(0), [f"w{number}" for number in range(20)]

    def frozen(x):  # One window of 12, as when a pool's size is traced from the example.
        return table[x][:, :12].sum(1) / 9 + table[x].mean(1)

    with (tmp_path / "references.jsonl").open("w") as file:
        for length in range(4, 17):
            vectors = table[:length]
            probabilities = (vectors.sum(0) / 9 + vectors.mean(0)).softmax(0).tolist()
            print(json.dumps({"text": " ".join(words[:length]), "probabilities": probabilities}), file=file)
    (tmp_path / "vocab.json").write_text(json.dumps([*words[:-2], "<pad>", "<unk>"]))
    (tmp_path / "labels.txt").write_text("a\nb\n")
    files = [f"--{name}={tmp_path / file}" for name, file in (("vocab", "vocab.json"), ("labels", "labels.txt"))]
    files += [f"--reference={tmp_path / 'references.jsonl'}", f"--out={tmp_path / 'out'}"]
    result = invoke("import", export(frozen, tmp_path / "model.onnx", ids(2, 20)), *files, "--tokenizer=whitespace")
    assert (result.exit_code, "Only texts over 12 tokens differ" in result.stderr) == (1, True), result.stderr
