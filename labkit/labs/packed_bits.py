"""Edit values, type and order, and watch the bits."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from labkit.errors import LabkitError
from labkit.formats import ELEMENT_TYPES, ElementType, FloatType, Overflow, element_type
from labkit.formats.element_type import OVERFLOW_RULES
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, text, toggle
from labkit.labs.typed_numbers import read_numbers
from labkit.packed import PackedTensor, pack
from labkit.packed.bit_map import BitMap, map_bits
from labkit.packed.orders import ORDERS
from labkit.viz.canvas.links import Places

_WORDS_SHOWN = 16
# A type may have several NaNs, and a flipped bit must give the very one: nan#0x7d.
_NAN = re.compile(r"(?i)\bnan\b(?:#(0x[\da-f]{1,2})\b)?")


@dataclass(frozen=True)
class Params:
    values: str = text("1, -2, 7, -8, 0, -1, 3, 4", "values", lines=2)
    dtype: str = choice("int4", [kind.name for kind in ELEMENT_TYPES], "type")
    order: str = choice("cute", list(ORDERS), "order")
    overflow: str = choice("raise", OVERFLOW_RULES, "out of range")
    by_sign: bool = toggle(False, "pack by sign")


def predict(params: Params) -> BitMap:
    return map_bits(_packed(params), params.order, words=_WORDS_SHOWN)


def click(params: Params, places: Places) -> Params:
    """Flip a stored bit, by retyping the value of the element that owns it."""
    if "bit" not in places:
        return params
    (position,), tensor = places["bit"], _packed(params)
    words = {word.first_byte: word for word in predict(params).words}
    if (owner := words[position // 32 * 4].owners[position % 32]) is None:
        return params

    codes = _codes_of(tensor)
    codes[owner.index] ^= 1 << owner.bit
    typed = np.array(read_numbers(_NAN.sub("nan", params.values)), object)
    texts = [
        _as_typed(int(code), tensor.dtype) if math.isnan(value) else str(value)
        for value, code in zip(typed.flat, codes, strict=True)
    ]
    if params.by_sign:
        texts[owner.index] = "1" if codes[owner.index] else "-1"
    else:
        texts[owner.index] = _as_typed(int(codes[owner.index]), tensor.dtype)
    if params.overflow == "clip" and "inf" in texts[owner.index]:  # it would be clipped away
        texts = [_as_typed(int(code), tensor.dtype) for code in codes]
        params = replace(params, overflow="raise")
    rows = np.reshape(texts, (-1, typed.shape[-1]))
    return replace(params, values="\n".join(", ".join(row) for row in rows))


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict, click=click, click_hint="Click a bit to flip it.")


def _as_typed(code: int, dtype: ElementType) -> str:
    value = dtype.decode(np.array([code], np.uint8)).item()
    return f"nan#{code:#04x}" if math.isnan(value) else str(value)


def _codes_of(tensor: PackedTensor) -> np.ndarray:
    unsigned = f"uint{tensor.dtype.bits}"
    return PackedTensor.frombuffer(tensor.tobytes(), unsigned, tensor.size).unpack().copy()


def _packed(params: Params) -> PackedTensor:
    values = read_numbers(_NAN.sub("nan", params.values))
    dtype, overflow = element_type(params.dtype), cast(Overflow, params.overflow)
    if isinstance(dtype, FloatType) and not params.by_sign:
        return _with_named_nans(_pack_floats(values, dtype, overflow), values, params.values)
    return pack(values, dtype, overflow=overflow, by_sign=params.by_sign)


def _with_named_nans(tensor: PackedTensor, values: Any, typed: str) -> PackedTensor:
    codes = _codes_of(tensor)
    indices = np.flatnonzero(np.isnan(np.asarray(values, np.float64)))
    every_code = np.arange(2**tensor.dtype.bits, dtype=np.uint8)
    nans = every_code[np.isnan(tensor.dtype.decode(every_code))].tolist()
    for index, name in zip(indices, _NAN.findall(typed), strict=False):
        if name and int(name, 16) not in nans:
            raise LabkitError(f"{name} is no NaN of {tensor.dtype}. Type plain nan, or a number.")
        codes[index] = int(name, 16) if name else codes[index]
    storage = pack(codes, f"uint{tensor.dtype.bits}").storage
    return PackedTensor.frombuffer(storage, tensor.dtype, tensor.shape)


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
