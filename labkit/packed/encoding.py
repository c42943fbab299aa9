"""From what a user passes to dense packed bytes."""

from typing import Any

from labkit.cuda import to_cpu
from labkit.errors import LabkitError
from labkit.formats import Conversion, ElementType, FloatType, Overflow
from labkit.formats.element_type import OVERFLOW_RULES
from labkit.formats.integers import PACK_BY_SIGN, SIGN_BIT
from labkit.packed.routines import Routines
from labkit.packed.routines.misfits import widen_bfloat16


def encode_dense(
    routines: Routines,
    values: Any,
    dtype: ElementType,
    overflow: Overflow,
    by_sign: bool,
    conversion: Conversion,
) -> Any:
    """The dense bytes of an array of numbers, on the array's device."""
    if overflow not in OVERFLOW_RULES:
        raise LabkitError(f'overflow is "raise", "wrap" or "clip", but got {overflow!r:.60}.')
    if by_sign:
        if dtype.name not in ("uint1", "bool"):
            raise LabkitError(f'by_sign gives one bit a value: pack as "uint1", not {dtype}.')
        dtype = SIGN_BIT
    if isinstance(dtype, FloatType):
        if overflow != "raise":
            raise LabkitError(
                f"overflow={overflow!r} is for integer types. For {dtype}, choose saturate=True, "
                "which clips, or saturate=False."
            )
        return routines.pack_floats(values, dtype, conversion, dtype.bits)
    if conversion != Conversion():
        raise LabkitError(
            "rounding and saturate are for floating-point types. For integers, choose "
            'overflow="clip" or overflow="wrap", which round to nearest.'
        )
    if overflow == "wrap" and not by_sign and dtype.bits == 1:
        _refuse_wrapping_signs(widen_bfloat16(values))
    return routines.pack_values(values, dtype, overflow)


def _refuse_wrapping_signs(values: Any) -> None:
    if values.dtype.kind in "bu" or not values.size:
        return
    if to_cpu((values.min() == -1) & (values.max() <= 1) & values.all()):
        raise LabkitError(f"+1 and -1 both wrap to bit 1, so signs would be lost. {PACK_BY_SIGN}")
