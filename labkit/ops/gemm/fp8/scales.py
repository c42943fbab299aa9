"""The scales of an FP8 operand, from what a user passes to the blocks that they cover."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import Backend
from labkit.cuda.border.arrays import gpu_geometry, is_cupy
from labkit.cuda.reals import cuda_type, is_real
from labkit.errors import LabkitError
from labkit.formats.scales import MX_WIDTH, ScaleBlocks
from labkit.ops.gemm.fp8_ladder import STEP, ScaleArray
from labkit.ops.gemm.operands import read_array
from labkit.packed import Quantized
from labkit.packed.scale_marks import BlockMarks, block_marks, marked_blocks

# All that is read from scales besides their numbers: their geometry, the type in which they were
# given, and their marks. It is () for one number. Plain tuples are the quickest to make.
ScalesForm = tuple[Any, ...]

FP8_TYPES = ("e4m3", "e5m2")
_ONE_NUMBER = ((), (1,), (1, 1))


@dataclass(slots=True)
class Operand:
    """Values and their scales. `blocks` is None if the user gave the two apart."""

    values: Any
    scales: Any
    blocks: ScaleBlocks | None = None


class Scales(NamedTuple):
    """One number, or an array in the shape of the blocks' grid, with its description."""

    values: Any
    array: ScaleArray | None = None

    def at(self, rows: range, columns: range) -> np.ndarray:
        """On the CPU, the float32 scale of each element in a part of the operand."""
        if self.array is None:
            return np.broadcast_to(np.float32(self.values), (len(rows), len(columns)))
        return self.array.blocks.spread(self.values, rows, columns)


def with_scale(name: str, operand: Any, scale: Any) -> Operand:
    if not isinstance(operand, Quantized):
        return Operand(operand, scale)
    if scale is not None:
        raise LabkitError(
            f"{name} brings its own scales, so leave {name}_scale out. To use others in their "
            f"place, pass {name}.values."
        )
    own = vars(operand)  # its attributes would take a read of the scales for a write
    has_more = own["tensor_scale"] is not None or own["column_order"] is not None
    if has_more or operand.values._dtype.name not in FP8_TYPES:
        others = [part for part in operand.parts if part not in ("values", "scales")]
        raise LabkitError(
            f"{name} holds {operand.values.dtype} values with {' and '.join(others) or 'scales'}, "
            "but gemm_fp8 takes e4m3 or e5m2 with scales alone. Use lk.gemm, or "
            f'lk.quantize({name}.dequantize(), "e4m3").'
        )
    return Operand(operand.values, own["scales"], operand.blocks)


def read_scales(
    backend: Backend | None, name: str, operand: Operand, inputs: dict[str, Any]
) -> tuple[Any, ScalesForm | None]:
    """A number, or an array where the back end can read it; and its form, or None for no scales."""
    given = operand.scales
    if given is None:
        return 1.0, None
    if type(given) is float and 1e-38 < abs(given) < 1e38:
        return given, ()  # the commonest kind, which needs no array to check it
    if backend is not None and (geometry := gpu_geometry(given)):
        values = inputs[name] = given
        given_type: Any = geometry[-1]
    else:
        values = read_array(backend, name, given, inputs)
        if not is_cupy(values):
            values = _as_float32(name, values)
            if values.shape in _ONE_NUMBER:
                return values.item(), ()
            values = values if backend is None else backend.take(values)
        geometry = values.shape, values.strides, values.dtype
        given_type = getattr(given, "dtype", None)
    if operand.blocks is None:
        # The marks are on the user's own object, and not on `values`, which may be a copy.
        marks = block_marks(operand.values, given, given_type)
    else:
        marks = (operand.blocks.height, operand.blocks.width), None, None
    return values, (geometry, given_type, marks)


def describe_scales(
    name: str, form: ScalesForm | None, operand_shape: tuple[int, ...]
) -> ScaleArray | None:
    """What a plan needs to know of scales with this form; None if they are no array."""
    if not form:
        return None
    (shape, strides_bytes, dtype), given_type, marks = form
    _check_type(name, dtype)
    blocks = _blocks_of(name, operand_shape, shape, given_type, marks)
    # The array has the shape of the blocks' grid, but for axes of length 1.
    strides = (stride for size, stride in zip(shape, strides_bytes, strict=True) if size != 1)
    down, across = (0 if size == 1 else next(strides) // dtype.itemsize for size in blocks.grid)
    return ScaleArray(blocks, cuda_type(dtype), (down, across))


def scales_on_cpu(values: Any, array: ScaleArray | None) -> Scales:
    return Scales(values if array is None else values.reshape(array.blocks.grid), array)


def scaling_of(arrays: tuple[ScaleArray | None, ScaleArray | None]) -> str:
    """The latest moment at which both can be applied: see `Scaling` in gemm_fp8/scales.cuh."""
    blocks = [each.blocks for each in arrays if each is not None]
    widths = [each.width for each in blocks if 0 < each.width < each.columns]
    if not widths:
        return "AT_THE_END"
    return "EACH_STEP" if math.gcd(*widths) % STEP == 0 else "ON_LOAD"


def _check_type(name: str, dtype: np.dtype) -> None:
    if dtype.kind != "b" and not is_real(dtype):
        raise LabkitError(f"{name} must be a number or an array of them, but holds {dtype}.")


def _blocks_of(
    name: str, shape: tuple[int, ...], given: tuple[int, ...], given_type: Any, marks: BlockMarks
) -> ScaleBlocks:
    """What `quantize` recorded, or else what scales of shape `given` stand for."""
    if blocks := marked_blocks(marks, shape, given, name):
        return blocks
    rows, k = shape
    if given in _ONE_NUMBER:
        return ScaleBlocks(shape, 0, 0)
    steps, bands = ceil_div(k, STEP), ceil_div(rows, STEP)
    if given == (bands, steps) == (1, rows):
        raise LabkitError(
            f"{name} has shape {given}, which for an operand of {shape} could be one scale "
            f"for each row, or for each {STEP} values along K. For rows, pass shape ({rows},). For "
            f"blocks, repeat its row to shape ({rows}, {steps})."
        )
    if given == (rows, steps):
        return ScaleBlocks(shape, 1, STEP)
    if given == (bands, steps):
        return ScaleBlocks(shape, STEP, STEP)
    if given in ((rows,), (rows, 1), (1, rows)):
        return ScaleBlocks(shape, 1, 0)
    if given == (rows, ceil_div(k, MX_WIDTH)) and "e8m0" in str(given_type):
        return ScaleBlocks(shape, 1, MX_WIDTH)
    raise LabkitError(
        f"{name} has shape {given}, but its operand is {shape}. Give one number for the "
        f"tensor, shape ({rows},) for each row, ({rows}, {steps}) for each {STEP} values along "
        f"K, or ({bands}, {steps}) for blocks of {STEP} x {STEP}. MX scales must be e8m0. For "
        "other blocks, pass the whole result of quantize."
    )


def _as_float32(name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype == np.float32:
        return values
    _check_type(name, values.dtype)
    with np.errstate(over="ignore", under="ignore"):
        rounded = values.astype(np.float32)
    is_lost = np.isfinite(values) & (values != 0) & (np.isinf(rounded) | (rounded == 0))
    if is_lost.any():
        raise LabkitError(
            f"Scales are float32, which cannot hold the {values[is_lost][0]:g} in {name}. "
            "Move a factor from one operand's scales to the other's."
        )
    return rounded
