"""Models and texts of every kind. One epoch from random embeddings is enough, as weights do not change speed."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.workload import Workload, build_workload, read_texts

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


def build_cases(data: Path, folder: Path) -> list[Case]:
    def made(name: str, *arguments: object) -> Path:
        if not (model := folder / name / "model").exists():
            command = [sys.executable, "-m", "textcnn_service", *map(str, arguments), f"--out={model}"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return model

    def trained(name: str, file: str, *options: object) -> Case:
        source = data / f"{file}.jsonl.gz"
        model = made(name, "train", source, "--epochs=1", "--embeddings=random", *options)
        return Case(name, model, read_texts(source) * 2)

    workload = build_workload(data / "mr" / "all.jsonl.gz", folder)
    (folder / "stack.toml").write_text(_STACK)
    documents = read_texts(data / "movie_reviews_long" / "all.jsonl.gz")[:_LONG_DOCUMENTS]
    return [
        Case("Short texts", workload.lookup, workload.texts),
        trained("77 classes", "banking77/train"),
        Case("Short texts, int8", workload.int8, workload.texts),
        Case("Long documents", workload.lookup, documents),
        trained("Chinese", "thucnews/dev"),
        trained("Multi-label", "goemotions/dev"),
        trained("Stacked", "mr/all", "--config", folder / "stack.toml"),
        Case("Imported ONNX", made("imported", "import", *_conv_graph_to_import(workload, folder)), workload.texts),
        Case("Explanations", workload.lookup, workload.texts[:_EXPLAINED], explain=True),
    ]


def _conv_graph_to_import(workload: Workload, folder: Path) -> list[object]:
    (folder / "labels.txt").write_text("negative\npositive\n")
    vocabulary = json.loads((workload.conv / "tokenizer.json").read_text())["model"]["vocab"]
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    files = ["--vocab", folder / "vocab.json", "--labels", folder / "labels.txt"]
    return [workload.conv / "model.onnx", *files, "--tokenizer=whitespace", "--outputs=probabilities"]
