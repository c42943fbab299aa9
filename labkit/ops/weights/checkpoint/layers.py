"""Which tensors of a checkpoint are weights, and how a quantised one is read.

A quantised layer is several tensors: codes, scales, and perhaps zero points or a code book. FP8
codes with one tensor of scales are read. Any other such layer is left out whole, so that none of
its parts is taken for a weight.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.formats.scales import ScaleBlocks
from labkit.ops.weights.checkpoint.shards import Checkpoint
from labkit.ops.weights.checkpoint.tensors import FLOAT_DTYPES, SCALE_DTYPES, StoredTensor

# A layer's tensors, by the end of their names. None is for one in a shard that was not opened.
Parts = dict[str, StoredTensor | None]

# Who packs a layer that has all of these parts. The first row that fits counts.
_PACKERS = (
    ("GPTQ or AWQ", {"qweight"}),
    ("bitsandbytes", {"weight.absmax"}),
    ("bitsandbytes", {"SCB"}),
    ("compressed-tensors", {"weight_packed"}),
    ("compressed-tensors", {"compressed", "bitmask"}),
    ("ExLlama", {"q_weight", "q_scale"}),
    ("ExLlama", {"trellis"}),
    ("HQQ", {"W_q", "zero"}),
    ("AQLM", {"codes", "codebooks"}),
    ("Marlin", {"B", "s"}),
    ("labkit", {"weight.values", "weight.scales"}),
    ("labkit", {"values", "scales"}),
)
# The parts that hold codes, where only their type tells whether a layer is packed.
_CODES = ("weight", "weight._data", "weight._data._data", "_weight_qdata")

# What the scales of the FP8 part {} are called. All are multipliers, DeepSeek's "_inv" too.
_SCALES_OF_ANY = ("{}_scale", "{}_scale_inv", "{}_scales", "scale_{}", "qscale_{}")
_SCALES_OF = {
    "weight": ("scale", "scales", "weight.scale", "weights_scaling_factor"),
    "weight._data": ("weight._scale",),
    "_weight_qdata": ("_weight_scale",),
}
_SCALE_NAME = re.compile(r"(^|[._])[qw]?scal(es?|ing_factor)(_inv|_2|_weight|_input|_act)?$")
_ZERO_POINT_NAME = re.compile(r"[._](q?zeros|zero_points?|weight_offset)$")
# A part that bears on an FP8 weight's values, unless it is for the activations or the KV cache.
_QUANTISATION_PART = re.compile(r"scal(e|ing)|zero|offset|shift|amax|absmax|g_idx|(^|_)sf$")
_FOR_ACTIVATIONS = re.compile(r"input|output|act($|_|ivation)|^(q|k|v|kv|prob)_|kv_cache")


@dataclass(frozen=True)
class Weight:
    """A matrix of numbers. With `scales`, `blocks` covers each matrix in its last two axes."""

    tensor: StoredTensor
    scales: StoredTensor | None = None
    blocks: ScaleBlocks | None = None

    def bands(self, band_values: int) -> Iterator[np.ndarray]:
        """Its true values, as a float32 matrix, some whole rows at a time."""
        size = self.tensor.size
        columns = math.prod(self.tensor.shape[self.tensor.row_axes :])
        step = max(band_values // columns, 1) * columns
        factors = self._factors()
        for first in range(0, size, step):
            band = self.tensor.read(first, min(step, size - first))
            if self.blocks is not None and factors is not None:
                _multiply(band, first, self.blocks, factors)
            yield band.reshape(-1, columns)

    def _factors(self) -> np.ndarray | None:
        """The scales, as a grid for each matrix of the stack."""
        if self.scales is None:
            return None
        grid = _scale_grid(self.tensor, self.scales)
        values = self.scales.read(0, self.scales.size).reshape(grid)
        stacked = np.broadcast_to(values, self.tensor.shape[:-2] + grid[-2:])
        return stacked.reshape(-1, *grid[-2:])


@dataclass(frozen=True)
class Contents:
    weights: list[Weight]
    skipped: dict[str, str]  # the reason for each other tensor
    packed: dict[str, str]  # the convention of each layer that was left out for being packed


def sort_out(checkpoint: Checkpoint, names: Iterable[str]) -> Contents:
    """Which of these tensors can be read as weights, and why the others cannot."""
    layers = _layers(checkpoint)
    packers = {layer: _packer(parts) for layer, parts in layers.items()}
    contents = Contents([], {}, {})
    for name in names:
        tensor, (layer, part) = checkpoint.tensors[name], _layer_and_part(name)
        if packer := packers[layer]:
            contents.packed[layer] = packer
        found: Weight | str = _why_no_weight(tensor, packer, checkpoint) or Weight(tensor)
        if isinstance(found, Weight) and tensor.dtype.startswith("F8_"):
            found = _fp8_weight(tensor, part, layers[layer], checkpoint)
        if isinstance(found, Weight):
            contents.weights.append(found)
        else:
            contents.skipped[name] = found
    return contents


def _layer_and_part(name: str) -> tuple[str, str]:
    """Some libraries hang further parts on "weight".

    >>> _layer_and_part("mlp.up.bias"), _layer_and_part("mlp.up.weight.absmax")
    (('mlp.up', 'bias'), ('mlp.up', 'weight.absmax'))
    """
    words = name.split(".")
    start = words.index("weight") if "weight" in words else len(words) - 1
    return ".".join(words[:start]), ".".join(words[start:])


def _layers(checkpoint: Checkpoint) -> dict[str, Parts]:
    layers: dict[str, Parts] = defaultdict(dict)
    for name in (*checkpoint.tensors, *checkpoint.elsewhere):
        layer, part = _layer_and_part(name)
        layers[layer][part] = checkpoint.tensors.get(name)
    return layers


def _packer(parts: Parts) -> str | None:
    for packer, telltale in _PACKERS:
        if telltale <= parts.keys():
            return packer
    for stem in (part.removesuffix("scales") for part in parts if part.endswith("scales")):
        if f"{stem}blocks" in parts:
            return "MXFP4"
        if f"{stem}biases" in parts:
            return "MLX"
    types = {codes.dtype for codes in map(parts.get, _CODES) if codes} - FLOAT_DTYPES.keys()
    if not types:
        return None
    if types == {"U32"} and "scales" in parts:
        return "MLX"
    return "NVFP4" if "weight_scale_2" in parts else f"{min(types)} codes"


def _why_no_weight(tensor: StoredTensor, packer: str | None, checkpoint: Checkpoint) -> str | None:
    if _SCALE_NAME.search(tensor.name):
        return "scales"
    if tensor.dtype not in FLOAT_DTYPES:
        return f"of type {tensor.dtype}"
    if tensor.size == 0:
        return "empty"
    if len(tensor.shape) < 2:
        return "with under two axes"
    if packer:
        return f"of a packed layer ({packer})"
    if _ZERO_POINT_NAME.search(tensor.name):
        return "zero points"
    return "not in the index" if tensor.name in checkpoint.unlisted else None


def _fp8_weight(
    tensor: StoredTensor, part: str, parts: Parts, checkpoint: Checkpoint
) -> Weight | str:
    known = [name for name in _scale_names(part) if name in parts]
    if len(known) > 1 or _has_other_quantisation_parts(part, parts):
        return "with scales or zero points of an unknown kind"
    if not known:
        if checkpoint.is_one_shard and not checkpoint.elsewhere:
            return "whose scales may be in another shard"
        return "whose scales are missing" if checkpoint.quantization else Weight(tensor)
    scales = parts[known[0]]
    if scales is None:
        return "whose scales are in another shard"
    # ComfyUI and torchao may store MX scales in the tensor cores' order, in the same shape.
    if scales.dtype not in FLOAT_DTYPES and ("comfy_quant" in parts or part == "_weight_qdata"):
        return "with scales in an unknown order"
    blocks = _blocks(tensor, scales, checkpoint.quantization)
    return Weight(tensor, scales, blocks) if blocks else "with scales of an unknown shape or type"


def _scale_names(part: str) -> list[str]:
    return [*(pattern.format(part) for pattern in _SCALES_OF_ANY), *_SCALES_OF.get(part, ())]


def _has_other_quantisation_parts(part: str, parts: Parts) -> bool:
    """Whether the layer has more for this part than its scales, such as a second scale."""
    # A layer of stacked experts has several weights, whose parts are named after them.
    related = [name for name in parts if part in _CODES or part in name]
    return any(
        _QUANTISATION_PART.search(name) and not _FOR_ACTIVATIONS.search(name.replace(part, ""))
        for name in set(related) - {part, *_scale_names(part)}
    )


def _scale_grid(weight: StoredTensor, scales: StoredTensor) -> tuple[int, ...]:
    """The scales' shape with an axis for each of the weight's, or () if it is not clear which."""
    shape, axes = scales.shape, len(weight.shape)
    if scales.size == 1:
        return (1,) * axes
    if axes == 2 and len(shape) == 4 and shape[1::2] == (1, 1):  # ModelOpt's blocks
        return shape[::2]
    if len(shape) < axes and shape == weight.shape[: len(shape)]:  # (rows,) stands for (rows, 1)
        return shape + (1,) * (axes - len(shape))
    return shape if len(shape) == axes else ()


def _blocks(weight: StoredTensor, scales: StoredTensor, settings: Any) -> ScaleBlocks | None:
    grid = _scale_grid(weight, scales)
    if scales.dtype not in SCALE_DTYPES or not grid:
        return None
    if any(count not in (1, size) for count, size in zip(grid[:-2], weight.shape, strict=False)):
        return None
    matrix, (down, across) = weight.shape[-2:], grid[-2:]
    stated = {ScaleBlocks(matrix, *sides) for sides in _stated_sides(settings)}
    fitting = [blocks for blocks in stated if blocks.grid == (down, across)]
    if len(fitting) == 1:
        return fitting[0]
    # torch._scaled_mm takes the scales of a weight's rows as (1, rows), which blocks may fit too.
    rows, columns = matrix
    could_be_for_rows = (down, across) == (1, rows) and rows not in (1, columns)
    return None if could_be_for_rows else ScaleBlocks.customary(matrix, (down, across))


def _stated_sides(settings: dict[str, Any]) -> Iterator[tuple[int, int]]:
    """The heights and widths of blocks that a config.json gives, at any depth."""
    for key, value in settings.items():
        if isinstance(value, dict) and "activations" not in key:
            yield from _stated_sides(value)
        match key, value:
            case ("weight_block_size" | "block_structure", [int(height), int(width)]):
                yield max(height, 0), max(width, 0)
            case ("group_size", int(width)):
                yield 1, max(width, 0)


def _multiply(band: np.ndarray, first: int, blocks: ScaleBlocks, factors: np.ndarray) -> None:
    """Scale some whole rows in place. They start at the flat index `first`, in any matrix."""
    rows = band.reshape(-1, blocks.columns)
    matrix, row = np.divmod(first // blocks.columns + np.arange(len(rows)), blocks.rows)
    down = blocks.block_rows(range(blocks.rows))
    across = blocks.block_columns(range(blocks.columns))
    with np.errstate(over="ignore", invalid="ignore"):
        rows *= factors[matrix, down[row]].take(across, axis=1)
