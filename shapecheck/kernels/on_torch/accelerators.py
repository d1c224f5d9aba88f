"""What keeps a GPU as precise as a CPU, and alive after bad data."""

from __future__ import annotations

import math

import torch

from shapecheck.kernels import arrays, devices
from shapecheck.kernels.arrays import Array, DType, Ints, Subscript, specialises
from shapecheck.kernels.on_torch.repacking import is_traced, repacked


def is_accelerated(x: Array) -> bool:
    """Does x have elements off the CPU? Reading one waits for all the work that the device has been given."""
    return not (x.is_cpu or x.is_meta or is_traced(x))


@specialises(devices.require_inside, "torch")
def require_inside(x: Array, subscript: Subscript) -> None:
    if not is_accelerated(x):
        return
    for axis, (index, size) in enumerate(zip(subscript, x.shape)):
        if isinstance(index, torch.Tensor) and index.numel():
            for end in repacked(_ends, (index,)) or _ends(index):
                if not -size <= end < size:
                    raise IndexError(f"index {end} is out of bounds for axis {axis} with size {size}")


def _ends(index: Array) -> list[int]:
    return list(torch.stack(index.aminmax()).tolist())


@specialises(arrays.beside, "torch")
def beside(like: Array, values: object, dtype: DType = None) -> Array:
    if not like.is_cuda or is_traced(like) or isinstance(values, torch.Tensor):
        return NotImplemented
    return sent(torch.asarray(values, dtype=dtype, device="cpu"), like.device)


def sent(made: Array, device: torch.device) -> Array:
    """A CPU tensor of our own making. CUDA takes a copy of such memory at once, so there is nothing to wait for."""
    return made.to(device, non_blocking=device.type == "cuda")


def aligned(x: Array) -> Array:
    """CUDA's attention fails unless each row starts at a multiple of 16 bytes, which those of a slice may not."""
    starts = x.data_ptr(), *[stride * x.itemsize for stride in x.stride()[:-1]]
    return x.clone(memory_format=torch.contiguous_format) if math.gcd(16, *starts) < 16 else x


def allows_tf32() -> bool:
    """Has the caller let matrix products round float32 to 10 bits? cuDNN does so unasked."""
    settings = torch.backends.cuda.matmul
    return bool(settings.fp32_precision == "tf32" if hasattr(settings, "fp32_precision") else settings.allow_tf32)


def convolved(
    x: Array,
    weight: Array,
    bias: Array,
    strides: Ints,
    pads: Ints,
    dilations: Ints,
    groups: int,
    transposed: bool = False,
) -> Array:
    """As precise as a matrix product. Only this call takes the precision, which is otherwise the whole process's."""
    cudnn = torch.backends.cudnn
    is_deterministic = cudnn.deterministic or torch.are_deterministic_algorithms_enabled()
    geometry = strides, pads, dilations, transposed, (0,) * len(pads), groups
    return torch._convolution(
        x, weight, bias, *geometry, cudnn.benchmark, is_deterministic, cudnn.enabled, allows_tf32()
    )
