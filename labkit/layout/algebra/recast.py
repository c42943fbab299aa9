"""The same memory, counted in wider or narrower elements."""

from labkit.arithmetic import ceil_div
from labkit.errors import LabkitError
from labkit.layout import tuples
from labkit.layout.algebra.coalesce import Leaf
from labkit.layout.algebra.refusal import NoLayoutError
from labkit.layout.kinds import AnyLayout, AnySwizzle
from labkit.layout.layout import Layout
from labkit.layout.swizzle import Swizzle, XorMap
from labkit.layout.swizzled import SwizzledLayout, plain_part


def upcast(layout: AnyLayout, factor: int) -> AnyLayout:
    """The layout of the groups of `factor` consecutive elements that `layout` touches.

    As in CuTe, a group that is only partly used counts whole.

    >>> print(upcast(Layout((1024, 128), (128, 1)), 8))  # bits to bytes
    (1024,16):(16,1)
    """
    factor = _checked_factor(factor)
    if isinstance(layout, SwizzledLayout):
        if layout.offset % factor:
            raise LabkitError(
                f"{layout} starts at offset {layout.offset}, inside a group of {factor}. "
                "Use a factor that divides the offset."
            )
        plain = upcast(layout.layout, factor).plain
        return SwizzledLayout(
            upcast_swizzle(layout.swizzle, factor), plain, layout.offset // factor
        )

    leaves = []
    weight = 1
    reach, reach_index = 0, 0  # how far the modes inside one group get, and at which index
    for extent, stride in plain_part(layout).leaves:
        step = abs(stride)
        if extent > 1 and step % factor:
            inside = min(extent, ceil_div(factor, step))
            reach += (inside - 1) * step
            reach_index += (inside - 1) * weight
            if factor % step and (step > factor or inside < extent):
                index = (inside if inside < extent else 1) * weight
                raise _straddles(
                    layout.plain,
                    factor,
                    index,
                    f"the stride {stride} and {factor} do not divide one another",
                )
            if reach >= factor:
                raise _straddles(
                    layout.plain, factor, reach_index, "overlapping modes add up past the group"
                )
            extent_in_groups = ceil_div(extent, inside)
        else:
            extent_in_groups = extent
        sign = -1 if stride < 0 else 1
        leaves.append((extent_in_groups, sign * ceil_div(step, factor)))
        weight *= extent
    return _with_leaves(layout.plain, leaves)


def downcast(layout: AnyLayout, factor: int) -> AnyLayout:
    """The layout of the pieces when each element is cut into `factor`, along the stride-1 mode.

    >>> print(downcast(Layout((1024, 16), (16, 1)), 8))  # bytes to bits
    (1024,128):(128,1)
    """
    factor = _checked_factor(factor)
    if isinstance(layout, SwizzledLayout):
        plain = downcast(layout.layout, factor).plain
        return SwizzledLayout(
            downcast_swizzle(layout.swizzle, factor), plain, layout.offset * factor
        )

    old = plain_part(layout).leaves
    if factor == 1:
        return _with_leaves(layout.plain, list(old))
    contiguous = [number for number, (_, stride) in enumerate(old) if abs(stride) == 1]
    if not contiguous:
        raise LabkitError(
            f"{layout} has no mode of stride 1 to hold the {factor} pieces of each element. "
            "Add one: make_layout(Layout(1, 1), layout)."
        )
    # Only one mode may grow, or the pieces would be counted twice.
    grown = min(contiguous, key=lambda number: old[number][0] == 1)
    leaves = [(extent, stride * factor) for extent, stride in old]
    leaves[grown] = (old[grown][0] * factor, old[grown][1])
    return _with_leaves(layout.plain, leaves)


def upcast_swizzle(swizzle: AnySwizzle, factor: int) -> AnySwizzle:
    """The same swizzle on groups of `factor` elements; from bytes to halves, the factor is 2.

    >>> print(upcast_swizzle(Swizzle(3, 4, 3), 2))
    Sw<3,3,3>
    """
    dropped = _log2(factor, swizzle)
    touched = swizzle.source_mask | swizzle.target_mask
    if touched % factor:
        raise LabkitError(
            f"{swizzle} moves pieces of {touched & -touched}, so it would break up a group of "
            f"{factor}. Use a smaller group, or a swizzle with a larger base."
        )
    if isinstance(swizzle, Swizzle):
        return Swizzle(swizzle.bits, max(swizzle.base - dropped, 0), swizzle.shift)
    return XorMap(image >> dropped for image in swizzle.images[dropped:])


def downcast_swizzle(swizzle: AnySwizzle, factor: int) -> AnySwizzle:
    """The same swizzle when each element is cut into `factor` pieces."""
    added = _log2(factor, swizzle)
    if isinstance(swizzle, Swizzle):
        return Swizzle(swizzle.bits, swizzle.base + added, swizzle.shift)
    return XorMap([1 << bit for bit in range(added)] + [image << added for image in swizzle.images])


def _log2(factor: int, swizzle: AnySwizzle) -> int:
    if factor.bit_count() != 1:
        raise LabkitError(
            f"{swizzle} acts on bits, so its factor must be a power of two, not {factor}."
        )
    return factor.bit_length() - 1


def _checked_factor(factor: int) -> int:
    factor = tuples.as_integer(factor, "The factor")
    if factor < 1:
        raise LabkitError(f"The factor must be at least 1, but it is {factor}.")
    return factor


def _straddles(layout: Layout, factor: int, index: int, reason: str) -> NoLayoutError:
    group, place = divmod(layout(index), factor)
    return NoLayoutError(
        f"{layout} cannot be regrouped by {factor}, since {reason}: index {index} has the offset "
        f"{layout(index)}, which is element {place} of group {group}. Coalesce the layout first, "
        "or use a factor that divides its strides.",
        index,
    )


def _with_leaves(layout: Layout, leaves: list[Leaf]) -> Layout:
    shape = tuples.nest_like(layout.shape, (extent for extent, _ in leaves))
    return Layout(shape, tuples.nest_like(layout.shape, (stride for _, stride in leaves)))
