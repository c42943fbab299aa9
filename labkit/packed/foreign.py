"""Arrays of other libraries that hold minifloat codes already."""

from typing import Any

from labkit.cuda.arrays import module_of
from labkit.cuda.torch_tensors import is_torch
from labkit.formats import FloatType
from labkit.packed.access import Routines
from labkit.packed.arrays import minifloat_bytes
from labkit.packed.placement import Leaf, Placement, merged_axis


def has_type(array: Any, kind: FloatType) -> bool:
    """Whether this is a torch or ml_dtypes array of `kind`. Both call it by the same name."""
    name = str(getattr(array, "dtype", "")).removeprefix("torch.")
    return name.removesuffix("_x2") == kind.ml_name


def holds_pairs(array: Any) -> bool:
    """Whether this is torch's FP4, each of whose elements is two values along the last axis."""
    return is_torch(array) and str(array.dtype) == "torch.float4_e2m1fn_x2"


def adopt_codes(routines: Routines, values: Any, kind: FloatType) -> tuple[Any, Placement] | None:
    """Storage and placement for an array whose own type is `kind`; None for any other.

    A torch tensor keeps its memory and its strides. An ml_dtypes array is packed into a copy.
    """
    if not has_type(values, kind):
        return None
    codes: Any = minifloat_bytes(values)
    if not is_torch(values):
        storage = routines.pack_codes(codes.reshape(-1), kind.bits)
        return storage, Placement.dense(codes.shape, kind.bits)
    leaves = zip(codes.shape, codes.strides, strict=True)
    in_bytes = Placement(tuple((Leaf(*leaf),) for leaf in leaves), 8)  # no stride is negative
    placement = _in_halves(in_bytes) if holds_pairs(values) else in_bytes
    if codes.size == 0:
        return codes.reshape(-1), Placement.dense(placement.shape, kind.bits)
    as_strided = module_of(codes).lib.stride_tricks.as_strided
    return as_strided(codes, shape=(in_bytes.span.size,), strides=(1,)), placement


def _in_halves(in_bytes: Placement) -> Placement:
    axes = [(Leaf(size, 2 * stride),) for ((size, stride),) in in_bytes.axes] or [(Leaf(1, 2),)]
    return Placement((*axes[:-1], merged_axis((Leaf(2, 1), *axes[-1]))), element_bits=4)
