"""The models that the speed benchmarks run, on the shuffled `mr` texts. Each is built once in a folder."""

import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import cached_property, wraps
from itertools import chain, count
from pathlib import Path
from typing import Any

import click
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from benchmarks.contenders import trained_fasttext
from textcnn_export.bundling import write_bundle
from textcnn_model.architecture.layers import Architecture, kim_layers
from textcnn_model.bundle.config import Config, TextRules
from textcnn_model.bundle.files import Destination
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.network.model import Model
from textcnn_model.network.module import TextCNN
from textcnn_model.training.recipe import Recipe

_KIM_TOKENS = 30_522  # As many as BERT has.
_KIM = Architecture(embedding_dim=300, layers=kim_layers(kernels=(3, 4, 5), filters=100))


class Workload:
    def __init__(self, data: Path, folder: Path) -> None:
        self.data, self.folder, self._file = data, folder, data / "mr" / "all.jsonl.gz"
        self.texts = read_texts(self._file)
        folder.mkdir(exist_ok=True)

    def made(self, name: str, *arguments: object) -> Path:
        """The model that a `textcnn` command writes."""
        if not (model := self.folder / name / "model").exists():
            command = [sys.executable, "-m", "textcnn_service", *map(str, arguments), f"--out={model}"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return model

    @cached_property
    def default(self) -> Path:
        return self.made("default", "train", self._file)

    @cached_property
    def fasttext(self) -> Path:
        if not (file := self.folder / "fasttext.bin").exists():
            trained_fasttext(read_labelled(self._file, ReadOptions()).examples).save_model(str(file))
        return file

    @cached_property
    def kim(self) -> Path:
        """Kim's network as a float32 lookup graph. Its weights are random, which makes no difference to speed."""
        if not (folder := self.folder / "kim" / "model").exists():
            words = Counter(re.findall(r"\w+|\S", " ".join(self.texts).lower()))
            tokens = chain(["[PAD]", "[UNK]"], dict(words.most_common()), map("[unused{}]".format, count()))
            tokenizer = Tokenizer(models.WordPiece(dict(zip(tokens, range(_KIM_TOKENS), strict=False))))
            tokenizer.normalizer = normalizers.BertNormalizer()
            tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
            torch.manual_seed(0)
            config = Config(labels=("negative", "positive"), text_rules=TextRules(Recipe.max_tokens), architecture=_KIM)
            model = Model(TextCNN(_KIM_TOKENS, _KIM, len(config.labels)), tokenizer.to_str(), config)
            model.network.embedding.weight.detach()[0] = 0  # The pad's row.
            write_bundle(model, Destination(folder))
        return folder

    @cached_property
    def kim_conv(self) -> Path:
        return self.made("kim-conv", "export", self.kim, "--graph=conv")

    @cached_property
    def kim_int8(self) -> Path:
        return self.made("kim-int8", "export", self.kim, "--precision=int8", "--data", self._file)


def with_workload(main: Callable[..., None]) -> click.Command:
    """A command whose first argument is the workload."""

    @click.command(epilog="DATA is the folder of data sets. Run nothing else meanwhile.")
    @click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
    @click.option("--models", type=click.Path(path_type=Path), help="Keep the models here, to use them again.")
    @wraps(main)
    def command(data: Path, models: Path | None, **options: Any) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            main(Workload(data, models or Path(scratch)), **options)

    return command


def read_texts(file: Path) -> list[str]:
    texts = [example.text for example in read_labelled(file, ReadOptions()).examples]
    random.Random(0).shuffle(texts)
    return texts
