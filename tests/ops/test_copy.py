import numpy as np
import pytest

from labkit import LabkitError, Layout, Swizzle, SwizzledLayout, XorMap, parse_layout
from labkit.analysis import plan_copy
from labkit.analysis.copy.vectors import byte_span
from labkit.cuda.compile.machine_code import global_accesses
from labkit.ops.copy import THREADS, VECTORS_PER_THREAD, copy_kernel, parts_of, run_copy

ROWS = Layout((40, 64), (64, 1))
SIX = Layout((2, 3), (1, 2))
RAGGED = Layout((23, 50), (1, 24))

# name: (plan, its width in bits)
CASES = {
    "contiguous": (plan_copy(Layout(5000), Layout(5000), 32), 128),
    "six": (plan_copy(SIX, SIX, 32), 64),
    "padded": (plan_copy(ROWS, Layout((40, 64), (66, 1)), 16), 32),
    "transposed": (plan_copy(ROWS, Layout((40, 64)), 16), 16),
    "ragged": (plan_copy(RAGGED, RAGGED, 8), 8),
    "swizzled": (plan_copy(ROWS, SwizzledLayout(Swizzle(3, 3, 3), ROWS), 16), 128),
    "upward": (plan_copy(SwizzledLayout(Swizzle(2, 1, -3), ROWS, 6), ROWS, 32), 64),
    "xor map": (plan_copy(ROWS, SwizzledLayout(XorMap([1, 2, 8, 4, 28]), ROWS), 8), 32),
    "reversed": (plan_copy(Layout((8, 9), (1, -8)), Layout(72), 16), 128),
    "no common shape": (plan_copy(*map(parse_layout, ("(4,3,2):(1,8,28)", "(8,3):(1,12)")), 8), 32),
    "broadcast": (plan_copy(Layout((16, 70), (1, 0)), Layout((16, 70)), 4), 64),
    "six-bit": (plan_copy(ROWS, Layout((40, 64), (128, 1)), 6), 128),
    "six-bit transposed": (plan_copy(ROWS, Layout((40, 64)), 6), 2),
    "one-bit transposed": (plan_copy(Layout((9, 13), (13, 1)), Layout((9, 13)), 1), 1),
    "float3 by threads": (plan_copy(Layout((16, 6), (6, 1)), Layout(96), 96, threads=(4, 2)), 32),
    "threads": (plan_copy(ROWS, ROWS, 16, threads=Layout((8, 4), (4, 1))), 128),
}


def storage(layout, element_bits, seed):
    """Random bytes around the layout, and where its offset 0 lies in them."""
    span = byte_span(layout, element_bits)
    origin = -span.start + span.start % 16
    size = origin + span.stop
    return np.random.default_rng(seed).integers(0, 256, size + -size % 4, np.uint8), origin


def problem(plan):
    """The two arrays, their origins, and the result by the definition, bit by bit."""
    bits = plan.element_bits
    (src, src_origin), (dst, dst_origin) = storage(plan.src, bits, 0), storage(plan.dst, bits, 1)
    read = 8 * src_origin + plan.src.offsets()[:, None] * bits + np.arange(bits)
    written = 8 * dst_origin + plan.dst.offsets()[:, None] * bits + np.arange(bits)
    expected = np.unpackbits(dst, bitorder="little")
    expected[written] = np.unpackbits(src, bitorder="little")[read]
    return src, dst, (src_origin, dst_origin), np.packbits(expected, bitorder="little")


@pytest.mark.parametrize("tail", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_on_the_cpu(name, tail):
    plan, _ = CASES[name]
    src, dst, origins, expected = problem(plan)
    run_copy(plan, src, dst, tail=tail, origins=origins)
    np.testing.assert_array_equal(dst, expected)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_on_the_gpu(name, cp, guarded):
    plan, _ = CASES[name]
    src, dst, origins, expected = problem(plan)
    for tail in {False, plan.body_and_tail is not None}:
        target = guarded(dst.shape, np.uint8)
        target.set(dst)
        run_copy(plan, cp.asarray(src), target, tail=tail, origins=origins)
        np.testing.assert_array_equal(target.get(), expected)


@pytest.mark.nvrtc
@pytest.mark.parametrize("name", CASES)
def test_the_sass_has_the_predicted_width(name):
    plan, bits = CASES[name]
    assert plan.vector_bits == bits
    for vectors in dict.fromkeys([plan.vectors, *parts_of(plan, tail=True)]):
        found = global_accesses(copy_kernel(vectors).sass("sm_90"))
        loads = {width for opcode, width in found.items() if opcode.startswith("LDG")}
        stores = {width for opcode, width in found.items() if opcode.startswith("STG")}
        if vectors.bits >= 8:
            assert loads == stores == {vectors.bits}, found
        else:
            assert (loads, stores) == ({8}, set()) and any(".AND" in opcode for opcode in found)


@pytest.mark.nvrtc
@pytest.mark.parametrize("name", [name for name in CASES if name != "reversed"])
def test_the_simulated_kernel_is_right_and_takes_the_predicted_sectors(name):
    plan, _ = CASES[name]
    src, dst, _, expected = problem(plan)
    blocks = -(-plan.copies // (THREADS * VECTORS_PER_THREAD))
    run = copy_kernel(plan.vectors).simulate(blocks, THREADS, (src, dst, plan.copies))
    np.testing.assert_array_equal(dst, expected)
    assert not run.races
    # Fewer threads than a warp share their warp with their next turn, which the plan counts apart.
    if plan.vector_bits >= 8 and plan.vectors.threads in (None, 32):
        requests = -(-plan.copies // 32)
        assert run.global_sectors == round(requests * (plan.reads.sectors + plan.writes.sectors))


def test_arrays_that_do_not_fit_are_refused():
    plan, _ = CASES["six"]
    six = np.zeros(6, np.int32)
    with pytest.raises(LabkitError, match="bytes 0 to 23, but its array has 20"):
        run_copy(plan, six, np.zeros(5, np.int32))
    with pytest.raises(LabkitError, match="contiguous"):
        run_copy(plan, six, np.zeros(12, np.int32)[::2])
    with pytest.raises(LabkitError, match="origins"):
        run_copy(plan_copy(Layout(6, -1), Layout(6), 32), six, six.copy())


@pytest.mark.gpu
def test_bad_pointers_never_reach_the_kernel(cp):
    plan, _ = CASES["six"]
    memory = cp.zeros(16, np.int32)
    with pytest.raises(LabkitError, match="align_bytes=4"):
        run_copy(plan, memory[1:7], memory[8:])
    with pytest.raises(LabkitError, match="overlap"):
        run_copy(plan, memory[:8], memory[4:])
    with pytest.raises(LabkitError, match="same device"):
        run_copy(plan, memory, np.zeros(6, np.int32))


@pytest.mark.gpu
@pytest.mark.huge
def test_more_than_two_to_the_32_vectors(cp):
    count = 2**32 + 5
    src = cp.random.default_rng(0).integers(0, 2**32, count // 4 + 1, np.uint32).view(np.uint8)
    dst = cp.zeros(count, np.uint8)
    run_copy(plan_copy(Layout(count), Layout(count), 8), src, dst)
    assert (dst == src[:count]).all()
