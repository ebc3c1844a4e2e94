import numpy as np
import onnx
from onnx import helper, numpy_helper

from engine.frontend.network import onnx_session
from engine.training.quantising import quantise

WIDTH = 160


def write_layer(file, rng):
    """A frame beside the one before it, times a matrix, plus a bias."""
    arrays = {"weights": rng.normal(size=(2 * WIDTH, WIDTH)), "bias": rng.normal(size=WIDTH) * 10}
    arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
    arrays |= {"zero": np.array([0]), "last": np.array([-1]), "time": np.array([1])}
    nodes = [
        helper.make_node("Concat", ["memory", "frames"], ["joined"], axis=1),
        helper.make_node("Slice", ["joined", "zero", "last", "time"], ["before"]),
        helper.make_node("Concat", ["frames", "before"], ["seen"], axis=2),
        helper.make_node("MatMul", ["seen", "weights"], ["product"]),
        helper.make_node("Add", ["bias", "product"], ["out"]),
    ]
    frames, memory, out = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", length, WIDTH])
        for name, length in (("frames", "time"), ("memory", 1), ("out", "time"))
    )
    constants = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    graph = helper.make_graph(nodes, "layer", [frames, memory], [out], constants)
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)]), file)


def test_integers_give_nearly_the_same_and_exactly_the_same_in_any_chunks(tmp_path):
    rng, file = np.random.default_rng(0), tmp_path / "layer.onnx"
    write_layer(file, rng)
    examples, frames = rng.normal(1, 1, (2, 1, 2000, WIDTH)).astype(np.float32)

    def run(first, end):
        memory = frames[:, first - 1 : first]
        return onnx_session(file).run(None, {"frames": frames[:, first:end], "memory": memory})[0][0]

    exact, size = run(1, 100), file.stat().st_size
    quantise(file, [{"frames": examples}])
    assert file.stat().st_size < size / 3
    assert np.linalg.norm(run(1, 100) - exact) < 0.02 * np.linalg.norm(exact)
    np.testing.assert_allclose(np.vstack([run(1, 8), run(8, 100)]), run(1, 100), atol=1e-4)
