"""Requests in the Open Inference Protocol."""

import struct

from open_inference.grpc import protocol

TEXTS = ["I was charged twice", 'Wo ist mein "Päckchen" 📦', ""]


def tensor(texts=TEXTS, **changes):
    return {"name": "text", "datatype": "BYTES", "shape": [len(texts)], "data": texts} | changes


def framed(texts):
    return b"".join(struct.pack("<I", len(text.encode())) + text.encode() for text in texts)


def rpc_request(texts=TEXTS, model="tickets", **more):
    inputs = [{"name": "text", "datatype": "BYTES", "shape": [len(texts)]}]
    return protocol.ModelInferRequest(model_name=model, inputs=inputs, raw_input_contents=[framed(texts)], **more)
