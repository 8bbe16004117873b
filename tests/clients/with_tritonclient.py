"""Run in tritonclient's own environment: PROTOCOL ADDRESS TEXT... Prints what the client made of the server."""

import importlib
import json
import sys

import numpy as np
from tritonclient.utils import InferenceServerException

protocol, address, *texts = sys.argv[1:]
triton = importlib.import_module(f"tritonclient.{protocol}")
client = triton.InferenceServerClient(address)
assert client.is_server_live()
assert client.is_server_ready()
assert client.is_model_ready("tickets")
assert "binary_tensor_data" in str(client.get_server_metadata())
assert "probabilities" in str(client.get_model_metadata("tickets"))


def tensor(shape, name="text"):
    data = np.array(texts, dtype=object).reshape(shape)
    return [triton.InferInput(name, list(data.shape), "BYTES").set_data_from_numpy(data)]


def error_of(*arguments, **options):
    try:
        client.infer(*arguments, **options)
    except InferenceServerException as error:
        return error.message()


named = [triton.InferRequestedOutput("probabilities"), triton.InferRequestedOutput("label")]
results = [client.infer("tickets", tensor(-1)), client.infer("tickets", tensor((-1, 1)), outputs=named)]
answers = [
    {
        "labels": [each.decode() for each in result.as_numpy("label")],
        "probabilities": result.as_numpy("probabilities").tolist(),
    }
    for result in results
]
print(
    json.dumps({"answers": answers, "errors": [error_of("nope", tensor(-1)), error_of("tickets", tensor(-1, "words"))]})
)
