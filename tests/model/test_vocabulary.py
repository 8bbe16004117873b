import gzip
import os
import re
import socket

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, piece_normalizers, pre_tokenizers

from tests.support import TICKETS, textcnn
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.errors import EmbeddingError
from textcnn_model.training.pipeline import train_model
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.vocabulary.build import build_vocabulary
from textcnn_model.training.vocabulary.sources import ENGLISH, MULTILINGUAL
from textcnn_model.training.vocabulary.tokenizer import fold

WORDS = ["the", "refund", "repay", "parcel", "cafe", "unseen"]
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 6)).astype(np.float32)
VECTORS[2] = VECTORS[1]  # Two synonyms, to find again.
GLOVE = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, VECTORS, strict=True))
WORD2VEC = b"6 6\n" + b"".join(w.encode() + b" " + row.tobytes() + b"\n" for w, row in zip(WORDS, VECTORS, strict=True))
SCRIPTS = [
    "Crème brûlée",
    "good😀 👨‍👩‍👧 ❤️",
    "今天天气很好",
    "ภาษาไทยง่ายมาก",
    "नमस्ते दुनिया",
    "안녕 ガイド",
    "Привет, ΟΔΟΣ İz",
]


def build(texts, **choices):
    vocabulary = build_vocabulary(texts, Recipe(**choices))
    tokenizer = Tokenizer.from_str(vocabulary.tokenizer_json).compile()
    assert tokenizer.get_vocab_size() == len(vocabulary.table)
    return vocabulary, tokenizer


def model_folder(folder, kind="wordpiece"):
    """A Hugging Face model with nothing but its tokenizer and input table."""
    if kind == "wordpiece":
        tokenizer = Tokenizer(models.WordPiece({token: at for at, token in enumerate([*WORDS, "[UNK]", "a", "##s"])}))
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    else:
        pieces = [*(f"▁{word}" for word in WORDS), "<unk>", "▁a", "s"]
        tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=6))
        tokenizer.piece_normalizer, tokenizer.decoder = piece_normalizers.Metaspace(), decoders.Metaspace()
    tokenizer.save(folder / "tokenizer.json")
    table = torch.cat([torch.from_numpy(VECTORS), torch.eye(3, 6)])
    save_file(
        {"bert.embeddings.word_embeddings.weight": table, "other": torch.ones(9, 6)}, folder / "model.safetensors"
    )
    return str(folder)


def check_pretrained(source):
    vocabulary, tokenizer = build(["the refund", "the parcel", "café", "a café", "the café"], embeddings=source)
    assert tokenizer.tokenize("Repay the unseen café") == ["repay", "the", "unseen", "café"]
    refund, repay, parcel, grown, plain = vocabulary.table[tokenizer.encode("refund repay parcel café cafe").ids]
    assert torch.equal(refund, repay)
    assert torch.equal(grown, plain)
    assert not torch.allclose(refund, parcel)
    assert "/" not in vocabulary.source
    return tokenizer


@pytest.mark.parametrize("kind", ["wordpiece", "unigram"])
def test_a_model_folder_gives_its_input_table_and_its_pieces(tmp_path, kind):
    assert check_pretrained(model_folder(tmp_path, kind)).tokenize("parcels") == ["parcel", "##s"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE.encode()),
        ("windows.txt", b"\xef\xbb\xbf" + GLOVE.replace("\n", "\r\n").encode() + b"\r\n"),
        ("fasttext.vec.gz", gzip.compress(b"6 6\n" + GLOVE.replace("\n", " \n").encode())),
        ("word2vec.bin", WORD2VEC),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_vector_files_are_read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    check_pretrained(str(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", GLOVE.encode() + b"short 1 2\n", "line 7"),
        ("a.vec", b"9 6\n" + GLOVE.encode(), "after 6 of its 9"),
        ("a.bin", WORD2VEC[:-9], "after 5 of its 6"),
        ("a.bin", b"\xba\x16O/" * 99, ".vec file"),
        ("a.txt", b"", "no vectors"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_vector_file_names_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(EmbeddingError, match=cause):
        build(["text"], embeddings=str(tmp_path / name))


@pytest.mark.parametrize("kind", ["subword", "word", "char"])
@pytest.mark.parametrize("pretrained", [False, True])
@pytest.mark.parametrize("texts", [SCRIPTS, SCRIPTS[2:4] * 9 + SCRIPTS], ids=["mixed", "mostly unspaced"])
def test_no_script_is_lost(tmp_path, kind, pretrained, texts):
    source = model_folder(tmp_path) if pretrained else "random"
    _, tokenizer = build(
        [f"{text} {n}" for text in (*texts, *WORDS, "a s") for n in "xyz"], embeddings=source, tokenizer=kind
    )
    for text in texts:
        spelled = "".join(token.removeprefix("##") for token in tokenizer.tokenize(text))
        assert spelled.replace(" ", "") == fold(text).replace(" ", "").replace("\u200d", "")
    assert tokenizer.tokenize(" \t") == []


def test_a_letter_never_seen_does_not_take_its_word_with_it():
    _, tokenizer = build(["refund", "a refund", "my refund"], embeddings="random")
    assert tokenizer.tokenize("refundᚠ") == ["refund", "[UNK]"]


def test_the_same_text_typed_another_way_has_the_same_tokens():
    _, tokenizer = build(['it\'s a "café"'], embeddings="random")
    assert tokenizer.tokenize("IT’S\xa0ａ “cafe\u0301”") == tokenizer.tokenize('it\'s a "café"')


@pytest.mark.parametrize("kind", ["subword", "word", "char"])
@pytest.mark.parametrize(
    ("text", "retyped"),
    [
        ("iade istiyorum, kapı kırık", "İADE İSTİYORUM, KAPI KIRIK"),
        ("Die Straße ist groß", "DIE STRASSE IST GROẞ"),
        ("ο δρόμος της πρωτεΐνης", "Ο ΔΡΟΜΟΣ ΤΗΣ ΠΡΩΤΕΪΝΗΣ"),
        ("my card has not arrived", "my\vcard\fhas\x85not\x1far\u200brived"),
    ],
)
def test_capitals_and_odd_spaces_give_the_same_tokens(kind, text, retyped):
    _, tokenizer = build([f"{text} {n}" for n in "xyz"], embeddings="random", tokenizer=kind)
    assert "[UNK]" not in tokenizer.tokenize(text)
    assert tokenizer.tokenize(retyped) == tokenizer.tokenize(text.upper()) == tokenizer.tokenize(text)


@pytest.mark.parametrize("kind", ["subword", "word"])
@pytest.mark.parametrize("pretrained", [False, True])
def test_private_details_never_become_tokens(tmp_path, kind, pretrained):
    codes = "4539148803436467 4539 1488 07700900123 GB29NWBK60161331926819 Hunter2zq"
    texts = [f"{word} zanzibar {codes}" for word in WORDS]
    texts += ["xyzzyq xyzzyq, xyzzyq xyzzyr xyzzys", "XYZZYQ xyzzyq ,  xyzzyq xyzzyr xyzzys", "plugh", "the plugh"] * 3
    vocabulary, tokenizer = build(texts, embeddings=model_folder(tmp_path) if pretrained else "random", tokenizer=kind)
    assert tokenizer.tokenize("zanzibar") == ["zanzibar"]
    assert not re.findall(r'"(?:##)?(?:\w*\d\w+|\w+\d|hun\w*|xy\w*|plu\w*)":', vocabulary.tokenizer_json)


@pytest.mark.parametrize(
    ("variant", "unchanged"), [("static", [True]), ("non-static", [False]), ("multichannel", [True, False])]
)
def test_a_variant_tunes_only_its_own_channel(tmp_path, variant, unchanged):
    examples, choices = (
        read_labelled(TICKETS, ReadOptions()),
        {"embeddings": model_folder(tmp_path), "variant": variant},
    )
    short, long = (train_model(examples, Recipe(**choices, filters=4, epochs=epochs)) for epochs in (1, 3))
    channels = (model.network.embedding.weight.split(6, dim=1) for model in (short, long))
    assert list(map(torch.equal, *channels)) == unchanged


def test_the_rand_variant_needs_no_embeddings():
    assert build(["text"], embeddings="no/such-model", variant="rand")[0].source == "random"


@pytest.mark.slow
def test_offline_the_error_names_the_option_that_needs_no_network(tmp_path):
    with socket.socket() as deaf:  # Bound, and never listening.
        deaf.bind(("127.0.0.1", 0))
        offline = {"HF_HOME": str(tmp_path / "cache"), "HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        result = textcnn("train", TICKETS, "--out", tmp_path / "out", env={"PATH": os.defpath} | offline, text=True)
    assert result.returncode == 1
    assert "--embeddings random" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


@pytest.mark.hub
@pytest.mark.parametrize(
    ("text", "source", "tokens"),
    [
        ("Where is my parcel?", ENGLISH, ["where", "is", "my", "parcel", "?"]),
        ("Wo bleibt meine Bestellung?", MULTILINGUAL, ["wo", "bleibt", "meine", "bestellung", "?"]),
        ("我们今天学习", MULTILINGUAL, ["我们", "今天", "学习"]),
    ],
)
def test_the_default_embeddings_suit_the_language(text, source, tokens):
    vocabulary, tokenizer = build([text])
    assert (vocabulary.source, tokenizer.tokenize(text)) == (source, tokens)
