"""Flip the bits of a minifloat, and watch its value."""

from dataclasses import dataclass, replace
from typing import Any

from labkit.formats import FLOAT_TYPES, float_type
from labkit.formats.fields import BitFields, bit_fields
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, toggle
from labkit.viz.canvas.links import Places


@dataclass(frozen=True)
class Params:
    format: str = choice("e4m3", [kind.name for kind in FLOAT_TYPES], "format")
    bit7: bool = toggle(False, "7")
    bit6: bool = toggle(False, "6")
    bit5: bool = toggle(True, "5")
    bit4: bool = toggle(True, "4")
    bit3: bool = toggle(True, "3")
    bit2: bool = toggle(True, "2")
    bit1: bool = toggle(False, "1")
    bit0: bool = toggle(False, "0")


def predict(params: Params) -> BitFields:
    """The code of the format's own bits. FP6 and FP4 have no use for the top ones."""
    kind = float_type(params.format)
    return bit_fields(sum(getattr(params, f"bit{n}") << n for n in range(kind.bits)), kind)


def click(params: Params, places: Places) -> Params:
    (position,) = places["bit"]
    flipped: dict[str, Any] = {f"bit{position}": not getattr(params, f"bit{position}")}
    return replace(params, **flipped)


def lab(**params: Any) -> Lab:
    hint = "Click a bit to flip it."
    made = Lab(Params(**params), predict, unused=_unused, click=click, click_hint=hint)
    for position in range(8):
        box = made.controls[f"bit{position}"]
        box.indent, box.layout.width = False, "44px"
    return made


def _unused(params: Params) -> list[str]:
    return [f"bit{position}" for position in range(float_type(params.format).bits, 8)]
