"""What a model's weights do not record, and the presets that fill it in. Each field is an option of `import`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from textcnn_model.architecture.padding import Side

Splitter = Literal["char", "whitespace", "space", "clean_str", "basic_english"]
Strip = Literal["none", "left", "right", "both"]
Activation = Literal["relu", "tanh", "none"]
Pooling = Literal["max", "mean", "mean-then-activation"]
Outputs = Literal["logits", "probabilities", "multi-label-logits", "multi-label-probabilities"]

NO_TOKEN = "none"
CONV_PADDINGS = ("valid", "same", "full")


@dataclass(frozen=True)
class ImportOptions:
    tokenizer: str | None = None  # A `Splitter`, or the path of a tokenizer.json.
    lowercase: bool | None = None  # None is what the tokenizer usually does.
    strip: Strip = "none"
    special_tokens: bool = True
    pad_token: str | int | None = None  # A token, its id, or NO_TOKEN. None looks for the usual names.
    unk_token: str | int | None = None
    counted_files: bool = False  # Vocabulary and label lines may end in a tab and a count.
    length: int | None = None
    max_tokens: int | None = None
    padding_side: Side = "right"
    truncation_side: Side = "right"
    outputs: Outputs | None = None

    # For a checkpoint.
    conv_padding: str = "valid"  # One of CONV_PADDINGS, or a number.
    activation: Activation = "relu"
    pooling: Pooling = "max"
    embedding: tuple[str, ...] = ()
    convolutions: tuple[str, ...] = ()

    # For an ONNX graph.
    output_name: str | None = None
    constant_inputs: tuple[tuple[str, float], ...] = ()

    @property
    def multi_label(self) -> bool:
        return self.outputs in ("multi-label-logits", "multi-label-probabilities")


PRESETS = {
    "chinese": ImportOptions("char", strip="left", length=32),
    "shawn": ImportOptions("clean_str"),
    "trevett": ImportOptions("basic_english"),
    "trevett-old": ImportOptions("whitespace"),
    "tencent": ImportOptions(
        "whitespace",
        pad_token=0,
        unk_token=1,
        counted_files=True,
        max_tokens=256,
        conv_padding="full",
        embedding=("token_embedding.embedding.weight",),
    ),
    "d2l": ImportOptions(
        "whitespace",
        pad_token="<unk>",
        length=500,
        pooling="mean-then-activation",
        embedding=("embedding.weight", "constant_embedding.weight"),
    ),
    "graykode": ImportOptions("whitespace", pad_token=NO_TOKEN, unk_token=NO_TOKEN, length=3),
}

PRESET_NOTES = {
    "trevett-old": "This model read spaCy's tokens. Send texts that spaCy has cut up, joined by spaces.",
    "tencent": "This model read lists of tokens: send them joined by spaces. "
    "It gives one label a text unless it is imported with --outputs multi-label-logits.",
}


def is_onnx(model: Path) -> bool:
    return model.suffix.lower() == ".onnx"


def as_options(changes: dict[str, Any]) -> str:
    """ImportOptions as they would be typed."""
    return " ".join(_as_option(name.replace("_", "-"), value) for name, value in changes.items())


def _as_option(name: str, value: object) -> str:
    if isinstance(value, bool):
        return f"--{'' if value else 'no-'}{name}"
    if isinstance(value, int) and name.endswith("-token"):
        return f"--{name.removesuffix('token')}id {value}"
    if isinstance(value, tuple):
        return f"--{name} {','.join(value)}"
    return f"--{name} {'none' if value is None else value}"
