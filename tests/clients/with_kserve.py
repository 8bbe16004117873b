"""Run in kserve's own environment: PROTOCOL ADDRESS TEXT... Prints what the client made of the server."""

import asyncio
import json
import sys

import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig

protocol, address, *texts = sys.argv[1:]


def request(model, name, data):
    if protocol == "v1":
        return {"instances" if name == "text" else name: texts}
    return InferRequest(model, [InferInput(name, [len(texts)], "BYTES", data)])


def answer_of(reply):
    if protocol == "v1":
        predictions = reply["predictions"]
        labels, rows = (
            [each["label"] for each in predictions],
            [[*each["probabilities"].values()] for each in predictions],
        )
    else:
        labels, rows = (reply.get_output_by_name(name).as_numpy().tolist() for name in ("label", "probabilities"))
    return {"labels": [each if isinstance(each, str) else each.decode() for each in labels], "probabilities": rows}


async def main():
    over_grpc = protocol == "grpc"
    base = [] if over_grpc else [f"http://{address}"]
    async with (
        InferenceGRPCClient(address) if over_grpc else InferenceRESTClient(RESTConfig(protocol=protocol)) as client
    ):

        async def infer(model, name="text", data=texts):
            return await client.infer(*base, request(model, name, data), *[] if over_grpc else [model])

        assert await client.is_server_live(*base)
        assert protocol == "v1" or await client.is_server_ready(*base)
        assert await client.is_model_ready(*base, "tickets")
        replies = [await infer("tickets"), await infer("tickets", data=np.array(texts, dtype=object))]
        errors = await asyncio.gather(infer("nope"), infer("tickets", "words"), return_exceptions=True)
    print(json.dumps({"answers": list(map(answer_of, replies)), "errors": list(map(str, errors))}))


asyncio.run(main())
