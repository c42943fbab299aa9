"""Checking and decoding arrays that hold one minifloat code an entry."""

from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.formats.minifloats import FloatType
from labkit.formats.spellings import float_type


def as_codes(array: Any, kind: FloatType) -> Any:
    """A NumPy or CuPy array as uint8, once each entry is known to be a code of `kind`."""
    if array.size == 0:
        return array.astype(np.uint8)
    if array.dtype == kind.ml_dtype or array.dtype == np.int8:
        array = array.view(np.uint8)
    if array.dtype.kind not in "iu":
        raise LabkitError(
            f"Codes of {kind} are integers, but these are {array.dtype.name}. "
            "To turn values into codes, use encode."
        )
    if array.dtype == np.uint8 and kind.bits == 8:
        return array
    is_outside = (array < 0) | (array >= 1 << kind.bits)
    if is_outside.any():
        index = np.unravel_index(int(is_outside.argmax()), array.shape)
        where = f"codes[{', '.join(map(str, index))}]" if index else "the code"
        raise LabkitError(
            f"Codes of {kind} are 0..{(1 << kind.bits) - 1}, but {where} is {int(array[index])}. "
            "For bytes or words that hold several codes, use PackedTensor.frombuffer."
        )
    return array.astype(np.uint8, copy=False)


def decode(codes: Any, format: Any) -> np.ndarray:
    """The float32 values of codes in host memory.

    >>> decode([0x3C, 0x7C], "e5m2")
    array([ 1., inf], dtype=float32)
    """
    kind = float_type(format)
    return np.asarray(kind.decode(as_codes(np.asarray(codes), kind)))
