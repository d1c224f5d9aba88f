"""Faster versions of some kernels for torch tensors. Importing this package registers them."""

from shapecheck.kernels.on_torch import (
    accelerators,
    attention,
    convolutions,
    decoding,
    functional,
    images,
    integers,
    packed,
    products,
    quantizers,
    recurrent,
)

__all__ = [
    "accelerators",
    "attention",
    "convolutions",
    "decoding",
    "functional",
    "images",
    "integers",
    "packed",
    "products",
    "quantizers",
    "recurrent",
]
