"""A `Quantized` as the entries of a state_dict, which docs/models.md specifies."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from ml_dtypes import bfloat16

from labkit.errors import LabkitError
from labkit.ops.weights.checkpoint.own_format import FORMAT, put_together, take_apart
from labkit.packed import Quantized

DESCRIPTION = "description"

State = dict[str, torch.Tensor]


def state_of(weights: Quantized) -> State:
    """Copies on the CPU. The description is a tensor too, since safetensors holds nothing else."""
    arrays, description = take_apart("", weights)
    text = json.dumps({"format": FORMAT, **description}, separators=(",", ":"))
    state = {name.removeprefix("."): _as_tensor(array) for name, array in arrays.items()}
    return state | {DESCRIPTION: _as_tensor(np.frombuffer(text.encode(), np.uint8))}


def _as_tensor(array: Any) -> torch.Tensor:
    if array.dtype == bfloat16:
        return _as_tensor(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(np.array(array, array.dtype.name, order="C"))


def description_in(state: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    if state[DESCRIPTION].ndim == 2:
        raise LabkitError("These weights are not quantised. Load them before quantize_model.")
    try:
        description = json.loads(state[DESCRIPTION].cpu().numpy().tobytes())
        version, description["parts"] = description["format"], list(description["parts"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise LabkitError(
            "Its description is damaged, as it is by a cast of every tensor in a state_dict. Save "
            "it again."
        ) from None
    if version != FORMAT:
        raise LabkitError(
            f"It has labkit's format {version!r:.20}, but this version reads format {FORMAT}. "
            "Upgrade labkit."
        )
    return description


def weights_in(state: Mapping[str, torch.Tensor], device: torch.device) -> Quantized:
    """A copy on `device`, in torch's memory."""
    return put_together(description_in(state), lambda part: state[part].to(device, copy=True))
