"""Quantized and packed tensors as plain arrays of a .safetensors file, with a description.

docs/checkpoints.md specifies the format. Every later version must read what this one writes.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.ops.weights.checkpoint.tensors import Header
from labkit.packed import PackedTensor, Quantized

FORMAT = 1
METADATA_KEY = "labkit"

Description = dict[str, Any]


def take_apart(name: str, tensor: Quantized | PackedTensor) -> tuple[dict[str, Any], Description]:
    """The arrays to store, by their names, and what it takes to put them together again."""
    tensor = tensor.to("cpu")
    parts = tensor.parts if isinstance(tensor, Quantized) else {"values": tensor}
    arrays = {f"{name}.{part}": _as_stored(held) for part, held in parts.items()}
    description: Description = {
        "parts": list(parts),
        "packed": {
            part: {"dtype": held.dtype.name, "shape": held.shape}
            for part, held in parts.items()
            if isinstance(held, PackedTensor)
        },
    }
    if isinstance(tensor, Quantized):
        description["block"] = [tensor.blocks.height, tensor.blocks.width]
    return arrays, description


def _as_stored(part: Any) -> np.ndarray:
    if not isinstance(part, PackedTensor):
        return part
    is_dense = part.contiguous() is part and part.storage.size == part.nbytes
    return part.storage if is_dense else part.tobuffer()


def header_text(descriptions: dict[str, Description]) -> str:
    return json.dumps({"format": FORMAT, "tensors": descriptions}, separators=(",", ":"))


def descriptions_in(source: Header) -> dict[str, Description]:
    """What a file says of its Quantized and packed tensors."""
    file = source.file.name
    try:
        header = json.loads(source.metadata[METADATA_KEY])
        if header["format"] != FORMAT:
            raise LabkitError(
                f"{file} has labkit's format {header['format']!r:.20}, but this version reads "
                f"format {FORMAT}. Upgrade labkit."
            )
        for description in header["tensors"].values():
            _, _ = list(description["parts"]), description["packed"]["values"]["dtype"]
    except LabkitError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise LabkitError(
            f"The description of the tensors in {file} is damaged ({error!r:.100}). Save it again."
        ) from None
    return header["tensors"]


def put_together(description: Description, read: Callable[[str], np.ndarray]) -> Any:
    """`read` gives the stored array of a part."""
    parts: dict[str, Any] = {part: read(part) for part in description["parts"]}
    try:
        for part, packed in description["packed"].items():
            parts[part] = PackedTensor.frombuffer(parts[part], packed["dtype"], packed["shape"])
        if "block" not in description:
            return parts["values"]
        height, width = description["block"]
        return Quantized.from_parts(block=(height, width) if width else None, **parts)
    except LabkitError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise LabkitError(f"Its description is damaged ({error!r:.100}). Save it again.") from None
