"""Models and texts of every kind. One epoch from random embeddings is enough, as weights do not change speed."""

import json
from pathlib import Path
from typing import NamedTuple

from benchmarks.workload import Workload, read_texts

_STACK = """
embedding_dim = 128
layers = [
  { type = "conv", filters = 128, kernel_size = 3, padding = 1 },
  { type = "relu" },
  { type = "conv", filters = 128, kernel_size = 3, padding = 1 },
  { type = "relu" },
  { type = "max_over_time" },
]
"""
_LONG_DOCUMENTS = _EXPLAINED = 1000


class Case(NamedTuple):
    name: str
    model: Path
    texts: list[str]
    explain: bool = False


def build_cases(workload: Workload) -> list[Case]:
    def trained(name: str, file: str, *options: object) -> Case:
        source = workload.data / f"{file}.jsonl.gz"
        model = workload.made(name, "train", source, "--epochs=1", "--teacher=none", *options)
        return Case(name, model, read_texts(source) * 2)

    (workload.folder / "stack.toml").write_text(_STACK)
    documents = trained("Long documents", "movie_reviews_long/all")
    return [
        Case("Short texts", workload.default, workload.texts),
        trained("77 classes", "banking77/train"),
        documents._replace(texts=documents.texts[:_LONG_DOCUMENTS]),
        trained("Chinese", "thucnews/dev"),
        trained("Multi-label", "goemotions/dev"),
        trained("Stacked", "mr/all", "--config", workload.folder / "stack.toml"),
        Case("Imported ONNX", workload.made("imported", "import", *_conv_graph_to_import(workload)), workload.texts),
        Case("Explanations", workload.default, workload.texts[:_EXPLAINED], explain=True),
    ]


def _conv_graph_to_import(workload: Workload) -> list[object]:
    labels, vocabulary, source = workload.folder / "labels.txt", workload.folder / "vocab.json", workload.kim_conv
    labels.write_text("negative\npositive\n")
    vocabulary.write_text(json.dumps(json.loads((source / "tokenizer.json").read_text())["model"]["vocab"]))
    files = ["--vocab", vocabulary, "--labels", labels]
    return [source / "model.onnx", *files, "--tokenizer=whitespace", "--outputs=probabilities"]
