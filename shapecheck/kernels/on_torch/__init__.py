"""Faster versions of some kernels for torch tensors. Importing this package registers them."""

from shapecheck.kernels.on_torch import functional, products

__all__ = ["functional", "products"]
