"""From what a user passes to dense packed bytes."""

from typing import Any, get_args

import numpy as np

from labkit.errors import LabkitError
from labkit.formats import ElementType, Overflow
from labkit.packed.access import routines_for
from labkit.packed.misfits import name_element


def encode_dense(values: Any, dtype: ElementType, overflow: Overflow, by_sign: bool) -> Any:
    """The dense bytes of an array of numbers, on the array's device."""
    if overflow not in get_args(Overflow):
        raise LabkitError(f'overflow is "raise", "wrap" or "clip", but got {overflow!r:.60}.')
    if by_sign:
        values = _signs(values, dtype)
    elif overflow == "wrap" and dtype.bits == 1:
        _refuse_wrapping_signs(values)
    return routines_for(values).pack_values(values, dtype, overflow)


def _signs(values: Any, dtype: ElementType) -> Any:
    if dtype.name not in ("uint1", "bool"):
        raise LabkitError(f'by_sign gives one bit a value: pack as "uint1" or "bool", not {dtype}.')
    if values.dtype.kind == "f" and values.size and np.isnan(values.max()):
        where = name_element(int(np.isnan(values).argmax()), values.shape)
        raise LabkitError(f"{where} is nan, which has no sign. Replace it with np.nan_to_num.")
    return values > values.dtype.type(0)


def _refuse_wrapping_signs(values: Any) -> None:
    if values.size and values.min() == -1 and values.max() == 1 and values.all():
        raise LabkitError(
            "+1 and -1 both wrap to bit 1, so the signs would be lost. "
            'To store +1 as bit 1 and -1 as bit 0, pack as "uint1" with by_sign=True.'
        )
