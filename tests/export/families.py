"""Stand-ins for public TextCNN projects: their tensor names, shapes and text rules, in plain PyTorch and Python."""

import json
import pickle
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch.nn import functional

from tests.support import TICKETS
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions

KNOWN = [example.text for example in read_labelled(TICKETS, ReadOptions()).examples]
TEXTS = [
    *KNOWN[::6],
    "a",
    "Zebras  QUIETLY (didn't) ask: why?!",
    " ¿Señor? 退款 ",
    " ".join(KNOWN[:60]),
]
WIDTH = 24


def clean_str(text):
    text = re.sub(r"[^A-Za-z0-9(),!?'`]", " ", text)
    text = re.sub(r"'s|'ve|n't|'re|'d|'ll", r" \g<0>", text)
    return re.sub(r"[()?]", r" \\\g<0> ", re.sub("[,!]", r" \g<0> ", text)).lower().split()


def clean_each_word(text):
    return [" ".join(clean_str(word)) for word in text.lower().split()]


def basic_english(text):
    text = text.lower().replace('"', "").replace("<br />", " ")
    return re.sub(r"['.,()!?]", r" \g<0> ", re.sub("[;:]", " ", text)).split()


@dataclass
class Family:
    split: Callable
    specials: tuple = ("<unk>", "<pad>")
    specials_last: bool = False
    pad: str | None = "<pad>"
    unknown: str | None = "<unk>"
    tables: tuple = ("embedding.weight",)
    conv: str = "convs.{}"
    head: tuple = ("fc.weight", "fc.bias")
    kernels: tuple = (3, 4, 5)
    conv2d: bool = True
    full_padding: bool = False
    pool: Callable = lambda scores: scores.relu().amax(dim=2)
    length: int | None = None
    cut: int | None = None
    left: bool = False
    outputs: int = 3
    multi_label: bool = False
    unused: dict = field(default_factory=dict)

    def __post_init__(self):
        words = list(Counter(token for text in KNOWN for token in self.split(text)))
        self.tokens = [*words, *self.specials] if self.specials_last else [*self.specials, *words]
        self.ids = {token: index for index, token in enumerate(self.tokens)}
        torch.manual_seed(0)
        self.state = {name: torch.randn(len(self.tokens), WIDTH) for name in self.tables} | self.unused
        width = WIDTH * len(self.tables)
        for index, kernel in enumerate(self.kernels):
            shape = (8, 1, kernel, width) if self.conv2d else (8, width, kernel)
            self.state[f"{self.conv.format(index)}.weight"] = torch.randn(shape) / 8
            self.state[f"{self.conv.format(index)}.bias"] = torch.randn(8)
        features = self.pool(torch.zeros(1, 8, 9)).numel() * len(self.kernels)
        self.state[self.head[0]] = torch.randn(self.outputs, features) / 6
        self.state[self.head[1]] = torch.randn(self.outputs)

    def encode(self, text):
        ids = [self.ids.get(token, self.ids.get(self.unknown)) for token in self.split(text)]
        ids = [each for each in ids if each is not None]
        ids = ids[-self.length :] if self.left else ids[: self.length or self.cut]
        pads = [self.ids.get(self.pad)] * ((self.length or (1 if self.full_padding else max(self.kernels))) - len(ids))
        return pads + ids if self.left else ids + pads

    def logits(self, ids):
        embedded = torch.cat([functional.embedding(ids, self.state[name]) for name in self.tables], dim=2)
        features = []
        for index, kernel in enumerate(self.kernels):
            weights = [self.state[f"{self.conv.format(index)}.{part}"] for part in ("weight", "bias")]
            if self.conv2d:
                scores = functional.conv2d(embedded.unsqueeze(1), *weights).squeeze(3)
            else:
                scores = functional.conv1d(embedded.transpose(1, 2), *weights, padding=(kernel - 1) * self.full_padding)
            features.append(self.pool(scores))
        return functional.linear(torch.cat(features, dim=1), *(self.state[name] for name in self.head))

    def probabilities(self, text):
        [logits] = self.logits(torch.tensor([self.encode(text)]))
        if self.outputs == 1:
            return [1 - logits.sigmoid().item(), logits.sigmoid().item()]
        return (logits.sigmoid() if self.multi_label else logits.softmax(dim=0)).tolist()

    def save(self, folder, texts=TEXTS, vocab="vocab.json"):
        """Write its files, and return the options that name them."""
        torch.save(self.state, folder / "model.pt")
        (folder / "vocab.json").write_text(json.dumps(self.ids))
        (folder / "vocab.pkl").write_bytes(pickle.dumps(self.ids))
        (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in self.tokens))
        (folder / "vocab.dict").write_text("".join(f"{token}\t7\n" for token in self.tokens[3:]))
        (folder / "labels.txt").write_text("\n".join("abc"[: max(self.outputs, 2)]))
        lines = (json.dumps({"text": text, "probabilities": self.probabilities(text)}) for text in texts)
        (folder / "references.jsonl").write_text("\n".join(lines))
        return ["--vocab", folder / vocab, "--labels", folder / "labels.txt", "--out", folder / "out"]


def chinese(**changes):
    names = {"specials": ("<UNK>", "<PAD>"), "specials_last": True, "pad": "<PAD>", "unknown": "<UNK>"}
    return Family(**{"split": lambda text: list(text.lstrip()), "kernels": (2, 3, 4), "length": 32} | names | changes)


def shawn(**changes):
    names = {"tables": ("embed.weight",), "conv": "convs1.{}", "head": ("fc1.weight", "fc1.bias")}
    return Family(**{"split": clean_str} | names | changes)


def trevett(**changes):
    return Family(**{"split": basic_english, "kernels": (3, 5, 7), "conv2d": False} | changes)


def trevett_old():
    return Family(str.split, conv="conv_{}", outputs=1)


def tencent(**changes):
    return Family(
        str.split,
        specials=("<pad>", "<unk>", "<learned>"),
        tables=("token_embedding.embedding.weight",),
        unused={"char_embedding.embedding.weight": torch.ones(50, WIDTH)},
        head=("linear.weight", "linear.bias"),
        kernels=(2, 3, 4),
        conv2d=False,
        full_padding=True,
        cut=256,
        **changes,
    )


def d2l():
    return Family(
        str.split,
        specials=("<unk>",),
        pad="<unk>",
        tables=("embedding.weight", "constant_embedding.weight"),
        head=("decoder.weight", "decoder.bias"),
        conv2d=False,
        pool=lambda scores: scores.mean(dim=2).relu(),
        length=500,
    )


def graykode():
    names = {"tables": ("W.weight",), "conv": "filter_list.{}", "head": ("Weight.weight", "Bias")}
    return Family(str.split, specials=(), pad=None, unknown=None, kernels=(2, 2, 2), length=3, **names)


def gaussic():
    rules = {"length": 60, "left": True, "unknown": None, "pool": lambda scores: scores.amax(dim=2)}
    return Family(list, specials=("<PAD>",), pad="<PAD>", kernels=(5,), conv2d=False, **rules)
