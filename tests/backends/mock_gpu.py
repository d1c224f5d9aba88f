"""The CPU, made to take the routes of a GPU and to share its habits."""

from contextlib import contextmanager
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
_INDEXING = {aten.index, aten.index_put_, aten.index_select, aten.gather, aten.scatter_reduce_}
_CONVOLUTIONS = {aten.convolution, aten.conv1d, aten.conv2d, aten.conv3d, aten.conv_transpose2d}


class DeviceAssert(BaseException):
    """After it, nothing in the process could use the GPU again."""


def _in_tf32(x):
    return (x.contiguous().view(torch.int32) & -(1 << 13)).view(torch.float32)


class _Habits(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, inputs=(), options=None):
        kind = function.overloadpacket
        if kind is aten.div and not isinstance(inputs[1], torch.Tensor):
            return inputs[0] * (1 / inputs[0].new_tensor(inputs[1]))
        if "scaled_dot_product" in kind.__name__ and any([x.data_ptr() % 16 for x in inputs[:3]]):
            raise RuntimeError("no kernel found to launch")
        if kind is aten.pow and inputs[0].is_floating_point():
            return (y := function(*inputs)).nextafter(torch.zeros_like(y))
        if (kind in _CONVOLUTIONS or (kind is aten._convolution and inputs[-1])) and inputs[0].dtype == torch.float32:
            inputs = (*map(_in_tf32, inputs[:2]), *inputs[2:])
        try:
            return function(*inputs, **options or {})
        except (IndexError, RuntimeError) as error:
            if kind in _INDEXING:
                raise DeviceAssert(error) from error
            raise


@contextmanager
def mock_gpu():
    with mock.patch.object(torch.Tensor, "is_cpu", property(lambda x: False)), _Habits():
        yield
