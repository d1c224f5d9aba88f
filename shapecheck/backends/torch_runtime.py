"""What a generated torch model stands on."""

from __future__ import annotations

import platform
import warnings
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np
import torch

from shapecheck.backends.runtime import TORCH_DTYPES, Input, Runtime, map_arrays
from shapecheck.errors import UsageError
from shapecheck.kernels.on_torch.products import mark_constant

__all__ = ["Input", "Model"]

# A tensor inside an ONNX file can start at any byte. x86 reads it where it is; elsewhere it has to be copied.
_READS_UNALIGNED = platform.machine().lower() in ("x86_64", "amd64")
_WORTH_MAPPING = 1 << 16  # bytes


def from_numpy(array: Any, device: Any) -> Any:
    """A tensor that shares the array's memory if it can. Types that torch cannot compute with stay in NumPy."""
    if not isinstance(array, np.ndarray | np.generic) or array.dtype not in TORCH_DTYPES:
        return array
    array = np.asarray(array)
    misplaced = not array.flags.aligned and not (_READS_UNALIGNED and array.nbytes >= _WORTH_MAPPING)
    if misplaced or min(array.strides, default=0) < 0:
        array = array.copy()
    bfloat16 = array.dtype == ml_dtypes.bfloat16
    array = array.view(np.int16) if bfloat16 else array
    if array.flags.writeable:
        tensor = torch.from_numpy(array)
    else:
        with warnings.catch_warnings(action="ignore"):  # no kernel writes to its inputs
            tensor = torch.from_numpy(array)
    return (tensor.view(torch.bfloat16) if bfloat16 else tensor).to(device)


def to_numpy(tensor: Any) -> Any:
    if not isinstance(tensor, torch.Tensor):
        return tensor
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy(force=True).view(ml_dtypes.bfloat16)
    return tensor.numpy(force=True)


class Model(Runtime, torch.nn.Module):  # type: ignore[misc]
    """The weights are buffers, so `to(device)` and `state_dict` work. It is for inference: there are no gradients."""

    @torch.inference_mode(False)  # type: ignore[untyped-decorator]  # kernels watch the weights' versions
    def __init__(self, device: Any = None, *, weights: Mapping[str, np.ndarray] | None = None) -> None:
        torch.nn.Module.__init__(self)
        try:
            self.register_buffer("anchor", torch.empty(0, device=device), persistent=False)
        except (AssertionError, ImportError, RuntimeError) as error:
            raise UsageError(f"cannot use the device {device!r}: {str(error).splitlines()[0]}") from None
        self.tensors, self._arrays = torch.nn.Module(), {}
        self._general: dict[Any, Runtime] = {}
        for name, array in (self.stored_weights() if weights is None else weights).items():
            if array.dtype in TORCH_DTYPES:
                self.tensors.register_buffer(name, mark_constant(from_numpy(array, self.device)))
            else:
                self._arrays[name] = array

    @property
    def device(self) -> Any:
        return self._buffers["anchor"].device

    @property
    def weights(self) -> SimpleNamespace:
        return SimpleNamespace(**self.tensors._buffers, **self._arrays)

    def forward(self, *inputs: Any, **named: Any) -> Any:
        return self.call(inputs, named)

    def tensor(self, elements: Any, dtype: str) -> Any:
        return from_numpy(np.array(elements, dtype), self.device)

    def on_host(self, kernel: Callable[..., Any], /, *inputs: Any, **attributes: Any) -> Any:
        """Run a kernel on NumPy."""
        keywords = {name: to_numpy(given) for name, given in attributes.items()}
        return self._to_device(kernel(*map_arrays(to_numpy, inputs), **keywords))

    def _to_device(self, values: Any) -> Any:
        device = self.device
        return map_arrays(lambda x: x.to(device) if isinstance(x, torch.Tensor) else from_numpy(x, device), values)

    def execute(self, inputs: list[Any]) -> Any:
        """The results are NumPy arrays unless an input is a torch tensor."""
        gives_tensors = self.device.type == "meta" or any(isinstance(x, torch.Tensor) for x in inputs)
        # Inference mode is quicker, but its tensors would be of limited use to the caller.
        with torch.no_grad() if gives_tensors else torch.inference_mode():
            results = self._detached(self.compute(*self._to_device(inputs)))
            return results if gives_tensors else map_arrays(to_numpy, results)

    def _detached(self, results: Any) -> Any:
        """Results that the caller may write to: no views of weights, and no elements that share memory."""
        storages = {id(weight.untyped_storage()) for weight in self.tensors._buffers.values()}

        def own(x: Any) -> Any:
            if not isinstance(x, torch.Tensor):
                return np.array(x) if isinstance(x, np.ndarray | np.generic) else x
            return x.clone() if id(x.untyped_storage()) in storages else x.contiguous()

        return map_arrays(own, results)

    def general(self) -> Runtime:
        if self.device not in self._general:
            self._general = {self.device: self.general_class()(self.device)}
        return self._general[self.device]
