"""Everything that can keep a copy's vectors narrow, each with its reason and its cure.

A vector must be contiguous, and start at a multiple of its own width, on both sides. So its width
divides the common run, every step between runs, the first offset and the pointer.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from labkit.analysis.copy.modes import Pairing
from labkit.analysis.copy.vectors import group_elements
from labkit.arithmetic import round_up
from labkit.layout import AnyLayout, Layout, SwizzledLayout
from labkit.phrases import counted

WIDEST_BITS = 128
SIDES = ("source", "destination")

Kind: TypeAlias = Literal[
    "common run",
    "run length",
    "stride",
    "offset",
    "pointer",
    "swizzle",
    "run-time stride",
    "run-time extent",
    "thread layout",
    "max_bits",
]


@dataclass(frozen=True)
class Limit:
    """One thing that allows vectors of at most `bits`, and the change that lifts it."""

    kind: Kind
    bits: int
    reason: str
    cure: str


def widest_dividing(bits: int) -> int:
    """The widest vector that divides a length or a distance.

    >>> widest_dividing(6 * 32), widest_dividing(0)
    (64, 128)
    """
    return math.gcd(bits, WIDEST_BITS)


def widest_within(bits: int) -> int:
    """The widest vector that fits into a length."""
    return min(WIDEST_BITS, 1 << (bits.bit_length() - 1))


def run_limit(pairing: Pairing, element_bits: int) -> Limit:
    run, bits = pairing.run, widest_dividing(pairing.run * element_bits)
    wanted = group_elements(WIDEST_BITS, element_bits)
    if run.bit_count() > 1:
        reason = (
            f"The common run has {run:,} elements, or {run * element_bits:,} bits, which is no "
            f"multiple of {2 * bits}: the last vector would reach past its end."
        )
        cure = f"Pad the run to {round_up(run, wanted):,} elements, and copy the padding too."
        return Limit("run length", bits, reason, cure)

    neighbours = [_neighbour(side.layout, run) for side in (pairing.src, pairing.dst)]
    if not pairing.others:
        reason = f"The whole copy is only {counted(run, 'element')}."
    else:
        places = [
            f"in the {side} it is {'not copied' if index is None else f'index {index:,}'}"
            for side, index in zip(SIDES, neighbours, strict=True)
        ]
        shared = "No two elements are" if run == 1 else f"Only {run} elements at a time are"
        reason = (
            f"{shared} neighbours on both sides. Look {counted(run, 'place')} after index 0 in "
            f"memory: {' and '.join(places)}."
        )
    cure = f"Give both layouts the same stride-1 mode, of a multiple of {wanted} elements."
    if run == 1 and None not in neighbours and neighbours[0] != neighbours[1]:
        cure += " If they must differ, this is a transpose: go through a shared-memory tile."
    return Limit("common run", bits, reason, cure)


def side_limits(pairing: Pairing, side: str, element_bits: int) -> Iterator[Limit]:
    """What one side's strides, first offset and swizzle allow."""
    layout = pairing.side(side)
    wanted = group_elements(WIDEST_BITS, element_bits)
    # A stride matters only if it forbids a vector that the run has room for.
    room = widest_within(pairing.run * element_bits)

    strides = sorted(pairing.strides(side), key=abs)
    stride = min(strides, key=lambda step: widest_dividing(step * element_bits), default=0)
    if (bits := widest_dividing(stride * element_bits)) < room:
        reason = (
            f"The {side} steps by {stride:,} elements, or {_distance(stride * element_bits)}, from "
            f"one run to the next, so a {2 * bits}-bit vector there would be misaligned."
        )
        padded = round_up(abs(stride), wanted) * (1 if stride > 0 else -1)
        cure = (
            f"Make the {side}'s strides multiples of {wanted} elements: "
            f"pad {stride:,} to {padded:,}."
        )
        yield Limit("stride", bits, reason, cure)

    if (bits := widest_dividing(layout.offset * element_bits)) < room:
        reason = (
            f"The {side}'s first run starts at offset {layout.offset:,}, which is "
            f"{_distance(layout.offset * element_bits)} from its pointer."
        )
        yield Limit("offset", bits, reason, f"Start it at a multiple of {wanted} elements.")

    if piece := _unbroken_piece(layout):
        reason = (
            f"The {side}'s swizzle {layout.swizzle} keeps only pieces of "
            f"{counted(piece, 'element')} together."
        )
        cure = f"Use a swizzle whose base M is at least {wanted.bit_length() - 1}."
        yield Limit("swizzle", widest_dividing(piece * element_bits), reason, cure)


def pointer_limits(align_bits: tuple[int, int]) -> Iterator[Limit]:
    named = dict(zip((f"The {side} pointer is" for side in SIDES), align_bits, strict=True))
    if align_bits[0] == align_bits[1]:
        named = {"The pointers are": align_bits[0]}
    for subject, bits in named.items():
        reason = (
            f"{subject} aligned to only {_distance(bits)}, and a vector must start at a multiple "
            "of its own width."
        )
        cure = (
            "Align to 16 bytes, as a fresh allocation is, or copy the first few elements apart if "
            "both sides are off by the same amount."
        )
        yield Limit("pointer", bits, reason, cure)


def run_time_limits(layout: AnyLayout, side: str, run: int, element_bits: int) -> Iterator[Limit]:
    """A compiler must pick a width that suits every value that it cannot see."""
    pasted, leaves = layout.pasted, layout.plain.leaves
    wanted = group_elements(WIDEST_BITS, element_bits)
    room = widest_within(run * element_bits)
    for leaf, divisor in zip(pasted.runtime_strides, pasted.stride_divisors, strict=True):
        extent, stride = leaves[leaf]
        bits = widest_dividing(divisor * element_bits)
        if bits < room and (extent > 1 or leaf in pasted.runtime_extents):
            reason = (
                f"The {side}'s stride {stride:,} is known only at run time, so the compiler must "
                f"allow for {_any_multiple(divisor)}."
            )
            cure = f"Make it a compile-time constant, Int<{stride}>"
            if abs(stride) >= wanted:
                cure += f", or promise a multiple of {wanted}: cute.assume(stride, divby={wanted})"
            yield Limit("run-time stride", bits, reason, f"{cure}.")
    for leaf, divisor in zip(pasted.runtime_extents, pasted.extent_divisors, strict=True):
        extent, stride = leaves[leaf]
        bits = widest_dividing(divisor * stride * element_bits)
        if bits < room and 0 < abs(stride) < run:
            reason = (
                f"The {side}'s extent {extent:,}, along the run, is known only at run time, so "
                f"the compiler must allow for {_any_multiple(divisor)}."
            )
            cure = "Cut it into tiles of a compile-time extent, and predicate the last one."
            yield Limit("run-time extent", bits, reason, cure)


def _unbroken_piece(layout: SwizzledLayout) -> int:
    """The elements that the swizzle always moves together; 0 if it moves none of this layout."""
    possible = _possible_bits(layout)
    touched = 0
    for bit, image in enumerate(layout.swizzle.images):
        if image != 1 << bit and possible >> bit & 1:
            touched |= image | 1 << bit
    return touched & -touched


def _possible_bits(layout: SwizzledLayout) -> int:
    """A mask that holds every bit that is set in some offset before the swizzle."""
    leaves = [leaf for leaf in layout.layout.leaves if leaf[0] > 1 and leaf[1]]
    if layout.offset < 0 or any(stride < 0 for _, stride in leaves):
        return -1
    masks = [layout.offset]
    for extent, stride in leaves:
        masks.append((1 << ((extent - 1) * stride).bit_length()) - (stride & -stride))
    if sum(masks).bit_count() == sum(mask.bit_count() for mask in masks):  # nothing carries
        return sum(masks)
    return (1 << (layout.offset + layout.layout.cosize - 1).bit_length()) - 1


def _neighbour(layout: Layout, distance: int) -> int | None:
    """An index that lies `distance` after index 0 in memory, along one leaf."""
    weight = 1
    for extent, stride in layout.leaves:
        if stride > 0 and distance % stride == 0 and distance // stride < extent:
            return weight * (distance // stride)
        weight *= extent
    return None


def _any_multiple(divisor: int) -> str:
    return "any value" if divisor == 1 else f"any multiple of {divisor}"


def _distance(bits: int) -> str:
    return counted(abs(bits), "bit") if bits % 8 else counted(abs(bits) // 8, "byte")
