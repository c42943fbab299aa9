"""Inverses: from an offset back to the index that reaches it."""

import math

from labkit.arithmetic import ceil_div
from labkit.errors import LabkitError
from labkit.layout import tuples
from labkit.layout.algebra.carries import Carries
from labkit.layout.algebra.coalesce import Leaf, flat_layout, merge_leaves
from labkit.layout.algebra.refusal import NoLayoutError
from labkit.layout.kinds import AnyLayout
from labkit.layout.layout import Layout
from labkit.layout.swizzle import XorMap
from labkit.layout.swizzled import SwizzledLayout, plain_part


def right_inverse(layout: AnyLayout) -> AnyLayout:
    """The layout R with layout(R(k)) = k, for as long a run of offsets 0, 1, 2, ... as there is.

    Where modes overlap, the run is one of several, and may not be the longest.

    >>> print(right_inverse(Layout((3, 5), (5, 1))))
    (5,3):(3,1)
    """
    if isinstance(layout, SwizzledLayout):
        return _invert_swizzled(layout)
    return flat_layout(_contiguous_run(plain_part(layout)))


def left_inverse(layout: AnyLayout) -> AnyLayout:
    """A layout L with L(layout(i)) = i. At offsets that `layout` skips, L means nothing.

    >>> print(left_inverse(Layout((4, 4), (1, 5))))
    (5,4):(1,4)
    """
    if isinstance(layout, SwizzledLayout):
        return _invert_swizzled(layout)
    rising = _by_rising_stride(plain_part(layout))

    # Read the offset as digits, one for each leaf, after a first digit for what no leaf reaches.
    digits: list[Leaf] = []
    place = 1
    previous_stride, previous_extent, previous_weight = 1, 1, 0
    for stride, extent, weight in rising:
        if stride < 0:
            raise NoLayoutError(
                f"{layout} has no left inverse: at index {weight} it is {stride}, "
                "and a layout takes no negative index.",
                weight,
            )
        count, remainder = divmod(stride, previous_stride)
        if remainder == 0 and count < previous_extent:
            raise NoLayoutError(
                f"{layout} has no left inverse: index {count * previous_weight} and "
                f"index {weight} both have the offset {stride}. Remove the repeating mode; "
                "filter does so for a stride of 0.",
                weight,
            )
        digits.append((stride // place, previous_weight))
        place *= stride // place
        previous_stride, previous_extent, previous_weight = stride, extent, weight
    digits.append((max(previous_extent, ceil_div(layout.cosize, place)), previous_weight))
    inverse = flat_layout(merge_leaves(digits))
    _check_left_inverse(layout.plain, inverse)
    return inverse


def max_common_vector(a: AnyLayout, b: AnyLayout) -> int:
    """How many of the offsets 0, 1, 2, ... both layouts reach at the same indices.

    A swizzle cuts the run to the pieces that it moves whole, unless both have the same one.

    >>> max_common_vector(Layout((4, 8), (1, 4)), Layout((4, 8), (1, 5)))
    4
    """
    count = 1
    runs = _contiguous_run(plain_part(a)), _contiguous_run(plain_part(b))
    for (a_extent, a_weight), (b_extent, b_weight) in zip(*runs, strict=False):
        if a_weight != b_weight:
            break
        count *= min(a_extent, b_extent)
        if a_extent != b_extent:
            break

    swizzled = [side for side in (a, b) if isinstance(side, SwizzledLayout)]
    alike = len(swizzled) == 2 and swizzled[0].swizzle.images == swizzled[1].swizzle.images
    for side in swizzled:
        touched = side.swizzle.source_mask | side.swizzle.target_mask
        whole_blocks = side.offset == 0 and count % (1 << touched.bit_length()) == 0
        if touched and not (alike and whole_blocks):
            count = min(count, math.gcd(touched & -touched, side.offset))
    return count


def _by_rising_stride(layout: Layout) -> list[tuple[int, int, int]]:
    """(stride, extent, what one step adds to the index) for each merged leaf."""
    merged = merge_leaves(layout.leaves)
    weights = tuples.running_products(extent for extent, _ in merged)
    weighted = [
        (stride, extent, weight) for (extent, stride), weight in zip(merged, weights, strict=True)
    ]
    return sorted(weighted, key=lambda leaf: leaf[0])


def _contiguous_run(layout: Layout) -> list[Leaf]:
    run = []
    reached = 1
    for stride, extent, weight in _by_rising_stride(layout):
        if stride == reached:
            run.append((extent, weight))
            reached *= extent
    return merge_leaves(run)


def _check_left_inverse(layout: Layout, inverse: Layout) -> None:
    rising = _by_rising_stride(layout)
    wrong = [weight for stride, _, weight in rising if inverse(stride) != weight]
    if not wrong:
        coordinate = Carries(inverse).counterexample([leaf[1::-1] for leaf in rising])
        if coordinate is None:
            return
        wrong = [sum(step * leaf[2] for step, leaf in zip(coordinate, rising, strict=True))]
    index = wrong[0]
    raise NoLayoutError(
        f"The offsets of {layout} cannot be split back into its modes: index {index} has the "
        f"offset {layout(index)}, which the attempt {inverse} sends to {inverse(layout(index))}. "
        "Make each stride a multiple of the next smaller one, and large enough to clear that mode.",
        index,
    )


def _invert_swizzled(swizzled: SwizzledLayout) -> SwizzledLayout:
    """With a power of two of elements and no gaps, the whole map only moves and XORs bits."""
    plain_inverse = flat_layout(_contiguous_run(swizzled.layout))
    count = swizzled.size
    unswizzle = swizzled.swizzle.inverse()
    plain_offsets = [unswizzle(1 << bit) for bit in range(count.bit_length() - 1)]
    is_permutation = plain_inverse.size == count and max(plain_offsets, default=0) < count
    if count.bit_count() != 1 or swizzled.offset or not is_permutation:
        raise LabkitError(
            f"A swizzled layout can be inverted if it permutes 0..2**n - 1, and {swizzled} does "
            "not. Undo the two parts in turn: .swizzle.inverse(), then the inverse of .layout."
        )
    return SwizzledLayout(XorMap(map(plain_inverse, plain_offsets)), Layout(count))
