"""Triton, through PyTriton, with its dynamic batcher."""

import os
import sys
import sysconfig
from pathlib import Path
from typing import Any

import numpy as np
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig

from benchmarks.baseline import SortedGraph

# Triton embeds Python, and must find the library of this very one.
os.environ["LD_LIBRARY_PATH"] = sysconfig.get_config_var("LIBDIR")
model = SortedGraph(Path(sys.argv[1]))
labels = np.array([label.encode() for label in model.labels])


@batch
def infer(text: Any) -> dict[str, Any]:
    probabilities = model.predict_proba([each.decode() for each in text[:, 0]])
    return {"label": labels[probabilities.argmax(axis=1)][:, None], "probabilities": probabilities}


config = TritonConfig(http_address="127.0.0.1", http_port=int(sys.argv[2]), allow_grpc=False, allow_metrics=False)
with Triton(config=config) as triton:
    triton.bind(
        model_name="model",
        infer_func=infer,
        inputs=[Tensor(name="text", dtype=bytes, shape=(1,))],
        outputs=[
            Tensor(name="label", dtype=bytes, shape=(1,)),
            Tensor(name="probabilities", dtype=np.float32, shape=(-1,)),
        ],
        config=ModelConfig(max_batch_size=256),
    )
    triton.serve()
