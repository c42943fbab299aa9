"""Lab: where a format's levels fall among the weights of a layer, and what that costs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, text
from labkit.labs.weight_samples import sample
from labkit.packed import quantize
from labkit.viz.levels import Levels

WHOLE_ROW = "a whole row"
GROUPS: tuple[int | str, ...] = (WHOLE_ROW, 128, 64, 32, 16)
FORMATS: dict[str, dict[str, Any]] = {
    "int8": {"format": "int8"},
    "int4": {"format": "int4"},
    "uint4 with zero points": {"format": "uint4", "zero_point": True},
    "e2m1": {"format": "e2m1"},
    "MXFP4": {"format": "e2m1", "scale": "mx"},
    "NVFP4": {"format": "e2m1", "scale": "nvfp4"},
    "int3": {"format": "int3"},
    "ternary": {"format": "ternary"},
}


@dataclass(frozen=True)
class Params:
    file: str = text(
        "", "your model", hint="a .safetensors or .gguf file; if empty, made-up weights"
    )
    layer: str = text("", "layer", hint="part of its name; if empty, one in the middle")
    format: str = choice("int4", tuple(FORMATS), "format")
    group: int | str = choice(GROUPS[0], GROUPS, "group")


def predict(params: Params) -> Levels:
    if params.format not in FORMATS:
        raise LabkitError(f"format is one of {', '.join(FORMATS)}, but got {params.format!r:.60}.")
    scaling = (
        {"scale": "row"} if params.group == WHOLE_ROW else {"scale": "block", "block": params.group}
    )
    options = FORMATS[params.format] | ({} if _has_own_groups(params) else scaling)
    found = sample(params.file, params.layer)
    quantized = quantize(found.weights, **options)
    codes = np.arange(2**quantized.values.dtype.bits, dtype=np.uint8)
    values = np.unique(quantized.values.dtype.decode(codes))
    if not options.get("zero_point"):  # signed integers leave their lowest code unused
        values = values[values >= -values.max()]
    return Levels(found.name, params.format, found.weights, quantized, values)


def lab(**params: Any) -> Lab:
    if "file" in params:
        params["file"] = str(params["file"])  # a text box takes no Path
    return Lab(Params(**params), predict, unused=_unused)


def _has_own_groups(params: Params) -> bool:
    return "scale" in FORMATS.get(params.format, ())


def _unused(params: Params) -> list[str]:
    matters = {"group": not _has_own_groups(params), "layer": params.file.strip()}
    return [name for name in matters if not matters[name]]
