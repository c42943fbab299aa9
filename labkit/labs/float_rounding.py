"""Choose data, format, rounding and scale, and see the error of each value."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.formats import FLOAT_TYPES, rounding_mode
from labkit.formats.rounding import ROUNDINGS
from labkit.formats.scales import SCALINGS
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, number, slider, toggle
from labkit.packed import pack, quantize
from labkit.packed.rounding_error import RoundingErrors, rounding_errors

DATA = ("normal", "uneven rows", "outliers", "every size")
_SHAPE = (64, 256)
_LOG2_SIZES = range(-20, 21)


@dataclass(frozen=True)
class Params:
    data: str = choice("normal", DATA, "data")
    log2_size: int = slider(0, _LOG2_SIZES[0], _LOG2_SIZES[-1], "times 2 to the")
    format: str = choice("e4m3", [kind.name for kind in FLOAT_TYPES if kind.signed], "format")
    rounding: str = choice("nearest_even", ROUNDINGS, "rounding")
    scale: str = choice("none", ("none", *SCALINGS), "scale")
    seed: int = number(0, "rounding seed")
    saturate: bool = toggle(True, "saturate (if no scale)")


def example_data(name: str) -> np.ndarray:
    """A float32 matrix, the same on every call."""
    if name not in DATA:
        raise LabkitError(f"data is one of {', '.join(DATA)}, but got {name!r:.60}.")
    random = np.random.default_rng(0)
    values = random.normal(size=_SHAPE)
    if name == "uneven rows":
        values *= 2.0 ** np.linspace(-10, 10, len(values))[:, None]
    elif name == "outliers":
        values[:, 5] *= 100
    elif name == "every size":
        values = 2.0 ** random.uniform(-13, 11, _SHAPE)
    return values.astype(np.float32)


def predict(params: Params) -> RoundingErrors:
    if params.log2_size not in _LOG2_SIZES:
        raise LabkitError(f"log2_size is -20 to 20, but got {params.log2_size}.")
    values = example_data(params.data) * 2.0**params.log2_size
    how: dict[str, Any] = {"rounding": rounding_mode(params.rounding), "seed": params.seed}
    if params.scale == "none":
        return rounding_errors(values, pack(values, params.format, saturate=params.saturate, **how))
    return rounding_errors(values, quantize(values, params.format, params.scale, **how))


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict, unused=_unused)


def _unused(params: Params) -> list[str]:
    matters = {"seed": params.rounding == "stochastic", "saturate": params.scale == "none"}
    return [name for name in matters if not matters[name]]
