"""What a generated torch model stands on."""

from __future__ import annotations

import copy
import math
import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import FunctionType, SimpleNamespace
from weakref import WeakValueDictionary

import ml_dtypes
import numpy as np
import torch

from shapecheck.backends.runtime import (
    TORCH_DTYPES,
    Device,
    Input,
    Runtime,
    keep_freed_memory,
    map_arrays,
    plain_copy,
)
from shapecheck.errors import UsageError
from shapecheck.kernels.arrays import Value
from shapecheck.kernels.on_torch.accelerators import sent
from shapecheck.kernels.on_torch.repacking import is_traced, mark_constant

__all__ = ["Input", "Model"]

# A tensor inside an ONNX file can start at any byte. x86 reads it where it is; elsewhere it has to be copied.
_READS_UNALIGNED = platform.machine().lower() in ("x86_64", "amd64")
_WORTH_MAPPING = 1 << 16  # bytes
_WORTH_REPACKING = 1 << 29  # bytes of weights; above this, a second copy of the matrices is too dear

# By id. torch 2.11 cannot hand a module to a function that it records, only numbers and tensors.
_models: WeakValueDictionary[int, Model] = WeakValueDictionary()


def from_numpy(array: Value, device: Device) -> Value:
    """A tensor that shares the array's memory if it can. Types that torch cannot compute with stay in NumPy."""
    if not isinstance(array, np.ndarray | np.generic) or array.dtype not in TORCH_DTYPES:
        return array
    array = np.asarray(array)
    misplaced = not array.flags.aligned and not (_READS_UNALIGNED and array.nbytes >= _WORTH_MAPPING)
    if misplaced or math.gcd(array.itemsize, *array.strides) < array.itemsize or min((0, *array.strides)) < 0:
        array = array.copy()
    bfloat16 = array.dtype.type is ml_dtypes.bfloat16
    array = array.view(np.int16) if bfloat16 else array
    tensor = torch.from_numpy(array if array.flags.writeable else _writable_alias(array))
    return (tensor.view(torch.bfloat16) if bfloat16 else tensor).to(device)


def _writable_alias(array: np.ndarray) -> np.ndarray:
    """torch has no read-only tensors, and warns of such an array. No kernel writes to its inputs."""
    interface = array.__array_interface__
    return np.asarray(
        SimpleNamespace(owner=array, __array_interface__={**interface, "data": (interface["data"][0], False)})
    )


def to_numpy(tensor: Value) -> Value:
    if not isinstance(tensor, torch.Tensor):
        return tensor
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy(force=True).view(ml_dtypes.bfloat16)
    return tensor.numpy(force=True)


class Model(Runtime, torch.nn.Module):  # type: ignore[misc]
    """The weights are buffers, so `to(device)` and `state_dict` work. It is for inference: there are no gradients."""

    @torch.inference_mode(False)  # type: ignore[untyped-decorator]  # kernels watch the weights' versions
    def __init__(self, device: Device = None, *, weights: Mapping[str, np.ndarray] | None = None) -> None:
        torch.nn.Module.__init__(self)
        try:
            self.register_buffer("anchor", torch.empty(0, device=device), persistent=False)
        except (AssertionError, ImportError, RuntimeError) as error:
            raise UsageError(f"cannot use the device {device!r}: {str(error).splitlines()[0]}") from None
        self.tensors, self._arrays = torch.nn.Module(), {}
        self._general: dict[Device, Runtime] = {}
        weights = self.stored_weights() if weights is None else weights
        self._is_large = sum([array.nbytes for array in weights.values()]) > _WORTH_REPACKING
        for name, array in weights.items():
            if array.dtype in TORCH_DTYPES:
                self.tensors.register_buffer(name, from_numpy(array, self.device))
            else:
                self._arrays[name] = array
        self._mark_weights()
        _models[id(self)] = self
        keep_freed_memory()

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        _models[id(self)] = self

    def _mark_weights(self) -> None:
        for tensor in self.tensors.buffers():
            if not hasattr(tensor, "is_held_once"):
                mark_constant(tensor).is_held_once = self._is_large

    @torch.inference_mode(False)  # type: ignore[untyped-decorator]
    def _apply(self, *arguments: object, **options: object) -> Model:
        """What `to`, `cuda` and `cpu` do. It makes new tensors of the weights, and leaves the general twin behind."""
        super()._apply(*arguments, **options)
        self._mark_weights()
        self._general = {}
        return self

    @property
    def device(self) -> Device:
        return self._buffers["anchor"].device

    @property
    def weights(self) -> SimpleNamespace:
        return SimpleNamespace(**self.tensors._buffers, **self._arrays)

    def __init_subclass__(cls) -> None:
        """torch.compile allows one piece of code only a few graphs, so each model gets a `forward` of its own."""
        super().__init_subclass__()
        if "INPUTS" in vars(cls):
            cls.forward = FunctionType(Model.forward.__code__.replace(), globals())  # type: ignore[method-assign]

    def forward(self, *inputs: Value, **named: Value) -> Value:
        if torch.compiler.is_dynamo_compiling() and hasattr(torch._dynamo, "nonstrict_trace"):
            # torch records what the kernels do to tensors, and need not understand their Python.
            weights = dict(self.tensors.named_buffers())
            return torch._dynamo.nonstrict_trace(_whole_call)(id(self), self.anchor, weights, inputs, named)
        return self.call(inputs, named)

    def tensor(self, elements: object, dtype: str) -> Value:
        if is_traced(self._buffers["anchor"]):  # NumPy would fix the sizes among the elements
            if isinstance(elements, tuple) and elements:
                return torch.stack([self.tensor(item, dtype) for item in elements])
            shape = (0,) if isinstance(elements, tuple) else ()
            return torch.full(shape, 0 if shape else elements, dtype=getattr(torch, dtype), device=self.device)
        made = from_numpy(np.array(elements, dtype), "cpu")
        return sent(made, self.device) if isinstance(made, torch.Tensor) else made

    def at_fixed_sizes(self, inputs: Value) -> Value:
        """torch.compile's symbols cannot be rounded to float32, as some formulas do."""
        if not is_traced(self._buffers["anchor"]):
            return inputs
        return map_arrays(lambda x: x.expand(tuple(map(int, x.shape))) if isinstance(x, torch.Tensor) else x, inputs)

    def on_host(self, kernel: Callable[..., Value], /, *inputs: Value, **attributes: Value) -> Value:
        """Run a kernel on NumPy."""
        keywords = {name: to_numpy(given) for name, given in attributes.items()}
        return self._to_device(kernel(*map_arrays(to_numpy, inputs), **keywords))

    def _to_device(self, values: Value) -> Value:
        device = self.device
        return map_arrays(lambda x: x.to(device) if isinstance(x, torch.Tensor) else from_numpy(x, device), values)

    def execute(self, inputs: list[Value]) -> Value:
        """The results are NumPy arrays unless an input is a torch tensor."""
        gives_tensors = self.device.type == "meta" or any(isinstance(x, torch.Tensor) for x in inputs)
        # Inference mode is quicker, but its tensors would be of limited use to the caller.
        with torch.no_grad() if gives_tensors else torch.inference_mode(), _without_autocast(self.device):
            tensors = self._to_device(inputs)
            results = self._for_the_caller(self.compute(*tensors), tensors)
            return results if gives_tensors else map_arrays(to_numpy, results)

    def _for_the_caller(self, results: Value, inputs: list[Value]) -> Value:
        """Results that share memory with no input, no weight and no other result, nor within themselves."""
        if is_traced(self._buffers["anchor"]):  # the compiler drops the copies that it can do without
            return map_arrays(lambda x: x if x is None else x.clone(memory_format=torch.contiguous_format), results)
        given = [x for value in inputs for x in (value if isinstance(value, list) else [value])]
        others = (x for x in (*given, *self.tensors._buffers.values()) if isinstance(x, torch.Tensor))
        taken = {x.untyped_storage().data_ptr() for x in others}

        def own(x: Value) -> Value:
            if not isinstance(x, torch.Tensor):
                return plain_copy(x)
            # A storage that cannot be resized is NumPy's, and may be anybody's. That marks the general model's
            # weights too, but only on the CPU.
            storage = x.untyped_storage()
            if x.is_cpu and storage.resizable() and storage.data_ptr() not in taken and x.is_contiguous():
                taken.add(storage.data_ptr())
                return x
            return x.clone(memory_format=torch.contiguous_format)

        return map_arrays(own, results)

    def general(self) -> Runtime:
        if is_traced(self._buffers["anchor"]):  # its weights would be of no use afterwards
            return self.general_class()(self.device)
        if self.device not in self._general:
            self._general = {self.device: self.general_class()(self.device)}
        return self._general[self.device]


def _without_autocast(device: Device) -> AbstractContextManager[object]:
    """The model says what type each tensor has, and sums of integers are held in floats."""
    is_on = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if is_on else nullcontext()


def _whole_call(*arguments: Value) -> Value:
    """A call that torch cannot record as one graph runs as it is."""
    return torch.compiler.disable(_call_with)(*arguments)


def _call_with(
    model_id: int, anchor: Value, weights: Mapping[str, Value], inputs: Sequence[Value], named: Mapping[str, Value]
) -> Value:
    """While torch records, a copy of the model holds its stand-ins for the buffers."""
    model = _models[model_id]
    if is_traced(anchor):
        model, tensors = copy.copy(model), torch.nn.Module()
        tensors._buffers.update(weights)
        model._buffers, model._modules = {"anchor": anchor}, {"tensors": tensors}
    return model.call(inputs, named)
