"""A bundle's answers for rows that it was trained on, each from a run that left the row out."""

from collections.abc import Sequence

import msgspec

from textcnn_model.bundle.files import HELD_OUT_FILE, Bundle
from textcnn_model.data.example import Example
from textcnn_model.data.hashing import text_hashes
from textcnn_model.evaluation.outcomes import Answer, Outcomes


def encode_held_out(outcomes: Outcomes) -> bytes:
    return msgspec.json.encode(dict(zip(_keys(outcomes.examples), outcomes.answers, strict=True)), order="sorted")


def held_out_answers(bundle: Bundle, examples: Sequence[Example]) -> list[Answer | None]:
    if HELD_OUT_FILE not in bundle.config.checksums:
        return [None] * len(examples)
    answers = msgspec.json.decode(bundle.read(HELD_OUT_FILE), type=dict[str, Answer])
    return list(map(answers.get, _keys(examples)))


def _keys(examples: Sequence[Example]) -> list[str]:
    return [f"{value:016x}" for value in text_hashes(example.text for example in examples).tolist()]
