"""From a summary of each block to its scale. kernels/packing/scale_rule.cuh is the twin of this.

Libraries differ in the last bit of a scale, and so in ties. The order of the operations here is
torchao's for NVFP4 and MX, and compressed-tensors' for zero points.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from labkit.formats.minifloats import E2M1, E4M3, E8M0, FloatType
from labkit.formats.rounding import Conversion, round_to_codes
from labkit.formats.schemes import Scheme

MAX_MEAN_COUNT = 2**33  # so many magnitudes, of up to 2**31 units each, fit a 64-bit sum

_SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal  # a subnormal scale would lose bits
# Just under float32's largest value, so that a code times a scale that was rounded up is finite.
_LARGEST_SPAN = np.float32(2.0**128 - 2.0**107)
_SMALLEST_TENSOR_SCALE = np.float32(2.0**-120)  # its product with any e4m3 scale is normal


class Summary(NamedTuple):
    """What the rules ask about blocks, in float32. NaN marks a block that cannot be encoded."""

    above: Any  # the largest magnitude; with `below`, that of the positive values alone
    below: Any = np.float32(0)  # the largest magnitude of the negative values
    mean: Any = None  # of the magnitudes

    @property
    def largest(self) -> Any:
        return np.maximum(self.above, self.below)


class ChosenScales(NamedTuple):
    """The scales as they are stored: float32, or the codes of the scheme's `scale_type`."""

    scales: Any
    zero_points: Any = None  # one a byte
    tensor_scale: Any = None


def choose_scales(scheme: Scheme, blocks: Summary, whole: Summary | None) -> ChosenScales:
    """Only NVFP4 needs `whole`, the summary of the tensor's finite values."""
    _, highest = scheme.limits
    if scheme.rule == "nvfp4":
        assert whole is not None
        return _nvfp4_scales(blocks.largest, whole.largest)
    if scheme.scale == "mx":
        return ChosenScales(_mx_codes(blocks.largest, highest, scheme.rule == "mx_up"))
    if isinstance(scheme.kind, FloatType):
        return ChosenScales(_stretch(blocks.largest, highest))
    if scheme.rule == "mean":
        means = np.maximum(blocks.mean, _SMALLEST_NORMAL)
        return ChosenScales(np.where(blocks.largest == 0, np.float32(1), means))
    if scheme.rule == "largest":
        return ChosenScales(_stretch(np.minimum(blocks.largest, _LARGEST_SPAN), highest))
    return _range_scales(scheme, blocks.above, blocks.below)


def _range_scales(scheme: Scheme, above: Any, below: Any) -> ChosenScales:
    """A range too wide for float32 is measured in halves, and no code may stand for infinity."""
    lowest, highest = map(np.float32, scheme.limits)
    with np.errstate(over="ignore"):
        is_wide = above + below > _LARGEST_SPAN
    share = np.where(is_wide, np.float32(0.5), np.float32(1))
    scales = _stretch(above * share + below * share, (highest - lowest) * share)
    zero_points = np.rint(lowest + below / scales).clip(lowest, highest)
    farthest = np.maximum(zero_points - lowest, highest - zero_points)
    scales = np.where(is_wide, np.minimum(scales, _LARGEST_SPAN / farthest), scales)
    zero_points = np.nan_to_num(zero_points) + scheme.offset
    return ChosenScales(scales, zero_points.astype(scheme.kind.value_dtype))


def _stretch(spans: Any, steps: Any, smallest: np.float32 = _SMALLEST_NORMAL) -> np.ndarray:
    """The scales under which `steps` covers each span. A block of zeros gets 1."""
    return np.where(spans == 0, np.float32(1), np.maximum(spans / np.float32(steps), smallest))


def _mx_codes(maxima: np.ndarray, highest: float, rounds_up: bool) -> np.ndarray:
    """The power of two that gives each block's largest value the format's largest exponent."""
    # An E8M0 code is the exponent field of a float32.
    fields, mantissas = np.divmod(maxima.view(np.int32) & 0x7FFFFFFF, 1 << 23)
    codes = fields - math.floor(math.log2(highest))
    if rounds_up:
        would_clip = mantissas > np.float32(highest).view(np.int32) % (1 << 23)
        codes += would_clip & (fields < 254)  # from 2**127 on, a value could round to infinity
    return np.where(fields == E8M0.nan_code, fields, codes.clip(0)).astype(np.uint8)


def _nvfp4_scales(maxima: np.ndarray, largest: Any) -> ChosenScales:
    span = np.minimum(largest, _LARGEST_SPAN)
    tensor_scale = _stretch(span, E2M1.max * E4M3.max, _SMALLEST_TENSOR_SCALE).reshape(())
    wanted = (maxima / np.float32(E2M1.max) / tensor_scale).clip(E4M3.smallest_normal, E4M3.max)
    codes = round_to_codes(wanted.reshape(-1), E4M3, Conversion()).reshape(maxima.shape)
    return ChosenScales(codes, tensor_scale=tensor_scale)


def units_per_one(maxima: np.ndarray) -> np.ndarray:
    """The power of two that makes each block's largest magnitude a 31-bit integer.

    A mean adds magnitudes as such integers, because a sum of floats would depend on their order.

    >>> units_per_one(np.float32([1, 3, 2**30])).tolist()
    [1073741824.0, 536870912.0, 1.0]
    """
    fields = np.maximum(maxima.view(np.int32) >> 23, 31)  # so that the result stays a float32
    return ((284 - fields) << 23).view(np.float32)
