"""Give someone's ONNX graph our input and output, and leave the rest of it as it is."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
import onnx_ir
from onnx import TensorProto, helper

from textcnn_export.graph import serialize
from textcnn_model.errors import ForeignModelError, listing, one_line
from textcnn_model.runtime.session import INPUT_NAME, OUTPUT_NAME

OutputActivation = Literal["Softmax", "Sigmoid", "Identity"]

_PREFIX = "imported/"  # Keeps its names clear of ours.
_MASK, _SEGMENTS = "attention_mask", "token_type_ids"
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)


class ForeignGraph:
    def __init__(self, path: Path, output_name: str | None, constants: Mapping[str, float]) -> None:
        try:
            self._model = onnx.load(path)  # This gathers external weights in, from the file's own folder only.
        except Exception as error:  # protobuf's and onnx's errors share no narrower base.
            raise ForeignModelError(f"cannot read {path} as ONNX: {one_line(error)}") from error
        graph = self._model.graph
        weights = {each.name for each in graph.initializer}
        # Unread inputs are dropped. A subgraph may read one too, so with any of those, all are kept.
        nested = any(each.HasField("g") for node in graph.node for each in node.attribute)
        read = {each.name for each in graph.input} if nested else {name for node in graph.node for name in node.input}
        self._inputs = {each.name: each.type.tensor_type for each in graph.input if each.name in read - weights}
        self._constants = constants
        if unknown := constants.keys() - self._inputs.keys():
            raise ForeignModelError(f"--input names {listing(unknown)}, but the inputs are {listing(self._inputs)}")
        free = [name for name in self._inputs if name not in (_MASK, _SEGMENTS, *constants)]
        if len(free) != 1:
            raise ForeignModelError(
                f"one input must take token ids, and this graph has {listing(free) or 'none'}; "
                "give any other a value, such as --input keep_prob=1"
            )
        [self._ids_name] = free
        ids = self._inputs[self._ids_name]
        self.sizes = [dim.dim_value if dim.dim_value > 0 else None for dim in ids.shape.dim] or [None, None]
        if len(self.sizes) != 2 or ids.elem_type == TensorProto.STRING:
            raise ForeignModelError(f"the input {self._ids_name!r} should be token ids, as [batch, time]")
        outputs = [each.name for each in graph.output if each.type.tensor_type.elem_type in _FLOATS]
        chosen = [name for name in outputs if output_name in (name, None)]
        if len(chosen) != 1:
            raise ForeignModelError(f"choose the output with the scores, from {listing(outputs)}, with --output-name")
        [self._output_name] = chosen

    def wrapped(
        self, pad_id: int, time_first: bool, width: int | None = None, activation: OutputActivation = "Identity"
    ) -> bytes:
        """`width` is the number of scores for a text. Without it, they keep the shape that the graph gives them."""
        model = onnx.compose.add_prefix(self._model, _PREFIX)
        graph, nodes = model.graph, _Nodes()
        ids = nodes.add("Transpose", INPUT_NAME) if time_first else INPUT_NAME
        for name, kind in self._inputs.items():
            nodes.add("Cast", self._feed(name, ids, pad_id, nodes), to=kind.elem_type, output=_PREFIX + name)
        nodes.list += graph.node
        scores = nodes.add("Cast", _PREFIX + self._output_name, to=TensorProto.FLOAT)
        if width is not None:
            scores = nodes.add("Reshape", scores, nodes.constant(np.array([-1, width])))
        scores = nodes.add(activation, scores)
        if width == 1:
            scores = nodes.add("Concat", nodes.add("Sub", nodes.constant(np.float32(1)), scores), scores, axis=1)
        nodes.add("Identity", scores, output=OUTPUT_NAME)
        sizes = self.sizes[::-1] if time_first else self.sizes
        shape = [size or name for size, name in zip(sizes, ("batch", "time"), strict=True)]
        inputs = [helper.make_tensor_value_info(INPUT_NAME, TensorProto.INT64, shape)]
        outputs = [helper.make_tensor_value_info(OUTPUT_NAME, TensorProto.FLOAT, None)]
        graph.CopyFrom(helper.make_graph(nodes.list, "imported", inputs, outputs, graph.initializer))
        model.ir_version = max(model.ir_version, 4)  # Before that, every weight had to be an input too.
        model.doc_string = ""
        del model.metadata_props[:]
        return serialize(onnx_ir.from_proto(model))

    def _feed(self, name: str, ids: str, pad_id: int, nodes: "_Nodes") -> str:
        if name in self._constants:
            return nodes.constant(np.full([1] * len(self._inputs[name].shape.dim), self._constants[name]))
        if name == _MASK:
            return nodes.add("Not", nodes.add("Equal", ids, nodes.constant(np.int64(pad_id))))
        return nodes.add("Sub", ids, ids) if name == _SEGMENTS else ids


class _Nodes:
    def __init__(self) -> None:
        self.list: list[onnx.NodeProto] = []

    def add(self, operator: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        output = output or f"{operator}_{len(self.list)}"
        self.list.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        return self.add("Constant", value=onnx.numpy_helper.from_array(np.asarray(value)))
