"""`plan_copy`: the widest vector that a copy between two layouts can use, and why no wider."""

import textwrap
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from labkit.analysis.copy import limits as copy_limits
from labkit.analysis.copy import threads as copy_threads
from labkit.analysis.copy.limits import SIDES, WIDEST_BITS, Limit, widest_dividing, widest_within
from labkit.analysis.copy.modes import Pairing, as_swizzled, pair_up, swizzle_block
from labkit.analysis.copy.vectors import Traffic, Vectors, group_elements
from labkit.arithmetic import ceil_div, whole_number
from labkit.errors import LabkitError
from labkit.layout import AnyLayout, Layout, plain_part
from labkit.phrases import counted

MAX_ELEMENT_BITS = 4096
MAX_SPAN_BITS = 2**60
_TEXT_COLUMNS = 100


@dataclass(frozen=True, repr=False)
class CopyPlan:
    """How `dst[i] = src[i]` moves, for every 1-D index i.

    common_run: the elements that lie side by side in both layouts, before any swizzle.
    limits: all that forbids 128 bits, the tightest first.
    vectors: the plan itself, at one width.
    body_and_tail: the same copy as wide vectors and a narrow rest, if that is any wider.
    """

    src: AnyLayout
    dst: AnyLayout
    element_bits: int
    align_bits: tuple[int, int]
    common_run: int
    limits: tuple[Limit, ...]
    vectors: Vectors = field(compare=False)
    body_and_tail: tuple[Vectors, Vectors] | None = field(compare=False)

    @property
    def vector_bits(self) -> int:
        """A power of two up to 128. Below 8, a store must mask its bits into a byte."""
        return self.vectors.bits

    @property
    def copies(self) -> int:
        """How many vectors move."""
        return self.vectors.count

    @property
    def limited_by(self) -> tuple[str, ...]:
        """The kinds of limit that must all be lifted before the vector gets any wider."""
        tightest = (limit.kind for limit in self.limits if limit.bits == self.vector_bits)
        return tuple(dict.fromkeys(tightest))

    @property
    def skew_bytes(self) -> tuple[int, int]:
        """How far into a sector each pointer is taken to lie: 0 if fully aligned."""
        src, dst = (ceil_div(bits, 8) if bits < WIDEST_BITS else 0 for bits in self.align_bits)
        return src, dst

    @property
    def reads(self) -> Traffic:
        """The source's 32-byte sectors a request, if it is in global memory."""
        return self._traffic[0]

    @property
    def writes(self) -> Traffic:
        """The destination's 32-byte sectors a request, if it is in global memory."""
        return self._traffic[1]

    @cached_property
    def _traffic(self) -> tuple[Traffic, Traffic]:
        return self.vectors.traffic(*self.skew_bytes)

    @property
    def summary(self) -> str:
        """The verdict in one line."""
        why = f"limited by: {', '.join(self.limited_by)}" if self.limits else "the widest"
        elements = f"{counted(self.src.size, 'element')} of {counted(self.element_bits, 'bit')}"
        return f"{elements} in {_amount(self.vectors)} ({why})"

    @property
    def findings(self) -> list[str]:
        """The reasons, the cures and the sectors, a paragraph each."""
        found = [
            f"At most {counted(limit.bits, 'bit')} ({limit.kind}). {limit.reason} {limit.cure}"
            for limit in self.limits
        ]
        if self.body_and_tail:
            body, tail = map(_amount, self.body_and_tail)
            found.append(
                f"Or change nothing, and split each run: a body of {body}, and a tail of {tail}, "
                "as narrow copies or as a last vector under a predicate."
            )
        if self.vector_bits < 8:
            found.append(
                "No instruction moves less than a byte: each store must mask its bits in, "
                "atomically if other threads write the same word."
            )
        sides = (("reads", self.src, self.reads), ("writes", self.dst, self.writes))
        costs = [
            f"{name} take {traffic}"
            for name, layout, traffic in sides
            if layout.pasted.memory in (None, "gmem")
        ]
        if costs:
            threads = self.vectors.threads
            who = counted(threads, "thread") if threads else "a thread for each vector"
            found.append(f"In global memory, with {who}: {'; '.join(costs)}.")
        return found

    def __repr__(self) -> str:
        lines = [self.summary]
        for finding in self.findings:
            lines += textwrap.wrap(
                finding, _TEXT_COLUMNS, initial_indent="  ", subsequent_indent="    "
            )
        return "\n".join(lines)


def plan_copy(
    src: AnyLayout,
    dst: AnyLayout,
    element_bits: int | None = None,
    align_bytes: int | tuple[int, int] | None = None,
    *,
    threads: Any = None,
    thread_value: Layout | None = None,
    tile: Any = None,
    max_bits: int = WIDEST_BITS,
) -> CopyPlan:
    """The widest vector that is contiguous and aligned on both sides of `dst[i] = src[i]`.

    >>> six = Layout((2, 3), (1, 2))
    >>> plan = plan_copy(six, six, element_bits=32)
    >>> print(plan.summary)
    6 elements of 32 bits in 3 vectors of 64 bits (limited by: run length)
    >>> [part.bits for part in plan.body_and_tail]
    [128, 64]

    element_bits: any width. It may be left out if a layout was pasted with one.
    align_bytes: of both pointers, or a (source, destination) pair. It is 16 unless given, or
        unless a layout was pasted with its pointer.
    threads: a thread layout, from a place in a grid to a thread. Each takes one vector at a time.
    thread_value: instead, a layout from (thread, value) to a 1-D index of `src`, or of a tile of
        the shape `tile` that is repeated over it.
    max_bits: use no wider vector than this.
    """
    element_bits = _element_bits_of(src, dst, element_bits)
    if "tmem" in (src.pasted.memory, dst.pasted.memory):
        raise LabkitError(
            "Tensor memory has no vector loads or stores: only tcgen05's instructions reach it."
        )
    _check_sizes(src, dst, element_bits)
    align_bits = _alignments(src, dst, align_bytes)
    max_bits = _power_of_two("max_bits", max_bits, WIDEST_BITS)

    pairing = pair_up(src, dst)
    common_run = pairing.run
    limits = [copy_limits.run_limit(pairing, element_bits), *copy_limits.pointer_limits(align_bits)]
    limits.append(Limit("max_bits", max_bits, "No wider vector was asked for.", "Raise max_bits."))
    for side, layout in zip(SIDES, (src, dst), strict=True):
        limits += copy_limits.side_limits(pairing, side, element_bits)
        limits += copy_limits.run_time_limits(layout, side, common_run, element_bits)

    if threads is not None:
        if thread_value is not None or tile is not None:
            raise LabkitError("Give threads, or thread_value with its tile, but not both.")
        group = group_elements(_narrowest(limits), element_bits)
        tile, thread_value = copy_threads.thread_value_of(threads, src, group)
    if thread_value is not None:
        pairing = copy_threads.share_out(src, dst, thread_value, tile)
        limits += _added_by_threads(pairing, limits, element_bits)
    elif tile is not None:
        raise LabkitError("tile is the shape that thread_value covers. Give both, or neither.")

    vectors = Vectors.covering(pairing, range(pairing.run), _narrowest(limits), element_bits)
    split = None if pairing.lanes else _body_and_tail(pairing, limits, element_bits)
    narrowing = sorted((each for each in limits if each.bits < WIDEST_BITS), key=lambda x: x.bits)
    return CopyPlan(
        src, dst, element_bits, align_bits, common_run, tuple(narrowing), vectors, split
    )


def _narrowest(limits: list[Limit]) -> int:
    return min(limit.bits for limit in limits)


def _added_by_threads(shared: Pairing, limits: list[Limit], element_bits: int) -> list[Limit]:
    # A swizzle that both sides share no longer cancels once its block is split among threads.
    added = [
        limit
        for side in SIDES
        for limit in copy_limits.side_limits(shared, side, element_bits)
        if limit.kind == "swizzle" and limit not in limits
    ]
    own = copy_threads.thread_limit(shared, element_bits)
    return [*added, own] if own.bits < _narrowest(limits) else added


def _body_and_tail(
    pairing: Pairing, limits: list[Limit], element_bits: int
) -> tuple[Vectors, Vectors] | None:
    run = pairing.run
    body_bits = _narrowest([limit for limit in limits if limit.kind != "run length"])
    body_bits = min(body_bits, widest_dividing(widest_within(run) * element_bits))
    if body_bits <= _narrowest(limits):
        return None
    body = run - run % group_elements(body_bits, element_bits)
    return (
        Vectors.covering(pairing, range(body), body_bits, element_bits),
        Vectors.covering(pairing, range(body, run), _narrowest(limits), element_bits),
    )


def _amount(vectors: Vectors) -> str:
    return f"{counted(vectors.count, 'vector')} of {counted(vectors.bits, 'bit')}"


def _element_bits_of(src: AnyLayout, dst: AnyLayout, given: int | None) -> int:
    plain_part(src), plain_part(dst)  # refuses what is no layout
    if given is not None:
        given = whole_number("element_bits", given, 1, MAX_ELEMENT_BITS)
    said = {"the source": src.element_bits, "the destination": dst.element_bits}
    widths = {who: bits for who, bits in {**said, "element_bits": given}.items() if bits}
    if not widths:
        raise LabkitError("Neither layout says how wide an element is. Give element_bits.")
    if len(set(widths.values())) > 1:
        claims = " and ".join(f"{who} says {bits}" for who, bits in widths.items())
        raise LabkitError(
            f"A copy moves elements of one width in bits, but {claims}. "
            "Plan the load and the store of a conversion apart."
        )
    return whole_number("element_bits", next(iter(widths.values())), 1, MAX_ELEMENT_BITS)


def _check_sizes(src: AnyLayout, dst: AnyLayout, element_bits: int) -> None:
    if src.size != dst.size:
        raise LabkitError(
            f"The source {src} has {src.size:,} elements, but the destination {dst} has "
            f"{dst.size:,}. A copy needs as many on both sides."
        )
    for side in map(as_swizzled, (src, dst)):
        reach = max(side.size, abs(side.offset) + side.layout.cosize, swizzle_block(side))
        if reach * element_bits > MAX_SPAN_BITS:
            raise LabkitError(f"{side.layout} spans over 2**60 bits. Plan the copy of one tile.")


def _alignments(src: AnyLayout, dst: AnyLayout, align_bytes: Any) -> tuple[int, int]:
    if align_bytes is None:
        return _pasted_alignment_bits(src), _pasted_alignment_bits(dst)
    pair = align_bytes if isinstance(align_bytes, tuple | list) else (align_bytes, align_bytes)
    if len(pair) != 2:
        raise LabkitError(
            f"align_bytes has {len(pair)} entries. Give one number, or (source, destination)."
        )
    src_bytes, dst_bytes = (_power_of_two("align_bytes", each, 2**40) for each in pair)
    return widest_dividing(8 * src_bytes), widest_dividing(8 * dst_bytes)


def _pasted_alignment_bits(layout: AnyLayout) -> int:
    pasted = layout.pasted
    if pasted.align_bytes:
        return widest_dividing(8 * pasted.align_bytes)
    return widest_dividing(pasted.address_bits or 0)


def _power_of_two(name: str, value: Any, most: int) -> int:
    number = whole_number(name, value, 1, most)
    if number.bit_count() != 1:
        raise LabkitError(
            f"{name} is {number}, but must be a power of two. The largest that divides it is "
            f"{number & -number}."
        )
    return number
