"""Tensors whose elements are packed below the byte."""

from labkit.packed.tensor import PackedTensor, pack

__all__ = ["PackedTensor", "pack"]
