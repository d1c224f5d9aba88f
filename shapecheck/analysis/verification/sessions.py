"""Sessions of ONNX Runtime: a plain one, and one that shows every node output of the main graph."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import onnx

from shapecheck.analysis.verification.probes import LOG
from shapecheck.contract.observations import Observed, Seen, is_discrete
from shapecheck.contract.samples import Feed
from shapecheck.errors import ShapecheckError, UnreadableModel
from shapecheck.graph import Model, dtypes
from shapecheck.graph.external import location_of
from shapecheck.graph.traversal import all_tensors
from shapecheck.graph.weights import Array
from shapecheck.graph.writing import with_weights

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, OrtValue

_EXTERNAL_FOLDER = "session.model_external_initializers_file_folder_path"
_FATAL_ONLY = 4
_MAX_MESSAGE = 400
_BULKY = {"tensor(float)": dtypes.FLOAT, "tensor(float16)": dtypes.FLOAT16, "tensor(double)": dtypes.DOUBLE}
_PROBE = "shapecheck::shape of "


class Refusal(ShapecheckError):
    """ONNX Runtime does not load the model, or does not run it on these inputs."""


class _Loader:
    """What is needed to load and run `model.file.proto`, or an edited copy of it."""

    def __init__(self, model: Model, proto: onnx.ModelProto) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise ShapecheckError("this needs ONNX Runtime: pip install 'shapecheck-onnx[verify]'") from None
        self._ort = onnxruntime
        self._data_files = model.file.data_files
        self._proto = with_weights(model.file, proto)
        self._folder = _locate_external_data(model, self._proto)

    def _load(self, proto: onnx.ModelProto) -> InferenceSession:
        options = self._ort.SessionOptions()
        options.graph_optimization_level = self._ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.execution_order = self._ort.ExecutionOrder.PRIORITY_BASED  # runs a Shape node as soon as it can
        options.log_severity_level = _FATAL_ONLY
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.enable_mem_reuse = False  # it trusts ONNX Runtime's own shape inference
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if self._folder:
            options.add_session_config_entry(_EXTERNAL_FOLDER, self._folder)
        try:
            return self._ort.InferenceSession(
                proto.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # its errors share no class
            raise Refusal(f"ONNX Runtime cannot load the model: {_one_line(error)}") from None

    def _results(self, session: InferenceSession, feeds: Mapping[str, Feed]) -> list[object]:
        self._data_files.require_unchanged()  # ONNX Runtime maps them
        # OrtValues cover the types that NumPy lacks; plain Python values cover strings and containers.
        kinds = [value.type for value in (*session.get_inputs(), *session.get_outputs())]
        is_numeric = all(kind.startswith("tensor(") and "string" not in kind for kind in kinds)
        try:
            if is_numeric:
                results = session.run_with_ort_values(
                    None, {name: self._wrap(np.asarray(x)) for name, x in feeds.items()}
                )
            else:
                results = session.run(None, dict(feeds))
        except Exception as error:
            raise Refusal(_one_line(error)) from None
        finally:
            self._data_files.require_unchanged()
        return list(results)

    def _wrap(self, array: Array) -> OrtValue:
        if array.dtype.isbuiltin == 1:
            return self._ort.OrtValue.ortvalue_from_numpy(array)
        bits = array.view(f"u{array.itemsize}")
        return self._ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, dtypes.from_numpy(array.dtype))


class Session(_Loader):
    """A model with the outputs that it has."""

    def __init__(self, model: Model, proto: onnx.ModelProto) -> None:
        super().__init__(model, proto)
        self._session = self._load(self._proto)
        del self._proto

    def run(self, feeds: Mapping[str, Feed]) -> list[object]:
        """Each output as an array, a list, a dict or None."""
        return list(map(self._plain, self._results(self._session, feeds)))

    def _plain(self, value: object) -> object:
        if not isinstance(value, self._ort.OrtValue):
            return value
        try:
            return value.numpy().copy()
        except RuntimeError as error:  # an element type that NumPy lacks
            raise Refusal(_one_line(error)) from None


class ObservedSession(_Loader):
    """Float tensors are seen through Shape nodes: keeping them all would take many times a plain run's memory."""

    def __init__(self, model: Model, hints: Mapping[str, int], probed: onnx.ModelProto | None = None) -> None:
        """`hints` are element types to declare, where ONNX Runtime may not work them out itself.

        A `probed` copy of the model is run in its place, and shows its LOG too.
        """
        super().__init__(model, probed or model.file.proto)
        proto = self._proto
        if probed is None:
            proto.graph.ClearField("value_info")  # a false declaration would stop the run
        _set_outputs(proto, [*(model.graph.producers or model.graph.outputs), *[LOG] * bool(probed)], hints)
        kinds = {output.name: output.type for output in self._load(proto).get_outputs()}
        self._probed = {name: _BULKY[kind] for name, kind in kinds.items() if kind in _BULKY and "" in model.opsets}
        self._names = list(kinds)
        for name in self._probed:
            proto.graph.node.add(op_type="Shape", input=[name], output=[_PROBE + name])
        proto.graph.value_info.extend([value for value in proto.graph.output if value.name in hints])
        _set_outputs(proto, [_PROBE + name if name in self._probed else name for name in kinds], hints)
        self._session = self._load(proto)
        del self._proto

    def run(self, feeds: Mapping[str, Feed]) -> dict[str, Seen]:
        """Each node output as an Observed, a list, a dict or None."""
        results = self._results(self._session, feeds)
        return {name: self._seen(name, result) for name, result in zip(self._names, results)}

    def _seen(self, name: str, result: object) -> Seen:
        seen = self._observe(result)
        if name in self._probed and isinstance(seen, Observed) and seen.data is not None:
            return Observed(self._probed[name], tuple(seen.data.tolist()))
        return seen

    def _observe(self, value: object) -> Seen:
        if isinstance(value, list):
            return [self._observe(item) for item in value]
        if isinstance(value, np.ndarray):
            dtype = dtypes.from_numpy(value.dtype)
            return Observed(dtype, value.shape, value if is_discrete(dtype) else None)
        if not isinstance(value, self._ort.OrtValue):
            return value if isinstance(value, dict) else None
        if not value.has_value():
            return None
        dtype = value.element_type()
        return Observed(dtype, tuple(value.shape()), value.numpy().copy() if is_discrete(dtype) else None)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()).removeprefix("[ONNXRuntimeError] : ")[:_MAX_MESSAGE]


def _set_outputs(proto: onnx.ModelProto, names: Iterable[str], hints: Mapping[str, int]) -> None:
    proto.graph.ClearField("output")
    for name in names:
        output = proto.graph.output.add(name=name)
        if name in hints:
            output.type.tensor_type.elem_type = hints[name]


def _locate_external_data(model: Model, proto: onnx.ModelProto) -> str | None:
    """Point external tensors at the real files, past any links, and give the folder that holds them all."""
    external = [tensor for tensor in all_tensors(proto) if tensor.data_location == tensor.EXTERNAL]
    if not external:
        return None
    if model.file.path is None:
        raise UnreadableModel("the model's weights are in external files: pass the model by its path")
    files = model.file.data_files
    locations = list(map(location_of, external))
    if missing := [location for location in dict.fromkeys(locations) if not files.look_again(location)]:
        raise UnreadableModel(f"the model's external data {missing[0]!r} is missing")
    files.require_unchanged()
    paths = list(map(files.path, locations))
    folder = os.path.commonpath([path.parent for path in paths])
    for tensor, path in zip(external, paths):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = os.path.relpath(path, folder)
    return folder
