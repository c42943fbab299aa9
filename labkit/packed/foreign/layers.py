"""Between a Quantized of shape (N, K) and the arrays of an AWQ or GPTQ layer.

A layer stores the transpose: `qweight` holds (K, N) codes, and `scales` and `qzeros` hold
(groups, N). GPTQ's `g_idx` gives the group of each of the K columns.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.arithmetic import as_integer, ceil_div
from labkit.cuda import on_gpu, to_cpu
from labkit.errors import LabkitError
from labkit.formats import FloatType
from labkit.formats.bitstream import pack_codes
from labkit.formats.scales import ScaleBlocks
from labkit.packed.arrays import as_array
from labkit.packed.foreign import exact
from labkit.packed.packing import pack
from labkit.packed.quantized import Quantized
from labkit.packed.tensor import PackedTensor

_NEEDED = ("qweight", "qzeros", "scales")
_BAND_ROWS = 64  # a multiple of 8, so that a band is whole words and whole bytes


@dataclass(frozen=True)
class Convention:
    name: str
    bit_widths: tuple[int, ...]
    weight_order: str
    zeros_order: str
    zeros_less_one: bool = False


CONVENTIONS = {
    each.name: each
    for each in (
        Convention("awq", (4,), "awq", "awq"),
        Convention("gptq", (2, 3, 4, 8), "gptq", "cute", zeros_less_one=True),
        Convention("gptq_v2", (2, 3, 4, 8), "gptq", "cute"),
    )
}


def convention_named(name: Any) -> Convention | None:
    return CONVENTIONS.get(str(name).strip().lower().replace("-", "_").removesuffix("_v1"))


def find_convention(name: Any) -> Convention:
    if (found := convention_named(name)) is None:
        raise LabkitError(
            f"{name!r:.60} is not a kind of layer that labkit reads or writes. "
            f"Choose from {', '.join(CONVENTIONS)}."
        )
    return found


def read_layer(arrays: Mapping[str, Any], kind: Convention, group_size: Any = None) -> Quantized:
    """A dense tensor with storage of its own, on the device of `qweight`."""
    qweight, qzeros, scales = _needed_arrays(arrays)
    bits, rows, columns = _sizes(qweight, qzeros, scales, kind)
    group_of_column = _groups(arrays.get("g_idx"), group_size, columns, len(scales), kind)
    column_order = None
    if (np.diff(group_of_column) < 0).any():
        # Act-order scatters each group over the row. Sorting makes it a run of columns again.
        column_order = np.argsort(group_of_column, kind="stable")
        group_of_column = group_of_column[column_order]
    # Groups are equal but for the last. If they are not, smaller blocks share a group's scale.
    width = int(np.gcd.reduce(np.flatnonzero(np.diff(group_of_column)) + 1))
    group_of_block = group_of_column[:: width or columns]
    tensor = Quantized.from_parts(
        _transposed(qweight, kind, bits, (rows, columns), column_order),
        scales[group_of_block].T,
        width or None,
        zero_points=stored_zero_points(qzeros, kind, bits).unpack()[group_of_block].T,
        column_order=column_order,
    )
    return tensor.to("gpu") if on_gpu(arrays["qweight"]) else tensor


def write_layer(tensor: Quantized, kind: Convention) -> dict[str, np.ndarray]:
    """The layer's arrays, on the CPU, if they hold the very same numbers."""
    tensor, target = tensor.to("cpu"), kind.name
    _check_writable(tensor, kind)
    blocks, bits = tensor.blocks, tensor.values.dtype.bits
    width = blocks.width if blocks.grid[1] > 1 else blocks.columns
    is_plain = isinstance(tensor.scales, np.ndarray) and tensor.tensor_scale is None
    scales = (tensor.scales if is_plain else tensor.float_scales()).reshape(blocks.grid)

    codes, zeros = _unsigned(tensor, target)
    by_group = pack(exact.regrouped(zeros, blocks, width, target).T, f"uint{bits}")
    qzeros = by_group.tobuffer(kind.zeros_order).view(np.int32).reshape(len(by_group), -1)
    group_of_column = np.arange(blocks.columns, dtype=np.int32) // width
    if tensor.column_order is not None:
        stored_at = np.argsort(tensor.column_order)
        codes, group_of_column = codes.take(stored_at, axis=1), group_of_column[stored_at]
    arrays = {
        "qweight": pack(codes, f"uint{bits}").T.tobuffer(kind.weight_order),
        "qzeros": _add_to_each_zero(qzeros, bits, -1) if kind.zeros_less_one else qzeros,
        "scales": exact.regrouped(scales, blocks, width, target).T.copy(),
    }
    return arrays if kind.name == "awq" else arrays | {"g_idx": group_of_column}


def stored_zero_points(qzeros: np.ndarray, kind: Convention, bits: int) -> PackedTensor:
    """The true zero points, of shape (groups, N)."""
    words = _add_to_each_zero(qzeros, bits, 1) if kind.zeros_less_one else qzeros
    shape = (len(words), 32 * words.shape[1] // bits)
    return PackedTensor.frombuffer(words, f"uint{bits}", shape, kind.zeros_order)


def _transposed(
    qweight: np.ndarray, kind: Convention, bits: int, shape: tuple[int, int], column_order: Any
) -> PackedTensor:
    """The codes as a dense (N, K) tensor, made in bands so that the temporaries stay small."""
    (rows, columns), dtype = shape, f"uint{bits}"
    outputs_in_word = rows // qweight.shape[1]
    bands = []
    for first in range(0, rows, _BAND_ROWS):
        count = min(_BAND_ROWS, rows - first)
        words = qweight[:, first // outputs_in_word : (first + count) // outputs_in_word]
        codes = PackedTensor.frombuffer(words, dtype, (columns, count), kind.weight_order).unpack()
        ordered = codes if column_order is None else codes[column_order]
        bands.append(pack_codes(ordered.T.ravel(), bits))
    return PackedTensor.frombuffer(np.concatenate(bands), dtype, shape)


def _needed_arrays(arrays: Mapping[str, Any]) -> list[np.ndarray]:
    if not isinstance(arrays, Mapping) or not all(name in arrays for name in _NEEDED):
        got = list(arrays)[:6] if isinstance(arrays, Mapping) else type(arrays).__name__
        raise LabkitError(
            "A layer is a dictionary of qweight, qzeros, scales and perhaps g_idx, as its "
            f"state_dict() is, but got {got!s:.200}."
        )
    found = [to_cpu(as_array(arrays[name], name)) for name in _NEEDED]
    for name, array in zip(_NEEDED, found, strict=True):
        is_integer = array.dtype.kind in "iu"
        fits = not is_integer if name == "scales" else is_integer and array.itemsize == 4
        if not fits or array.ndim != 2 or array.size == 0:
            raise LabkitError(
                f"{name} must be a matrix of {'floats' if name == 'scales' else 'int32 words'}, "
                f"but is {array.dtype.name} of shape {array.shape}."
            )
    return found


def _sizes(qweight: Any, qzeros: Any, scales: Any, kind: Convention) -> tuple[int, int, int]:
    """The bits of a code, N and K, which the three shapes settle between them."""
    groups, rows = scales.shape
    bits, spare = divmod(32 * qzeros.shape[1], rows)
    shapes = f"qweight {qweight.shape}, qzeros {qzeros.shape} and scales {scales.shape}"
    if not spare and bits and len(qzeros) == groups:
        fitting = {"awq": qzeros.shape[1], "gptq": rows}
        if bits not in kind.bit_widths:
            widths = ", ".join(map(str, kind.bit_widths))
            raise LabkitError(f"{kind.name} codes have {widths} bits, but {shapes} make it {bits}.")
        if qweight.shape[1] == fitting[kind.weight_order]:
            if kind.weight_order == "awq":
                return bits, rows, len(qweight)
            if 32 * len(qweight) % bits == 0:
                return bits, rows, 32 * len(qweight) // bits
    raise LabkitError(
        f"{shapes} do not make a layer of {kind.name}. With N outputs and K inputs, scales is "
        "(groups, N) and qzeros is (groups, N * bits / 32). qweight is (K, N / 8) for awq, and "
        "(K * bits / 32, N) for gptq."
    )


def _add_to_each_zero(qzeros: np.ndarray, bits: int, step: int) -> np.ndarray:
    """As GPTQModel does it, on whole words: a zero point of 0 borrows from the next one."""
    if 32 % bits == 0:
        ones = np.uint32((2**32 - 1) // (2**bits - 1))
        words = qzeros.astype(np.uint32)
        return (words + ones if step > 0 else words - ones).view(np.int32)
    # Codes of 3 bits straddle words, so each wraps round on its own.
    codes = PackedTensor.frombuffer(qzeros, f"uint{bits}", 32 * qzeros.size // bits)
    moved = pack((codes.unpack().astype(np.int16) + step) % 2**bits, codes.dtype)
    return moved.storage.view(np.int32).reshape(qzeros.shape)


def _groups(g_idx: Any, group_size: Any, columns: int, count: int, kind: Convention) -> np.ndarray:
    """The group of each column."""
    given = None if g_idx is None else to_cpu(as_array(g_idx, "g_idx"))
    if given is None or given.size == 0:  # vLLM leaves an empty one where there is no act-order
        return np.arange(columns) // _group_width(group_size, columns, count, kind)
    if given.dtype.kind not in "iu" or given.shape != (columns,):
        raise LabkitError(
            f"g_idx must hold an integer for each of the {columns} inputs, but is "
            f"{given.dtype.name} of shape {given.shape}."
        )
    if given.min() < 0 or given.max() >= count:
        raise LabkitError(
            f"g_idx runs from {given.min()} to {given.max()}, but scales has groups 0..{count - 1}."
        )
    return given.astype(np.int64)


def _group_width(group_size: Any, columns: int, count: int, kind: Convention) -> int:
    if group_size is not None:
        width = as_integer(group_size, "group_size")
        width = columns if width == -1 else width
        if width < 1 or ceil_div(columns, width) != count:
            raise LabkitError(
                f"scales has {count} groups for {columns} inputs, so group_size cannot be "
                f"{group_size}."
            )
        return width
    usual = ScaleBlocks.customary((1, columns), (1, count))
    widths = {usual.width or columns} if usual else set()
    if columns % count == 0:
        # AWQ has no short groups. GPTQ's 192 inputs in two groups may be 96 + 96 or 128 + 64.
        widths = {columns // count} | (set() if kind.name == "awq" else widths)
    if len(widths) != 1:
        raise LabkitError(
            f"{count} groups for {columns} inputs do not tell the size of a group. "
            "Pass group_size=, or the layer's g_idx."
        )
    return widths.pop()


def _check_writable(tensor: Quantized, kind: Convention) -> None:
    dtype, target = tensor.values.dtype, kind.name
    if isinstance(dtype, FloatType) or dtype.bits not in kind.bit_widths:
        widths = ", ".join(map(str, kind.bit_widths))
        raise exact.refusal(target, f"it holds integers of {widths} bits, not {dtype}.")
    in_words = 32 // np.gcd(32, dtype.bits)
    if len(tensor.shape) != 2 or 0 in tensor.shape:
        raise exact.refusal(target, f"a layer is a matrix, but the shape is {tensor.shape}.")
    rows, columns = tensor.shape
    multiple = in_words
    if kind.name == "awq":
        exact.refuse_column_order(tensor, target)
        multiple = tensor.blocks.width if tensor.blocks.grid[1] > 1 else 1
    if rows % in_words or columns % multiple:
        raise exact.refusal(
            target,
            f"N must be a multiple of {in_words} and K of {multiple}, but they are {tensor.shape}.",
        )


def _unsigned(tensor: Quantized, target: str) -> tuple[np.ndarray, np.ndarray]:
    """The codes and the grid of zero points, both moved up so that the least code is 0."""
    dtype: Any = tensor.values.dtype
    shift = 2 ** (dtype.bits - 1) if dtype.min < 0 else 0
    zeros = np.full(tensor.blocks.grid, shift, np.int16)
    if tensor.zero_points is not None:
        zeros += tensor.zero_points.unpack().reshape(zeros.shape)
    if zeros.min() < 0 or zeros.max() >= 2**dtype.bits:
        raise exact.refusal(target, f"its zero points have {dtype.bits} bits, as its codes do.")
    return tensor.values.unpack().view(np.uint8) + np.uint8(shift), zeros
