"""Quantising and dequantising in NumPy, a piece of the matrix at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from labkit.formats import Conversion, FloatType, IntegerType, bitstream
from labkit.formats.rounding import round_to_codes, round_to_integers
from labkit.formats.scale_rules import ChosenScales, Summary, choose_scales, units_per_one
from labkit.formats.scales import ScaleBlocks
from labkit.formats.schemes import Scheme

_INFINITY_BITS, _NAN_BITS = 0x7F800000, 0x7FC00000
_FLOAT32_MAX = np.finfo(np.float32).max

# From a piece of the matrix, its rows and its columns, to an integer for each element.
Measure = Callable[[np.ndarray, range, range], np.ndarray]


def quantize(
    values: np.ndarray,
    scheme: Scheme,
    blocks: ScaleBlocks,
    conversion: Conversion,
    whole: Summary | None = None,
) -> tuple[np.ndarray, ChosenScales]:
    """The dense bytes of the codes, and their scales.

    If `values` are only some rows of a tensor, `whole` is the summary of all of it.
    """
    matrix = values.reshape(blocks.rows, blocks.columns)
    if whole is None and scheme.rule == "nvfp4":
        whole = Summary(_maxima(matrix, ScaleBlocks(matrix.shape, 0, 0), special_bits=0))
    if whole is not None and scheme.scale == "tensor":
        summary = whole
    else:
        summary = _summarize(matrix, scheme, blocks)
    scales, zero_points, tensor_scale = choose_scales(scheme, summary, whole)
    if zero_points is not None:
        zero_points = np.asarray(zero_points).reshape(blocks.scale_shape)
    chosen = ChosenScales(scales.reshape(blocks.scale_shape), zero_points, tensor_scale)
    codes = _encode(matrix, scheme, blocks, chosen, conversion)
    return bitstream.pack_codes(codes.reshape(-1), scheme.kind.bits), chosen


def scale_values(matrix: np.ndarray, blocks: ScaleBlocks, chosen: ChosenScales) -> None:
    """Turn a float32 matrix of the codes' values into what they stand for, in place."""
    scales = chosen.scales.astype(np.float32, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        if chosen.tensor_scale is not None:
            scales = scales * chosen.tensor_scale
        for where, rows, columns in _pieces(blocks):
            if chosen.zero_points is not None:
                matrix[where] -= blocks.spread(chosen.zero_points, rows, columns)
            matrix[where] *= blocks.spread(scales, rows, columns)


def _summarize(matrix: np.ndarray, scheme: Scheme, blocks: ScaleBlocks) -> Summary:
    if scheme.rule == "range":
        above, below = (_maxima(matrix, blocks, _NAN_BITS, sign) for sign in (False, True))
        return Summary(above, below)
    maxima = _maxima(matrix, blocks, 0 if scheme.keeps_specials else _NAN_BITS)
    return Summary(maxima, mean=_means(matrix, blocks, maxima) if scheme.rule == "mean" else None)


def _maxima(
    matrix: np.ndarray, blocks: ScaleBlocks, special_bits: int, sign: bool | None = None
) -> np.ndarray:
    """Each block's largest magnitude, among the values with this sign bit if one is given."""

    def measure(piece: np.ndarray, rows: range, columns: range) -> np.ndarray:
        bits = _magnitude_bits(piece, special_bits)
        return bits if sign is None else bits * (np.signbit(piece) == sign)

    return _reduce(np.maximum, measure, matrix, blocks, np.int32).view(np.float32)


def _means(matrix: np.ndarray, blocks: ScaleBlocks, maxima: np.ndarray) -> np.ndarray:
    """Each block's mean magnitude, from a sum of integers that no order of addition changes."""
    factors = units_per_one(maxima)

    def measure(piece: np.ndarray, rows: range, columns: range) -> np.ndarray:
        magnitudes = _magnitude_bits(piece, special_bits=0).view(np.float32)
        return np.rint(magnitudes * blocks.spread(factors, rows, columns)).astype(np.int64)

    sums = _reduce(np.add, measure, matrix, blocks, np.uint64)
    means = (sums / blocks.sizes.clip(1) / factors).astype(np.float32)
    return np.where(np.isnan(maxima), maxima, means)


def _magnitude_bits(piece: np.ndarray, special_bits: int) -> np.ndarray:
    """As float32 bits, which order as the magnitudes do. NaN and infinity get `special_bits`."""
    if piece.dtype != np.float32:
        clipped = np.where(np.isinf(piece), piece, piece.clip(-_FLOAT32_MAX, _FLOAT32_MAX))
        piece = clipped.astype(np.float32)
    bits = piece.view(np.int32) & 0x7FFFFFFF
    if bits.max() >= _INFINITY_BITS:
        bits[bits >= _INFINITY_BITS] = special_bits
    return bits


def _reduce(
    combine: np.ufunc, measure: Measure, matrix: np.ndarray, blocks: ScaleBlocks, dtype: type
) -> np.ndarray:
    """For each block, the measures of its elements combined."""
    totals: np.ndarray = np.zeros(blocks.grid, dtype)
    for where, rows, columns in _pieces(blocks):
        down, across = blocks.block_rows(rows), blocks.block_columns(columns)
        part = measure(_as_reals(matrix[where]), rows, columns)
        part = combine.reduceat(part, np.flatnonzero(np.diff(across, prepend=-1)), axis=1)
        if blocks.height != 1:
            part = combine.reduceat(part, np.flatnonzero(np.diff(down, prepend=-1)), axis=0)
        reached = totals[down[0] : down[-1] + 1, across[0] : across[-1] + 1]
        combine(reached, part.astype(dtype, copy=False), out=reached)
    return totals


def _encode(
    matrix: np.ndarray,
    scheme: Scheme,
    blocks: ScaleBlocks,
    chosen: ChosenScales,
    conversion: Conversion,
) -> np.ndarray:
    """The code of each value under its block's scale. Under a scale of NaN it is 0."""
    scales = chosen.scales
    if scheme.scale_type is not None:
        scales = scheme.scale_type.decode(scales)
    apply: np.ufunc = np.divide
    if chosen.tensor_scale is not None:
        apply, scales = np.multiply, np.float32(1) / chosen.tensor_scale / scales
    zero_points = chosen.zero_points
    if zero_points is not None:
        zero_points = zero_points.astype(np.float32) - np.float32(scheme.offset)
    has_nan = np.isnan(scales).any()

    codes = np.empty(matrix.shape, np.uint8)
    for where, rows, columns in _pieces(blocks):
        piece = _as_reals(matrix[where]).reshape(-1)
        spread = blocks.spread(scales, rows, columns).reshape(-1)
        first_index = rows.start * blocks.columns + columns.start
        with np.errstate(invalid="ignore", over="ignore"):
            scaled = apply(piece, spread)
            if isinstance(scheme.kind, FloatType):
                rounded = _float_codes(piece, scaled, scheme.kind, conversion, first_index)
            else:
                zeros = None
                if zero_points is not None:
                    zeros = blocks.spread(zero_points, rows, columns).reshape(-1)
                rounded = _integer_codes(scaled, zeros, scheme, conversion, first_index)
        if has_nan:
            rounded[np.isnan(spread)] = 0
        codes[where] = rounded.reshape(len(rows), -1)
    return codes


def _float_codes(
    piece: np.ndarray, scaled: np.ndarray, kind: FloatType, conversion: Conversion, first_index: int
) -> np.ndarray:
    codes = round_to_codes(scaled, kind, conversion, first_index)
    is_finite = np.isfinite(piece)
    if not is_finite.all():
        # Infinity is not clipped, which would pass it off as the block's largest value.
        codes[~is_finite] = round_to_codes(piece[~is_finite], kind, Conversion(saturate=False))
    return codes


def _integer_codes(
    scaled: np.ndarray,
    zero_points: np.ndarray | None,
    scheme: Scheme,
    conversion: Conversion,
    first_index: int,
) -> np.ndarray:
    if zero_points is None:
        whole = round_to_integers(scaled, conversion, first_index)
    elif conversion.rounding == "nearest_even":
        whole = np.rint(scaled + zero_points)
    else:  # toward the number zero, and not toward the code 0
        whole = round_to_integers(scaled, conversion, first_index) + zero_points
    assert isinstance(scheme.kind, IntegerType)
    return scheme.kind.encode(whole.clip(*scheme.limits).astype(np.int16) + scheme.offset, "wrap")


def _as_reals(piece: np.ndarray) -> np.ndarray:
    return piece.astype(np.promote_types(piece.dtype, np.float32), copy=False)


def _pieces(blocks: ScaleBlocks) -> Iterator[tuple[tuple[slice, slice], range, range]]:
    """Short unbroken runs of the matrix: as an index, and as their rows and columns."""
    width = min(blocks.columns, bitstream.BLOCK_ELEMENTS) or 1
    height = bitstream.BLOCK_ELEMENTS // width
    for top in range(0, blocks.rows, height):
        rows = range(top, min(top + height, blocks.rows))
        for left in range(0, blocks.columns, width):
            columns = range(left, min(left + width, blocks.columns))
            yield np.s_[top : top + height, left : left + width], rows, columns
