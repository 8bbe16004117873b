"""Other projects' ways of cutting up a text, as `tokenizers` pipelines that keep their very ids."""

from pathlib import Path
from typing import NamedTuple, get_args

from tokenizers import CompiledTokenizer, Regex, Tokenizer, models, normalizers, pre_tokenizers

from textcnn_export.importing.files import Vocabulary
from textcnn_export.importing.settings import NO_TOKEN, ImportOptions, Splitter
from textcnn_model.errors import ForeignModelError, listing, one_line

SPLITTERS: tuple[str, ...] = get_args(Splitter)
_USUAL_NAMES = {"pad": ("pad", "padding"), "unk": ("unk", "unknown", "oov")}
_FINAL_SIGMA = r"(?<=\p{Cased}\p{Case_Ignorable}*)Σ(?!\p{Case_Ignorable}*\p{Cased})"
_STAND_IN = "\0stand-in"
# torchtext runs clean_str on each word, and never splits again: "didn't" is the one token "did n't", and "." is "".
_WORD_BY_WORD = "clean_str, word by word"
# Where a token can be empty, each carries the separator before it.
_TOKEN_STARTS = {"space": " ", _WORD_BY_WORD: "\n"}


class Tokenizing(NamedTuple):
    tokenizer: Tokenizer
    compiled: CompiledTokenizer
    size: int  # Of the original's vocabulary. An id from here up is one of ours, with no row in its embedding.
    pad_id: int
    unknown_id: int | None


def lowercases(settings: ImportOptions) -> bool:
    return settings.tokenizer in ("clean_str", "basic_english") if settings.lowercase is None else settings.lowercase


def build_tokenizing(settings: ImportOptions, vocabulary: Vocabulary | None) -> Tokenizing:
    if settings.tokenizer is None:
        raise ForeignModelError(f"say how texts were cut up: --preset, or --tokenizer {'|'.join(SPLITTERS)}|FILE")
    if settings.tokenizer not in SPLITTERS:
        return _from_file(settings, vocabulary)
    if vocabulary is None:
        raise ForeignModelError(f"--tokenizer {settings.tokenizer} needs --vocab")
    pad_id, unknown_id = _id_of("pad", settings.pad_token, vocabulary), _id_of("unk", settings.unk_token, vocabulary)
    splitter = settings.tokenizer
    if splitter == "clean_str" and any(" " in token.strip() for token in vocabulary.ids):
        splitter = _WORD_BY_WORD
    ids = {_TOKEN_STARTS.get(splitter, "") + token: index for token, index in vocabulary.ids.items()}
    unknown = next((token for token, index in ids.items() if index == unknown_id), _STAND_IN)
    tokenizer = Tokenizer(models.WordLevel(ids | {unknown: unknown_id}, unknown))
    lower = _lowercasing(vocabulary) if lowercases(settings) else []
    cleaning, tokenizer.pre_tokenizer = _pipeline(splitter, lower)
    tokenizer.normalizer = normalizers.Sequence([*_stripping(settings), *cleaning])
    return Tokenizing(tokenizer, tokenizer.compile(), vocabulary.size, pad_id, unknown_id)


def _pipeline(
    splitter: str, lower: list[normalizers.Normalizer]
) -> tuple[list[normalizers.Normalizer], pre_tokenizers.PreTokenizer]:
    if splitter == "char":
        return lower, pre_tokenizers.FixedLength(1)
    if splitter == "space":
        return [*lower, normalizers.Prepend(" ")], pre_tokenizers.Split(Regex(" [^ ]*"))
    if splitter == _WORD_BY_WORD:
        words = [normalizers.Strip(), normalizers.Replace(Regex(r"\s+"), "\n"), normalizers.Prepend("\n")]
        tidying = _replacing({Regex(" *\n *"): "\n", Regex(r" +\z"): "", Regex("  +"): " "})
        return [*lower, *words, *_clean_str(), *tidying], pre_tokenizers.Split(Regex("\n[^\n]*"))
    if splitter == "clean_str":
        return [*_clean_str(), *lower], pre_tokenizers.WhitespaceSplit()
    if splitter == "basic_english":
        marks = _replacing({'"': "", "<br />": " ", ";": " ", ":": " ", **{mark: f" {mark} " for mark in "'.,()!?"}})
        return [*lower, *marks], pre_tokenizers.WhitespaceSplit()
    return lower, pre_tokenizers.WhitespaceSplit()


def _clean_str() -> list[normalizers.Normalizer]:
    """Its tokens for brackets and question marks really do start with a backslash."""
    return _replacing(
        {
            Regex("[^A-Za-z0-9(),!?'` \n]+"): " ",
            **{ending: f" {ending}" for ending in ("'s", "'ve", "n't", "'re", "'d", "'ll")},
            **{mark: f" {mark} " for mark in ",!"},
            **{mark: f" \\{mark} " for mark in "()?"},
        }
    )


def _replacing(replacements: dict[str | Regex, str]) -> list[normalizers.Normalizer]:
    return [normalizers.Replace(pattern, content) for pattern, content in replacements.items()]


def _lowercasing(vocabulary: Vocabulary) -> list[normalizers.Normalizer]:
    """As Python's `lower`, which gives a sigma at the end of a word its final form."""
    if any("ς" in token for token in vocabulary.ids):
        return [normalizers.Replace(Regex(_FINAL_SIGMA), "ς"), normalizers.Lowercase()]
    return [normalizers.Lowercase()]


def _stripping(settings: ImportOptions) -> list[normalizers.Normalizer]:
    if settings.strip == "none":
        return []
    return [normalizers.Strip(settings.strip != "right", settings.strip != "left")]


def _from_file(settings: ImportOptions, given: Vocabulary | None) -> Tokenizing:
    path = Path(str(settings.tokenizer))
    if settings.unk_token not in (None, NO_TOKEN):
        raise ForeignModelError(f"{path} names its own unknown token; leave out --unk-token and --unk-id")
    try:
        tokenizer = Tokenizer.from_file(path)
        own = [tokenizer.normalizer] if tokenizer.normalizer else []
        lower = [normalizers.Lowercase()] if settings.lowercase else []
        tokenizer.normalizer = normalizers.Sequence([*_stripping(settings), *lower, *own])
        compiled = tokenizer.compile()
    except (OSError, ValueError) as error:
        raise ForeignModelError(
            f"--tokenizer {path} is neither one of {', '.join(SPLITTERS)} nor a tokenizer.json ({one_line(error)})"
        ) from error
    ids = compiled.get_vocab()
    vocabulary = Vocabulary(ids, max(ids.values()) + 1)
    if given is not None and not given.ids.items() <= ids.items():
        raise ForeignModelError(f"--vocab disagrees with the vocabulary in {path}; leave it out")
    pad = tokenizer.padding.pad_id if settings.pad_token is None and tokenizer.padding else settings.pad_token
    unknown_id = ids.get(getattr(tokenizer.model, "unk_token", None) or _STAND_IN)
    return Tokenizing(tokenizer, compiled, vocabulary.size, _id_of("pad", pad, vocabulary), unknown_id)


def _id_of(role: str, token: str | int | None, vocabulary: Vocabulary) -> int:
    if token == NO_TOKEN:
        return vocabulary.size
    if isinstance(token, int):
        return token
    if token is None:
        usual = [each for each in vocabulary.ids if _is_usual(each, role)]
        if len(usual) != 1:
            found = f"it could be {listing(usual)}" if usual else "none has a usual name"
            raise ForeignModelError(
                f"which is the {role} token? In the vocabulary, {found}; "
                f"give --{role}-token, --{role}-id, or --{role}-token {NO_TOKEN}"
            )
        [token] = usual
    if token not in vocabulary.ids:
        raise ForeignModelError(f"--{role}-token {token!r} is not in the vocabulary; give another, or --{role}-id")
    return vocabulary.ids[token]


def _is_usual(token: str, role: str) -> bool:
    """Such as <pad>, [PAD] or _pad_. A bare "pad" is a word."""
    bare = token.strip("<>[]_")
    return bare != token and bare.lower() in _USUAL_NAMES[role] and token[0] in "<[_"
