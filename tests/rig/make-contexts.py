# /// script
# requires-python = ">=3.11"
# dependencies = ["numpy", "onnx", "onnxruntime==1.32.0", "onnxruntime-qnn==2.7.0"]
# ///
"""Compiles a tiny transformer with real QNN, into context binaries shaped like a language model's. x86-64 only.

    uv run tests/rig/make-contexts.py FOLDER

Each has a graph for prompts and one for single tokens, with a key-value cache as input and shared weights.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import onnxruntime_qnn
from onnx import TensorProto, helper, numpy_helper

CHIPS = {"v68.bin": 39, "v79.bin": 69}
WIDTH, PAST, VOCABULARY = 64, 128, 512


def transformer(tokens):
    random, nodes, weights = np.random.default_rng(0), [], []

    def op(kind, *inputs, name=None, **attributes):
        nodes.append(helper.make_node(kind, inputs, [name or f"{kind}_{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def weight(*shape):
        weights.append(numpy_helper.from_array(random.normal(0, 0.02, shape).astype("f4"), f"w{len(weights)}"))
        return weights[-1].name

    x = op("Gather", weight(VOCABULARY, WIDTH), "input_ids")
    query, key, value = (op("MatMul", x, weight(WIDTH, WIDTH), name=name) for name in ("q", "key_out", "value_out"))
    keys = op("Transpose", op("Concat", "key_in", key, axis=1), perm=[0, 2, 1])
    attended = op("MatMul", op("Softmax", op("MatMul", query, keys)), op("Concat", "value_in", value, axis=1))
    op("MatMul", op("Add", x, attended), weight(WIDTH, VOCABULARY), name="logits")
    inputs = [helper.make_tensor_value_info("input_ids", TensorProto.INT32, [1, tokens])]
    inputs += [helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, PAST, WIDTH]) for n in ("key_in", "value_in")]
    outputs = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in ("logits", "key_out", "value_out")]
    graph = helper.make_graph(nodes, f"ar{tokens}", inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def compile_for(soc_model, scratch):
    options = {"backend_path": str(QNN / "libQnnHtp.so"), "soc_model": str(soc_model), "vtcm_mb": "8"}
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == "QNNExecutionProvider"]
    sessions = []
    for tokens in (32, 1):
        onnx.save(transformer(tokens), path := scratch / f"ar{tokens}.onnx")
        settings = onnxruntime.SessionOptions()
        settings.add_session_config_entry("ep.context_enable", "1")
        settings.add_session_config_entry("ep.share_ep_contexts", "1")
        settings.add_session_config_entry("ep.stop_share_ep_contexts", str(int(tokens == 1)))
        settings.add_provider_for_devices(devices, options)
        sessions.append(onnxruntime.InferenceSession(path, settings))
    (binary,) = scratch.glob("*.bin")
    return binary


QNN = Path(onnxruntime_qnn.__file__).parent
onnxruntime.register_execution_provider_library("QNNExecutionProvider", str(QNN / "libonnxruntime_providers_qnn.so"))
folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for name, soc_model in CHIPS.items():
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(compile_for(soc_model, Path(scratch)), folder / name)
