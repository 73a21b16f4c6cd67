"""ONNX Runtime and OpenVINO as contenders. Both run the same ONNX graph, in float32."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.peers import on_cpu
from benchmarks.timing import Contender

Arrays = Mapping[str, np.ndarray]
Runner = Callable[[], list[np.ndarray]]


def _model(nodes: str, inputs: Arrays, constants: Mapping[str, ArrayLike]) -> bytes:
    import onnx

    graph = onnx.parser.parse_graph(f"workload () => () {{ {nodes} }}")
    for name, array in inputs.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, array.shape))
    read = {name for node in graph.node for name in node.input}
    for name in read & constants.keys():
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(constants[name]), name))
    for name in (name for node in graph.node for name in node.output if name not in read):
        graph.output.add(name=name)
    model = onnx.helper.make_model_gen_version(
        graph, opset_imports=[onnx.helper.make_opsetid("", 19)]
    )
    return onnx.shape_inference.infer_shapes(model).SerializeToString()


def _onnx_runtime(model: bytes, inputs: Arrays) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Its threads would otherwise spin on after its turn, and slow the next contender.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


def _openvino(model: bytes, inputs: Arrays) -> Runner:
    import openvino

    # It would otherwise take bfloat16 where it can, and pin threads that the others need too.
    options = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    core = openvino.Core()
    request = core.compile_model(core.read_model(model), "CPU", options).create_infer_request()
    request.infer(dict(inputs))  # from now on it holds the inputs, and reuses its results' memory
    return lambda: list(request.infer(share_outputs=True).values())


ENGINES = {"ONNX Runtime": ("onnxruntime", _onnx_runtime), "OpenVINO": ("openvino", _openvino)}


def engines(
    nodes: str,
    inputs: Arrays,
    constants: Mapping[str, ArrayLike] | None = None,
    as_ours: Callable[..., Any] = lambda result: result,
) -> dict[str, Contender]:
    """`nodes` is in ONNX's text syntax, and the values that no node reads are the results.

    `as_ours` gives those results the form of jaxops', to check them. It is not timed.
    """

    def contender(prepare: Callable[[bytes, Arrays], Runner]) -> Contender:
        @functools.cache
        def runner() -> Runner:
            dense = {name: np.ascontiguousarray(array) for name, array in inputs.items()}
            return prepare(_model(nodes, dense, constants or {}), dense)

        return Contender(lambda: runner()(), exact_run=lambda: as_ours(*runner()()))

    found: dict[str, Contender] = {}
    for name, (package, prepare) in ENGINES.items():
        found |= on_cpu("onnx", on_cpu(package, {name: contender(prepare)}))
    return found


def channels_first(images: np.ndarray) -> np.ndarray:
    return np.moveaxis(images, -1, 1)


def channels_last(planes: np.ndarray) -> np.ndarray:
    return np.moveaxis(planes, 1, -1)
