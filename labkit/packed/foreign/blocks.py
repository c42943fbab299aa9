"""Between a Quantized and the bytes of GGUF's blocks."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from labkit.cuda import on_gpu, to_cpu
from labkit.errors import LabkitError
from labkit.formats import FloatType
from labkit.formats.bitstream import BLOCK_ELEMENTS, pack_codes, unpack_codes
from labkit.formats.shapes import as_shape
from labkit.packed.buffers import as_storage, as_words
from labkit.packed.foreign import exact
from labkit.packed.foreign.block_types import BLOCK_TYPES, BlockType
from labkit.packed.quantized import Quantized
from labkit.packed.tensor import PackedTensor, dense_tensor, numbers_in

_TERNARY_SPARE_CODE = 3
# Below this, the exponent of an MXFP4 scale would be under E8M0's least.
_LEAST_MXFP4_MAXIMUM = 2.0**-125


def read_blocks(buffer: Any, kind: BlockType, shape: Any) -> Quantized:
    """A tensor with storage of its own, on the buffer's device."""
    sizes, words = as_shape(shape), as_words(buffer)
    data = as_storage(to_cpu(words))
    _check_length(data.size, kind, sizes)
    _refuse_reversed_shape(words.shape, sizes)
    body_bytes = kind.nbytes(sizes) - kind.tail_bytes
    records = data[:body_bytes].view(kind.record)

    bits = kind.dtype.bits
    storage = np.empty(records["codes"].shape, np.uint8)
    for band in _bands(kind, len(records)):
        stream = records["codes"][band].reshape(-1)
        codes = unpack_codes(stream, bits, 8 * stream.size // bits, 0).reshape(-1, kind.width)
        _refuse_spare_code(codes, kind, band.start)
        # The low bits of a difference are its two's complement.
        codes = (codes.take(kind.places, axis=1) - kind.bias) & (2**bits - 1)
        storage[band] = pack_codes(codes.reshape(-1), bits).reshape(len(codes), -1)
    values = dense_tensor(storage.reshape(-1), kind.dtype, sizes)

    if kind.scale_place == "end":
        scale = np.frombuffer(data, kind.scale_dtype, 1, body_bytes)
        tensor = Quantized.from_parts(values, scale.reshape(()).copy())
    else:
        scales = records["scale"].copy().reshape(*sizes[:-1], sizes[-1] // kind.width)
        tensor = Quantized.from_parts(values, scales, kind.width)
    return tensor.to("gpu") if on_gpu(words) else tensor


def write_blocks(tensor: Quantized, kind: BlockType) -> np.ndarray:
    """The tensor's bytes, if this type holds the very same numbers."""
    tensor = tensor.to("cpu")
    count = kind.count_blocks(tensor.shape, "Pad the rows, or save it as .safetensors.")
    exact.refuse_column_order(tensor, kind.name)
    _check_kind_of_values(tensor, kind)
    data = np.zeros(kind.nbytes(tensor.shape), np.uint8)
    body_bytes = data.size - kind.tail_bytes
    records = data[:body_bytes].view(kind.record)

    scales = exact.scales_as(tensor, kind.scale_dtype, kind.name)
    if kind.scale_place != "end":
        records["scale"] = exact.regrouped(scales, tensor.blocks, kind.width, kind.name).ravel()
    elif np.unique(scales).size > 1:
        raise exact.refusal(kind.name, "it has one scale in all, but the tensor's scales differ.")
    else:
        data[body_bytes:].view(kind.scale_dtype)[: min(scales.size, 1)] = scales.flat[:1]

    bits, stored_order = kind.dtype.bits, np.argsort(kind.places)
    values = tensor.values.reshape(count, kind.width)
    zero_points = _zero_point_of_each_block(tensor, kind)
    for band in _bands(kind, count):
        codes = _codes(values[band], zero_points[band], kind).take(stored_order, axis=1)
        records["codes"][band] = pack_codes(codes.reshape(-1), bits).reshape(len(codes), -1)
    return data


def narrowest_block_type(tensor: Quantized) -> BlockType:
    """The type of its own width that holds this tensor unchanged, or else the next wider one."""
    if isinstance(tensor.values.dtype, FloatType):
        names = ["MXFP4"]
    elif tensor.values.dtype.name == "int2":
        names = ["I2_S", "TQ2_0"] if tensor.scale == "tensor" else ["TQ2_0", "Q4_0"]
    else:
        names = ["Q4_0", "Q8_0"] if tensor.values.dtype.bits <= 4 else ["Q8_0"]
    refusals = []
    for name in names:
        try:
            write_blocks(tensor, BLOCK_TYPES[name])
        except LabkitError as error:
            refusals.append(error)
        else:
            return BLOCK_TYPES[name]
    raise refusals[0]


def quantize_blocks(values: Any, kind: BlockType) -> Quantized:
    """Round as llama.cpp does, by the `gguf` package's own quantiser, on the CPU."""
    import gguf

    if kind.name == "I2_S":
        raise LabkitError(
            "I2_S stores weights that are ternary already, and has no rounding of its own. "
            'Use lk.quantize(values, "ternary").tobytes("I2_S").'
        )
    numbers = numbers_in(values, "values")
    with np.errstate(over="ignore"):
        floats = np.array(to_cpu(numbers), np.float32, order="C")
    way_out = f"Pad the rows, or use {kind.nearest_recipe}."
    blocks = floats.reshape(kind.count_blocks(floats.shape, way_out), kind.width)
    if not np.isfinite(floats).all():
        where = np.argwhere(~np.isfinite(floats))[0].tolist()
        raise LabkitError(
            f"{kind.name} has no rule for NaN or infinity, but values{where} is "
            f"{floats[tuple(where)]} as float32. Replace it, as np.nan_to_num does."
        )
    if kind.name == "MXFP4":
        blocks[np.abs(blocks).max(axis=1) < _LEAST_MXFP4_MAXIMUM] = 0
    data = np.empty(0, np.uint8)
    if floats.size:
        with np.errstate(all="ignore"):
            data = gguf.quantize(floats, gguf.GGMLQuantizationType[kind.name])
    tensor = read_blocks(data, kind, floats.shape)
    if not np.isfinite(tensor.float_scales()).all():
        raise LabkitError(
            f"A magnitude of {np.abs(floats).max():g} needs a scale beyond {kind.name}'s "
            f"{kind.scale_dtype.name}. Divide the values by a power of two first."
        )
    return tensor.to("gpu") if on_gpu(numbers) else tensor


def _bands(kind: BlockType, count: int) -> Iterator[slice]:
    """Some blocks at a time, so that a large tensor is never held at a byte for each value."""
    step = BLOCK_ELEMENTS // kind.width
    return (slice(first, first + step) for first in range(0, count, step))


def _check_length(length: int, kind: BlockType, shape: tuple[int, ...]) -> None:
    needed = kind.nbytes(shape)
    unpadded = needed - kind.tail_bytes + kind.scale_dtype.itemsize if kind.tail_bytes else needed
    if length in (needed, unpadded):
        return
    count = math.prod(shape)
    others = [
        other.name
        for other in BLOCK_TYPES.values()
        if length == count / other.width * other.record.itemsize + other.tail_bytes
    ]
    cause = "It is cut off" if length < needed else "It holds more than this tensor"
    if others:
        cause = f"That is the length of {others[0]}, so the type is wrong"
    raise LabkitError(
        f"{kind.name} of shape {shape} takes {needed:,} bytes, but the buffer has {length:,}. "
        f"{cause}, or the shape, which counts values, is wrong."
    )


def _refuse_reversed_shape(buffer_shape: tuple[int, ...], shape: tuple[int, ...]) -> None:
    """A shape takes as many bytes backwards, so only a buffer that has rows can give it away."""
    if buffer_shape[:-1] == shape[::-1][:-1] != shape[:-1]:
        raise LabkitError(
            f"The buffer, of shape {buffer_shape}, has the rows of a {shape[::-1]} tensor, but the "
            f"shape is {shape}. GGUF's own tools list the axes backwards, so pass shape[::-1]. "
            "If the shape is right, pass buffer.ravel()."
        )


def _refuse_spare_code(codes: np.ndarray, kind: BlockType, first_block: int) -> None:
    if kind.values == "int2" and codes.max() == _TERNARY_SPARE_CODE:
        block = first_block + int(codes.argmax()) // kind.width
        raise LabkitError(
            f"{kind.name} has the codes 0, 1 and 2, but block {block:,} holds a 3. "
            "The bytes are damaged, or of another type."
        )


def _check_kind_of_values(tensor: Quantized, kind: BlockType) -> None:
    held, wanted = tensor.values.dtype, kind.dtype
    if held is not wanted and (isinstance(held, FloatType) or isinstance(wanted, FloatType)):
        raise exact.refusal(kind.name, f"it holds {wanted} values, not {held}.")


def _zero_point_of_each_block(tensor: Quantized, kind: BlockType) -> np.ndarray:
    count = tensor.values.size // kind.width
    if tensor.zero_points is None:
        return np.broadcast_to(np.int16(0), (count, 1))
    grid = tensor.zero_points.unpack().astype(np.int16).reshape(tensor.blocks.grid)
    if np.unique(grid).size == 1:
        return np.broadcast_to(grid.flat[0], (count, 1))
    if kind.scale_place == "end":
        raise exact.refusal(kind.name, "it has no zero points.")
    return exact.regrouped(grid, tensor.blocks, kind.width, kind.name).reshape(count, 1)


def _codes(values: PackedTensor, zero_points: np.ndarray, kind: BlockType) -> np.ndarray:
    if isinstance(kind.dtype, FloatType):
        return values.recast(f"uint{kind.dtype.bits}").unpack()
    integers = values.unpack() - zero_points
    least, most = kind.limits
    for extreme in (integers.min(), integers.max()):
        if not least <= extreme <= most:
            less = ", less its zero point," if zero_points.any() else ""
            cause = f"it holds {least}..{most}, but a value{less} is {extreme}."
            raise exact.refusal(kind.name, cause)
    return (integers + kind.bias).astype(np.uint8)
