"""Lab: error against K for each accumulator."""

from dataclasses import dataclass
from typing import Any

from labkit.labs.binder import Lab
from labkit.labs.controls import choice
from labkit.ops.error_growth import DISTRIBUTIONS, ErrorGrowth, error_growth


@dataclass(frozen=True)
class Params:
    format: str = choice("e4m3", ("e4m3", "e5m2"), "format")
    distribution: str = choice("normal", DISTRIBUTIONS, "values")
    longest_k: int = choice(8192, (1024, 8192, 65536), "K up to")


def predict(params: Params) -> ErrorGrowth:
    return error_growth(params.format, params.distribution, params.longest_k)


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict)
