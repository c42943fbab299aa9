"""Tensors whose elements are packed below the byte."""

from labkit.lazy import on_first_use
from labkit.packed.codes import decode, encode
from labkit.packed.packing import pack
from labkit.packed.quantized import Quantized
from labkit.packed.scaling import quantize
from labkit.packed.tensor import PackedTensor

__all__ = ["PackedTensor", "Quantized", "decode", "encode", "pack", "quantize"]

__getattr__ = on_first_use(__name__)
