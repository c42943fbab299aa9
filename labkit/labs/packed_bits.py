"""Edit values, type and order, and watch the bits."""

from dataclasses import dataclass
from typing import Any, cast

from labkit.formats import ELEMENT_TYPES, Overflow
from labkit.formats.element_type import OVERFLOW_RULES
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, text, toggle
from labkit.labs.typed_numbers import read_numbers
from labkit.packed import pack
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
    overflow = cast(Overflow, params.overflow)
    tensor = pack(values, params.dtype, overflow=overflow, by_sign=params.by_sign)
    return map_bits(tensor, params.order, words=_WORDS_SHOWN)


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict)
