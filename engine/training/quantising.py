"""Turn an exported network's large matrix products into integer ones, which take less than half the time."""

from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from engine.frontend.features import Floats

_LEAST_WEIGHTS = 40_000
_MOST_WEIGHT = 63
"""Seven bits. With eight, sums overflow on processors that have AVX2 and no VNNI, which would then score otherwise."""
_CLIPPED_PERCENT = 0.001
_DAMPING = 0.01
_RUNTIME = "com.microsoft"


def quantise(file: Path, examples: Iterable[Mapping[str, Floats]]) -> None:
    """`examples` are inputs by name, and any that they lack is zeros.

    Each product's input gets one fixed scale, so that a frame's result depends neither on its chunk nor on its batch.
    """
    model = onnx.load(file)
    graph = model.graph
    arrays = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
    products = [
        node
        for node in graph.node
        if node.op_type == "MatMul" and np.size(arrays.get(node.input[1], ())) >= _LEAST_WEIGHTS
    ]
    seen = _values_of(file, sorted({node.input[0] for node in products}), examples)
    makers = {made: node for node in graph.node for made in node.output}
    sums = ((node, *sorted(node.input, key=arrays.__contains__)) for node in graph.node if node.op_type == "Add")
    biased = {term: (node.output, bias) for node, term, bias in sums if bias in arrays}

    def in_bytes(source: str, name: str) -> str:
        """Frames are rounded before they are laid side by side, which leaves a quarter as much to copy."""
        maker, rounded = makers.get(source), f"{name}.{source}"
        if maker is None or maker.op_type not in ("Concat", "Slice"):
            makers[rounded] = helper.make_node("QuantizeLinear", [source, f"{name}.step", f"{name}.zero"], [rounded])
        else:
            count = 1 if maker.op_type == "Slice" else len(maker.input)
            inputs = [*(in_bytes(one, name) for one in maker.input[:count]), *maker.input[count:]]
            makers[rounded] = helper.make_node(maker.op_type, inputs, [rounded])
            makers[rounded].attribute.extend(maker.attribute)
        return rounded

    for node in products:
        source, name = node.input
        low, high = np.percentile(seen[source], (_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT))
        step = (high - min(low, 0)) / 255
        steps = np.abs(arrays[name]).max(0) / _MOST_WEIGHT + 1e-12
        arrays |= {
            name: _rounded(arrays[name] / steps, seen[source]),
            f"{name}.steps": steps,
            f"{name}.step": np.array(step, np.float32),
            f"{name}.zero": np.array(round(-min(low, 0) / step), np.uint8),
        }
        outputs, bias = biased.get(node.output[0], (node.output, ""))
        inputs = [in_bytes(source, name), name, f"{name}.step", f"{name}.steps", f"{name}.zero", "", bias]
        makers[outputs[0]] = helper.make_node("MatMulIntegerToFloat", inputs, outputs, domain=_RUNTIME)
    nodes = _needed([output.name for output in graph.output], makers)
    graph.ClearField("node")
    graph.node.extend(nodes)
    del graph.initializer[:]
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    model.opset_import.append(helper.make_opsetid(_RUNTIME, 1))
    onnx.save(model, file)


def _needed(outputs: list[str], makers: Mapping[str, onnx.NodeProto]) -> list[onnx.NodeProto]:
    """The nodes that the outputs depend on, each after its inputs. Every node has one output."""
    needs: dict[str, list[str]] = {}
    while outputs:
        if (name := outputs.pop()) in makers and name not in needs:
            needs[name] = list(makers[name].input)
            outputs += needs[name]
    return [makers[name] for name in TopologicalSorter(needs).static_order() if name in makers]


def _values_of(file: Path, names: list[str], examples: Iterable[Mapping[str, Floats]]) -> dict[str, Floats]:
    """What these tensors hold, with a row for each frame of the examples."""
    model = onnx.load(file)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session, runs = onnxruntime.InferenceSession(model.SerializeToString()), []
    for example in examples:
        count = len(next(iter(example.values())))
        lacking = (one for one in session.get_inputs() if one.name not in example)
        zeros = {one.name: np.zeros([count, *one.shape[1:]], np.float32) for one in lacking}
        runs.append([values.reshape(-1, values.shape[-1]) for values in session.run(names, {**example, **zeros})])
    return dict(zip(names, map(np.concatenate, zip(*runs, strict=True)), strict=True))


def _rounded(weights: Floats, inputs: Floats) -> NDArray[np.int8]:
    """Round one input's weights at a time, and move the later ones to make up for it (Frantar et al., 2023)."""
    moments = (inputs.T @ inputs).astype(np.float64)
    moments += _DAMPING * moments.diagonal().mean() * np.eye(len(moments))
    factor = np.linalg.cholesky(np.linalg.inv(moments))
    left = weights.astype(np.float64)
    for row in range(len(left)):
        error = left[row] - left[row].round().clip(-_MOST_WEIGHT, _MOST_WEIGHT)
        left[row:] -= np.outer(factor[row:, row] / factor[row, row], error)
    return left.round().astype(np.int8)
