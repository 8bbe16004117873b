"""A frozen BERT-type sentence encoder, on PyTorch's own transformer layers."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

import msgspec
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer, Truncation
from torch import Tensor, nn

from textcnn_model.errors import EmbeddingError, one_line
from textcnn_model.training.hub import TOKENIZER, WEIGHTS, model_file, public_name

MAX_TOKENS = 128
DEPTHS = 3  # A text is pooled after each third of the layers. Earlier ones keep more of its wording.
_MAX_CHARACTERS = 16 * MAX_TOKENS
_TOKENS_PER_BATCH = {"cpu": 2**10, "cuda": 2**15}
_BERT_NAMES = {
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


class _Config(msgspec.Struct):
    model_type: Literal["bert", "roberta", "xlm-roberta"]
    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_hidden_layers: int
    hidden_act: Literal["gelu", "relu"] = "gelu"
    position_embedding_type: Literal["absolute"] = "absolute"
    layer_norm_eps: float = 1e-12
    pad_token_id: int = 0


class SentenceEncoder:
    def __init__(self, model: str, device: torch.device, dtype: torch.dtype | None = None) -> None:
        self.name, self._device = public_name(model), device
        self._dtype = dtype or (torch.bfloat16 if _has_fast_bfloat16(device) else torch.float32)
        # The E5 models were trained with this before every text.
        self._prefix = "query: " if re.search(r"(^|[/-])e5-", self.name) else ""
        try:
            self._config = config = msgspec.json.decode(model_file(model, "config.json").read_bytes(), type=_Config)
            self._tokenizer = Tokenizer.from_file(model_file(model, TOKENIZER)).compile()
            weights = {_plain_name(name): each for name, each in load_file(model_file(model, WEIGHTS)).items()}
            self._words = weights["embeddings.word_embeddings.weight"]
            first = 0 if config.model_type == "bert" else config.pad_token_id + 1
            self._positions = weights["embeddings.position_embeddings.weight"][first : first + MAX_TOKENS]
            self._positions = self._positions + weights["embeddings.token_type_embeddings.weight"][0]
            self._norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
            self._norm.load_state_dict({part: weights[f"embeddings.LayerNorm.{part}"] for part in ("weight", "bias")})
            self._layers = [self._layer(weights, index) for index in range(config.num_hidden_layers)]
        except (ValueError, KeyError, RuntimeError, SafetensorError) as error:
            raise EmbeddingError(
                f"{model} is not a BERT or RoBERTa encoder that can be read ({one_line(error)[:200]}); "
                "choose another --teacher"
            ) from error
        self.width = config.hidden_size
        file = model_file(model, WEIGHTS).resolve()
        identity = (self.name, file, file.stat().st_size, file.stat().st_mtime_ns, self._dtype, DEPTHS, MAX_TOKENS)
        self.fingerprint = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        texts = [self._prefix + text[:_MAX_CHARACTERS] for text in texts]
        encodings = self._tokenizer.encode_batch(texts, padding=None, truncation=Truncation(len(self._positions)))
        return [encoding.ids or [self._config.pad_token_id] for encoding in encodings]

    @torch.no_grad()
    def encode(self, texts: Sequence[str], on_progress: Callable[[int], object] = lambda _: None) -> Tensor:
        """[texts, depths, width]: the mean over a text's tokens, with the last layer's last."""
        token_ids, by_length = self.token_ids(texts), defaultdict(list)
        for row, ids in enumerate(token_ids):  # Texts of one length need no padding, and so no mask.
            by_length[len(ids)].append(row)
        vectors = torch.empty(len(texts), DEPTHS, self.width)
        for length, rows in by_length.items():
            size = _TOKENS_PER_BATCH[self._device.type] // length
            for batch in (rows[start : start + size] for start in range(0, len(rows), size)):
                vectors[batch] = self._pooled(torch.tensor([token_ids[row] for row in batch]))
                on_progress(len(batch))
        return vectors

    def _pooled(self, token_ids: Tensor) -> Tensor:
        hidden = self._norm((self._words[token_ids] + self._positions[: token_ids.shape[1]]).float())
        hidden, means = hidden.to(self._device, self._dtype), []
        for layer in self._layers:
            hidden = layer(hidden)
            means.append(hidden.mean(dim=1, dtype=torch.float32))
        return torch.stack([means[(len(means) * depth - 1) // DEPTHS] for depth in range(1, DEPTHS + 1)], 1).cpu()

    def _layer(self, weights: dict[str, Tensor], index: int) -> nn.Module:
        config, prefix, state = self._config, f"encoder.layer.{index}", {}
        for part in ("weight", "bias"):
            projections = [weights[f"{prefix}.attention.self.{each}.{part}"] for each in ("query", "key", "value")]
            state[f"self_attn.in_proj_{part}"] = torch.cat(projections)
            state |= {f"{ours}.{part}": weights[f"{prefix}.{theirs}.{part}"] for ours, theirs in _BERT_NAMES.items()}
        sizes = (config.hidden_size, config.num_attention_heads, config.intermediate_size)
        layer = nn.TransformerEncoderLayer(*sizes, 0, config.hidden_act, config.layer_norm_eps, True, device="meta")
        layer.load_state_dict(state, assign=True)
        return layer.to(self._device, self._dtype).eval()


def _plain_name(name: str) -> str:
    """Models saved with a head have a prefix, and the oldest ones use TensorFlow's names."""
    return re.sub(r"^(ro)?berta?\.", "", name).replace(".gamma", ".weight").replace(".beta", ".bias")


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
