"""What the config beside an AWQ or GPTQ checkpoint says about its layers."""

from pathlib import Path
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.ops.weights.checkpoint.shards import read_json
from labkit.packed import PackedTensor, Quantized

# Older checkpoints keep their settings in a file of the method's own.
_OWN_FILES = {"quantize_config.json": "gptq", "quant_config.json": "awq"}
_OLD_KEYS = {"w_bit": "bits", "q_group_size": "group_size", "method": "quant_method"}
_KINDS = {("awq", "gemm"): "awq", ("gptq", "gptq"): "gptq", ("gptq", "gptq_v2"): "gptq_v2"}


def read_settings(folder: Path) -> dict[str, Any]:
    """Empty if the folder does not say how it was quantised."""
    found: list[Any] = [
        {"quant_method": method} | read_json(folder / name)
        for name, method in _OWN_FILES.items()
        if (folder / name).is_file()
    ]
    if (folder / "config.json").is_file():
        found.append(read_json(folder / "config.json").get("quantization_config"))
    return {
        _OLD_KEYS.get(key) or key: value
        for settings in found
        if isinstance(settings, dict)
        for key, value in settings.items()
        if value is not None
    }


def kind_of_layers(settings: dict[str, Any]) -> str:
    """A kind that `Quantized.fromarrays` takes, or the name of one that it does not."""
    method = str(settings.get("quant_method", "an unnamed method")).lower()
    stated = settings.get("checkpoint_format") or settings.get("format")
    packing = (settings.get("version") or stated or "gemm") if method == "awq" else stated or method
    if settings.get("is_marlin_format"):
        packing = "marlin"
    if settings.get("backend") == "llm-awq":
        packing = "llm-awq"
    packing = str(packing).lower()
    return _KINDS.get((method, packing)) or (method if packing == method else f"{method} {packing}")


def read_layer(arrays: dict[str, np.ndarray], kind: str, settings: dict[str, Any]) -> Quantized:
    """The layer, once it is clear that its arrays agree with the settings."""
    settings = {} if settings.get("dynamic") else settings  # which gives some layers their own
    tensor = Quantized.fromarrays(arrays, kind, settings.get("group_size"))
    bits = tensor.values.dtype.bits
    if settings.get("bits", bits) != bits:
        raise LabkitError(
            f"Its codes have {bits} bits, but the config says {settings['bits']!r:.20}. "
            "They may come from different versions of the model, so download both again."
        )
    is_scattered = settings.get("desc_act") and not settings.get("static_groups")
    if is_scattered and "g_idx" not in arrays and tensor.blocks.grid[1] > 1:
        raise LabkitError(
            "The config says desc_act, but the layer has no g_idx to give its groups."
        )
    if kind == "gptq" and settings and "gptqmodel" not in str(settings.get("meta")).lower():
        _refuse_lost_zero_points(arrays["qzeros"], bits)
    return tensor


def _refuse_lost_zero_points(qzeros: np.ndarray, bits: int) -> None:
    """AutoGPTQ stores a zero point of 0 as -1, whose sign bits overwrite the rest of its word."""
    count = 32 * qzeros.size // bits
    is_all_ones = PackedTensor.frombuffer(qzeros, f"uint{bits}", count).unpack() == 2**bits - 1
    first_bits = bits * np.flatnonzero(is_all_ones)
    first_bits = first_bits[first_bits % 32 + bits < 32]
    from_there_up = qzeros.astype(np.int32).ravel()[first_bits // 32] >> (first_bits % 32)
    if first_bits.size and (from_there_up == -1).all():
        raise LabkitError(
            "Some of its zero points were lost when it was written: AutoGPTQ overwrites the "
            "neighbours of a zero point of 0. To read the file as other programs do, with those "
            'groups wrong, pass kind="gptq" to load_weights.'
        )
