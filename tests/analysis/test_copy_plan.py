import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from labkit import (
    LabkitError,
    Layout,
    Swizzle,
    SwizzledLayout,
    make_layout_tv,
    max_common_vector,
    parse_layout,
)
from labkit.analysis import plan_copy
from labkit.analysis.coalescing import coalescing

FAULTS = Path(__file__).parents[1] / "data" / "copies" / "reported_faults.jsonl"
ROWS = Layout((64, 64), (64, 1))


@st.composite
def layouts(draw, extents, order):
    """One-to-one: the modes nest in `order`, each perhaps padded or reversed."""
    strides, reach = [0] * len(extents), draw(st.sampled_from([1, 1, 1, 1, 1, 2]))
    for mode in order:
        strides[mode] = reach * draw(st.sampled_from([1] * 7 + [-1]))
        reach = reach * extents[mode] + draw(st.sampled_from([0, 0, 0, 0, 1, 2, 4, 8]))
    return Layout(extents, strides)


@st.composite
def copies(draw, swizzles):
    extents = draw(st.lists(st.sampled_from([1, 2, 3, 4, 6, 8, 16]), min_size=1, max_size=3))
    orders = st.permutations(range(len(extents)))
    order = draw(orders)
    src = draw(layouts(extents, order))
    dst = draw(
        st.just(src)
        | layouts(extents, order)
        | layouts(extents, draw(orders))
        | layouts(draw(st.permutations(extents)), order)
    )
    if swizzles:
        shifts = st.sampled_from([2, 3, -2])
        swizzle = st.builds(Swizzle, st.integers(0, 2), st.integers(0, 3), shifts)
        offset, first = st.sampled_from([0, 0, 0, 2, 16]), draw(swizzle)
        src = SwizzledLayout(first, src, draw(offset))
        dst = SwizzledLayout(draw(st.just(first) | swizzle), dst, draw(offset))
    element_bits = draw(st.sampled_from([1, 4, 6, 8, 16, 32, 64, 96]))
    return src, dst, element_bits, draw(st.sampled_from([1, 4, 16, 16, 16]))


def in_order(src_bits, dst_bits):
    """(2, bits): where each bit comes from and goes to, by rising destination."""
    pairs = np.stack([src_bits.ravel(), dst_bits.ravel()])
    return pairs[:, np.argsort(pairs[1])]


def wanted_moves(src, dst, element_bits):
    within = np.arange(element_bits)
    return in_order(*(side.offsets()[:, None] * element_bits + within for side in (src, dst)))


def assert_right(plan, parts):
    """Each bit moves once, in a vector that is contiguous and aligned on both sides."""
    moved = [[], []]
    for vectors in parts:
        for side, starts in enumerate(vectors.first_bits()):
            assert not ((plan.align_bits[side] + starts) % vectors.bits).any()
            moved[side].append((starts[:, None] + np.arange(vectors.bits)).ravel())
    wanted = wanted_moves(plan.src, plan.dst, plan.element_bits)
    np.testing.assert_array_equal(in_order(*map(np.concatenate, moved)), wanted)


def widest_by_brute_force(src, dst, element_bits, align_bytes):
    moves = wanted_moves(src, dst, element_bits)
    for bits in (128, 64, 32, 16, 8, 4, 2, 1):
        if bits <= 8 * align_bytes and moves.shape[1] % bits == 0:
            vectors = moves.reshape(2, -1, bits)
            if (vectors == vectors[..., :1] // bits * bits + np.arange(bits)).all():
                return bits


@settings(max_examples=300)
@given(copies(swizzles=False))
def test_plain_plans_are_right_and_the_widest(copy):
    plan = plan_copy(*copy)
    assert_right(plan, [plan.vectors])
    assert plan.vector_bits == widest_by_brute_force(*copy)
    assert bool(plan.limited_by) == (plan.vector_bits < 128)
    if plan.body_and_tail:
        assert_right(plan, plan.body_and_tail)
        assert plan.body_and_tail[0].bits > plan.vector_bits


@settings(max_examples=300)
@given(copies(swizzles=True))
def test_swizzled_plans_are_right(copy):
    plan = plan_copy(*copy)
    assert_right(plan, [plan.vectors])
    if plan.body_and_tail:
        assert_right(plan, plan.body_and_tail)


@settings(max_examples=150)
@given(copies(swizzles=True), st.data())
def test_plans_with_threads_are_right(copy, data):
    src, dst, *_ = copy
    assume(src.shape == dst.shape)
    grid = [math.gcd(extent, data.draw(st.sampled_from([1, 2, 3, 4]))) for extent in src.shape]
    plan = plan_copy(*copy, threads=grid)
    assert_right(plan, [plan.vectors])
    assert plan.vectors.threads == math.prod(grid)


@pytest.mark.parametrize("base", range(5))
@pytest.mark.parametrize("shift", [3, -3])
def test_a_swizzle_allows_its_base(base, shift):
    copy = (ROWS, SwizzledLayout(Swizzle(3, base, shift), ROWS), 16, 16)
    assert plan_copy(*copy).vector_bits == widest_by_brute_force(*copy) == min(128, 16 << base)


@pytest.mark.parametrize("line", FAULTS.read_text().splitlines())
def test_reported_faults(line):
    case, right = json.loads(line)["input"], json.loads(line)["right"]
    src, dst = parse_layout(case["src"]), parse_layout(case["dst"])
    plan = plan_copy(src, dst, case["element_bits"], case["pointer_align_bytes"])
    assert plan.common_run == max_common_vector(src, dst) == right["max_common_vector"]
    assert (plan.vector_bits, plan.copies) == (right["vector_bits"], right["copies"])
    assert [(part.count, part.bits) for part in plan.body_and_tail] == [(1, 128), (1, 64)]


@pytest.mark.parametrize(
    ("narrow", "kind", "bits", "advice", "cured"),
    [
        ("(64,64):(1,64)", "common run", 16, "transpose", "(64,64):(64,1)"),
        ("(64,64):(66,1)", "stride", 32, "pad 66 to 72", "(64,64):(72,1)"),
        ("Sw<3,1,3> o 0 o (64,64):(64,1)", "swizzle", 32, "least 3", "Sw<3,3,3> o (64,64):(64,1)"),
        ("Sw<0,0,0> o 4 o (64,64):(64,1)", "offset", 64, "of 8", "Sw<0,0,0> o 8 o (64,64):(64,1)"),
        ("(_64,_64):(64,_1)", "run-time stride", 16, "Int<64>", "(_64,_64):(_64,_1)"),
        ("(_64,64):(_64,_1)", "run-time extent", 16, "predicate", "(64,_64):(_64,_1)"),
        (
            "gmem_ptr[16b](0x7f04) o (_64,_64):(_64,_1)",
            "pointer",
            32,
            "16 bytes",
            "gmem_ptr[16b](0x7f10) o (_64,_64):(_64,_1)",
        ),
    ],
)
def test_each_limit_is_named_and_its_cure_works(narrow, kind, bits, advice, cured):
    for sides in ((ROWS, parse_layout(narrow)), (parse_layout(narrow), ROWS)):
        plan = plan_copy(*sides, 16)
        assert (plan.vector_bits, plan.limited_by) == (bits, (kind,))
        assert advice in plan.limits[0].cure
    assert plan_copy(ROWS, parse_layout(cured), 16).vector_bits == 128


def test_a_promised_divisor_counts():
    src = parse_layout("(64,64):(?{div=4},1)", stride0=64)
    assert plan_copy(src, ROWS, 16).vector_bits == 64


def test_a_swizzle_that_changes_nothing_is_no_limit():
    fine = SwizzledLayout(Swizzle(3, 0, 3), ROWS)
    assert plan_copy(fine, fine, 16).vector_bits == 128
    assert plan_copy(SwizzledLayout(Swizzle(3, 0, 3), Layout(8)), Layout(8), 16).vector_bits == 128


def test_huge_layouts_are_not_listed():
    rows = Layout((2**20, 2**20), (2**20 + 4, 1))
    plan = plan_copy(rows, rows, 16)
    assert (plan.vector_bits, plan.copies) == (64, 2**38)
    assert plan.reads.sectors == 8


@pytest.mark.parametrize(
    ("threads", "sectors"), [(Layout((4, 8), (8, 1)), 16), (Layout((32, 1)), 32), (32, 32)]
)
def test_sectors_follow_the_thread_layout(threads, sectors):
    plan = plan_copy(ROWS, ROWS, 16, threads=threads)
    assert_right(plan, [plan.vectors])
    assert (plan.vector_bits, plan.reads.sectors, plan.writes.ideal) == (128, sectors, 16)


@pytest.mark.parametrize("values", [(1, 8), (1, 2), (2, 4), (8, 1)])
@pytest.mark.parametrize("swizzle", [Swizzle(0, 0, 0), Swizzle(2, 1, 2)])
def test_a_vector_stays_within_a_thread(values, swizzle):
    tile, thread_value = make_layout_tv(Layout((8, 4), (4, 1)), Layout(values))
    rows = SwizzledLayout(swizzle, ROWS)
    plan = plan_copy(rows, rows, 16, thread_value=thread_value, tile=tile)
    assert_right(plan, [plan.vectors])
    assert plan.vector_bits == 16 * math.gcd(values[1], 2 if swizzle.bits else 8)
    firsts = np.unravel_index(thread_value(np.arange(32), 0), tile, order="F")
    request = coalescing(2 * rows(*firsts), plan.vector_bits // 8)
    assert (plan.vectors.first_bits(32)[0] // 8).tolist() == list(request.addresses)
    assert plan.reads.sectors == request.sectors


def test_a_misaligned_pointer_costs_a_sector():
    plan = plan_copy(ROWS, ROWS, 32, align_bytes=(4, 16))
    assert (plan.reads.sectors, plan.writes.sectors) == (5, 4)


@pytest.mark.parametrize(
    ("dst", "options", "message"),
    [
        (Layout(100), {}, "4,096 elements, but the destination 100:1 has 100"),
        (Layout((64, 64), (1, 0)), {}, "same offset"),
        (Layout((64, 64), (2, 6)), {}, "same offset"),
        ("(64,64):(64,1)", {}, "parse_layout"),
        (ROWS, {"element_bits": None}, "Give element_bits"),
        (ROWS, {"element_bits": 0}, "from 1 to"),
        (parse_layout("ptr[8b](0x10) o _4096:_1"), {}, "destination says 8"),
        (ROWS, {"align_bytes": 12}, "divides it is 4"),
        (ROWS, {"threads": (3, 8)}, "does not divide"),
        (ROWS, {"thread_value": Layout((32, 8))}, "`tile`"),
        (Layout((64, 64), (2**70, 1)), {}, "2\\*\\*60"),
    ],
)
def test_refusals(dst, options, message):
    with pytest.raises(LabkitError, match=message):
        plan_copy(ROWS, dst, **{"element_bits": 16, **options})


def test_interleaved_modes_that_never_meet_are_allowed():
    plan = plan_copy(Layout((3, 2)), Layout((3, 2), (2, 3)), 32)
    assert_right(plan, [plan.vectors])
