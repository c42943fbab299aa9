"""Edit values, type and order, and watch the bits."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from labkit.errors import LabkitError
from labkit.formats import ELEMENT_TYPES, FloatType, Overflow, element_type
from labkit.formats.element_type import OVERFLOW_RULES
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, text, toggle
from labkit.labs.typed_numbers import read_numbers
from labkit.packed import PackedTensor, pack
from labkit.packed.bit_map import BitMap, map_bits
from labkit.packed.orders import ORDERS

_WORDS_SHOWN = 16


@dataclass(frozen=True)
class Params:
    values: str = text("1, -2, 7, -8, 0, -1, 3, 4", "values", lines=2)
    dtype: str = choice("int4", [kind.name for kind in ELEMENT_TYPES], "type")
    order: str = choice("cute", list(ORDERS), "order")
    overflow: str = choice("raise", OVERFLOW_RULES, "out of range")
    by_sign: bool = toggle(False, "pack by sign")


def predict(params: Params) -> BitMap:
    values = read_numbers(params.values)
    dtype, overflow = element_type(params.dtype), cast(Overflow, params.overflow)
    if isinstance(dtype, FloatType) and not params.by_sign:
        tensor = _pack_floats(values, dtype, overflow)
    else:
        tensor = pack(values, dtype, overflow=overflow, by_sign=params.by_sign)
    return map_bits(tensor, params.order, words=_WORDS_SHOWN)


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict)


def _pack_floats(values: Any, dtype: FloatType, overflow: Overflow) -> PackedTensor:
    """`pack` saturates floats and has no rule that raises, but the lab's menu is for all types."""
    if overflow not in ("raise", "clip"):
        raise LabkitError(f'Only integers wrap. For {dtype}, choose "raise" or "clip".')
    clipped = pack(values, dtype, saturate=True)
    if overflow == "clip":
        return clipped

    typed, finite = np.asarray(values, np.float64), dtype.values[np.isfinite(dtype.values)]
    is_outside = (typed < finite.min()) | (typed > finite.max())
    is_outside &= ~np.isin(typed, dtype.values)  # an infinity that the type has
    if is_outside.any():
        index = np.argwhere(is_outside)[0].tolist()
        raise LabkitError(
            f"{dtype} holds {finite.min():g} to {finite.max():g}, but values{index} is "
            f'{typed[tuple(index)]:g}. Change it, or choose "clip".'
        )
    return pack(values, dtype, saturate=False)
