"""Faster versions of some kernels for torch tensors. Importing this package registers them."""

from shapecheck.kernels.on_torch import decoding, functional, integers, packed, products, quantizers, recurrent

__all__ = ["decoding", "functional", "integers", "packed", "products", "quantizers", "recurrent"]
