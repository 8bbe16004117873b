"""Some texts as a request in each protocol, to a model named `model`."""

import json
import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Post(NamedTuple):
    path: str
    body: bytes
    headers: dict[str, str]

    def on_the_wire(self) -> bytes:
        headers = {"Host": "127.0.0.1", "Content-Length": len(self.body)} | self.headers
        lines = [f"POST {self.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        return "\r\n".join(lines).encode() + self.body


Protocol = Callable[[list[str]], Post]


def native(texts: list[str], **options: object) -> Post:
    return _json("/predict", ({"text": texts[0]} if len(texts) == 1 else {"texts": texts}) | options)


def kserve_v1(texts: list[str]) -> Post:
    return _json("/v1/models/model:predict", {"instances": texts})


def hugging_face(texts: list[str]) -> Post:
    return _json("/models/model", {"inputs": texts})


def open_inference(texts: list[str]) -> Post:
    return _json("/v2/models/model/infer", {"inputs": [tensor(texts) | {"data": texts}]})


def open_inference_binary(texts: list[str]) -> Post:
    raw = framed(texts)
    inputs = [tensor(texts) | {"parameters": {"binary_data_size": len(raw)}}]
    head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    return Post("/v2/models/model/infer", head + raw, {"Inference-Header-Content-Length": str(len(head))})


def tensor(texts: list[str]) -> dict[str, object]:
    return {"name": "text", "datatype": "BYTES", "shape": [len(texts), 1]}


def framed(texts: list[str]) -> bytes:
    return b"".join(struct.pack("<I", len(each)) + each for each in map(str.encode, texts))


def in_runs(texts: list[str], size: int) -> list[list[str]]:
    return [texts[start : start + size] for start in range(0, len(texts) - size + 1, size)]


def write_posts(file: Path, texts: list[str], per_request: int, protocol: Protocol = native) -> Path:
    """For post.lua: each request after a line with its length."""
    requests = (protocol(run).on_the_wire() for run in in_runs(texts, per_request))
    file.write_bytes(b"".join(b"%d\n%s" % (len(each), each) for each in requests))
    return file


def _json(path: str, body: object) -> Post:
    return Post(path, json.dumps(body).encode(), {"Content-Type": "application/json"})
