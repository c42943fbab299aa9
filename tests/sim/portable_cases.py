"""A run on the simulator, against its reference, for each portable kernel in kernels/.

Each runs the plan that a GPU would, at a small and ragged size. `CASES` maps a file to its checks.
"""

from collections import defaultdict
from functools import partial

import numpy as np
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import labkit as lk
from labkit.analysis.copy.vectors import byte_span
from labkit.cuda import Address, Plan
from labkit.cuda.simulator.backend import SimulatorBackend, portable, simulate
from labkit.formats import Conversion, element_type
from labkit.formats.scale_rules import ChosenScales
from labkit.formats.scales import ScaleBlocks
from labkit.formats.schemes import Scheme
from labkit.layout import atoms
from labkit.ops import bank_probe, e5m2, instruction_rates, limits, simulated
from labkit.ops.atoms import LDMATRIX, compare_all, runs_on
from labkit.ops.atoms.check import dealt_by
from labkit.ops.catalog import all_kernels
from labkit.ops.fp8_conversion import encode_on
from labkit.ops.gemm.b1.thresholds import round_on
from labkit.ops.gemm.simulated import (
    simulate_gemm,
    simulate_gemm_b1,
    simulate_gemm_e5m2,
    simulate_gemm_fp8,
)
from labkit.ops.nearest import nearest_on
from labkit.ops.nearest.ladder import MMA_AND, count_ones
from labkit.packed.codes import decode, encode
from labkit.packed.placement import Placement
from labkit.packed.routines.kernels import KernelRoutines
from labkit.sim import SIMULATED_SM
from tests.ops.gemm_weights.cases import activations, assert_product, random_weights

CASES = defaultdict(list)
RECORDS = {record.file: record for record in all_kernels()}


def covers(*files):
    """The check is called with each file's record."""

    def enter(check):
        for file in files:
            CASES[file].append(partial(check, RECORDS[file]))
        return check

    return enter


def portable_in(folder):
    rungs = portable(list(RECORDS.values()))
    return [rung.file for rung in rungs if rung.file.startswith(folder)]


def integers(low, high, shape, dtype=np.int64, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def routines():
    return KernelRoutines(SimulatorBackend())


def placement(tensor):
    return Placement.from_layout(tensor.layout, tensor.dtype.bits, tensor.bit_offset)


def stored(tensor):
    return np.frombuffer(tensor.tobytes(), np.uint8)


@covers(*portable_in("transpose/"))
def transpose(record):
    for shape in ((67, 45), (68, 76)):
        x = integers(0, 2**24, shape, np.float32)
        assert_array_equal(simulated.simulate_transpose(x, record.name).result, x.T)


@covers(*portable_in("gemm_b1/0"))
def gemm_b1(record):
    a, b = integers(0, 2, (131, 3100)), integers(0, 2, (21, 3100), seed=1)
    packed = lk.pack(a, "uint1"), lk.pack(b, "uint1")
    for op, expected in (("and", a @ b.T), ("dot", (2 * a - 1) @ (2 * b - 1).T)):
        assert_array_equal(simulate_gemm_b1(*packed, record.name, op).result, expected)


@covers("gemm_b1/count_row_ones.cu", "operands/align_rows.cu")
def preparing_rows(_):
    bits = integers(0, 2, (7, 5001))
    a, b = np.s_[:, 2:], np.s_[4::-1, :4999]
    packed = lk.pack(bits, "uint1")
    differing = (bits[a][:, None] != bits[b]).sum(axis=2)
    assert_array_equal(simulate_gemm_b1(packed[a], packed[b], "mma_and").result, differing)


@covers(*portable_in("gemm_weights/0"))
def gemm_weights(record):
    x, w = activations((3, 1611)), random_weights("int4", 21, 1611)
    assert_product(simulate_gemm(x, w, record.name).result, x, w, exact=record.name != "mma")


@covers("gemm_weights/plain_mma.cu", "gemm_weights/gather_rows.cu")
def gemm_plain_weights(_):
    x, w = activations((3, 1611)), activations((21, 1611), seed=2)
    assert_product(simulate_gemm(x, w, "mma").result, x, w, exact=True)


@covers("gemm_weights/dequantize.cu")
def gemm_dequantized_first(_):
    x, w = activations((3, 75)), random_weights("int4", 5, 75)
    assert_product(simulate_gemm(x, w, "dequantize_first").result, x, w, exact=True)


@covers("gemm_weights/reorder_codes.cu", "gemm_weights/restore_codes.cu")
def reordering_codes(_):
    w, backend = random_weights("int4", 67, 139), SimulatorBackend()
    reordered = lk.ReorderedWeights._made_on(backend, w)
    assert_array_equal(reordered.codes.storage, lk.ReorderedWeights(w).codes.storage)
    assert reordered._restore(backend).values.tobytes() == w.values.tobytes()


@covers("gemm_weights/reorder_scales.cu")
def reordering_scales(_):
    w = lk.ReorderedWeights(random_weights("int4", 3, 139))
    assert w._scales_for(SimulatorBackend(), "float16").fit


def check_nearest(rung, queries, rows, bits):
    a, b = integers(0, 2, (queries, bits)), integers(0, 2, (rows, bits), seed=1)
    distances = a @ (1 - b).T + (1 - a) @ b.T
    found = simulate(nearest_on, rung, lk.pack(a, "uint1"), lk.pack(b, "uint1"), 3).result
    assert_array_equal(found.indices, np.argsort(distances, kind="stable")[:, :3])
    assert_array_equal(found.distances, np.sort(distances)[:, :3])


@covers(*portable_in("nearest/0"))
def nearest_minima(record):
    check_nearest(record, 67, 301, 600)


@covers("nearest/select.cu")
def nearest_select(_):
    check_nearest(MMA_AND, 2, 301, 1100)


@covers("nearest/count_ones.cu")
def nearest_count_ones(_):
    words, ones = integers(0, 2**32, (261, 44), np.uint32), np.zeros(261, np.int32)
    launch = count_ones(Address("words"), Address("ones"), len(words), words[0].nbytes)
    SimulatorBackend().run(Plan.of(launch), words=words, ones=ones)
    assert_array_equal(ones, np.bitwise_count(words).sum(axis=1))


@covers(*portable_in("gemm_fp8/"))
def gemm_fp8(record):
    # Small integers, and scales that are powers of two, keep every sum exact.
    a, b = integers(-3, 4, (131, 400)), integers(-3, 4, (21, 400), seed=1)
    a_scale, b_scale = 2.0 ** integers(-1, 2, (131, 4)), 2.0 ** integers(-1, 2, (21, 1))
    packed = lk.pack(a, "e4m3"), lk.pack(b, "e5m2")
    assert_array_equal(simulate_gemm_fp8(*packed, record.name).result, a @ b.T)
    scaled = simulate_gemm_fp8(*packed, record.name, a_scale=a_scale, b_scale=b_scale)
    assert_array_equal(scaled.result, (a * a_scale.repeat(128, 1)[:, :400]) @ (b * b_scale).T)


@covers(*portable_in("gemm_e5m2/"))
def software_gemm(record):
    a, b = (lk.pack(integers(-99, 99, (rows, 41), seed=rows) / 9, "e5m2") for rows in (35, 7))
    assert_array_equal(simulate_gemm_e5m2(a, b, record.name).result, lk.gemm_fp8(a, b, "e5m2"))


@covers("fp8/01_scalar.cu", "fp8/02_vectorized.cu")
def e5m2_arithmetic(record):
    words = list(integers(0, 2**32, (3, 999), np.uint32))
    run = simulate(e5m2.arithmetic_on, "multiply_add", words, "nearest_even", record.name)
    assert_array_equal(run.result, e5m2.multiply_add(*words))


def floats(count):
    return (integers(-999, 999, count) * 2.0 ** integers(-18, 2, count, seed=1)).astype(np.float32)


@covers("fp8/03_hardware_convert.cu")
def hardware_convert(_):
    x = floats(999)
    assert_array_equal(simulate(encode_on, x, "e4m3").result, encode(x, "e4m3"))


@covers("copy/planned.cu")
def copy(record):
    for src, dst, bits in (
        ("(12,37):(1,16)", "(12,37):(1,12)", 32),
        ("(8,9):(9,1)", "(8,9):(1,8)", 4),
    ):
        plan = lk.plan_copy(lk.parse_layout(src), lk.parse_layout(dst), bits)
        sizes = [len(byte_span(layout, bits)) for layout in (plan.src, plan.dst)]
        source, target = integers(0, 256, sizes[0], np.uint8), np.zeros(sizes[1], np.uint8)
        simulated.simulate_copy(plan, source, target)
        source, target = (
            np.unpackbits(x, bitorder="little").reshape(-1, bits) for x in (source, target)
        )
        assert_array_equal(target[plan.dst.offsets()], source[plan.src.offsets()])


@covers("packing/01_pack.cu")
def pack(_):
    values = integers(0, 2, 4099, np.uint8)
    storage = routines().pack_values(values, element_type("uint1"), "raise")
    assert_array_equal(storage, np.packbits(values, bitorder="little"))


@covers("packing/02_unpack.cu")
def unpack(_):
    values = integers(-8, 8, 4102)
    view = lk.pack(values, "int4")[3:]
    assert_array_equal(
        routines().unpack_values(view.storage, placement(view), view.dtype), values[3:]
    )


@covers("packing/03_repack.cu")
def repack(_):
    bits = integers(0, 2, (19, 101), np.uint8)
    view = lk.pack(bits, "uint1")[:, 3:48]
    dense = routines().repack(view.storage, placement(view))
    assert_array_equal(dense, np.packbits(bits[:, 3:48], bitorder="little"))


@covers("packing/04_transpose.cu")
def transpose_bits(_):
    bits = integers(0, 2, (77, 531), np.uint8)
    view = lk.pack(bits, "uint1").T
    dense = routines().repack(view.storage, placement(view))
    assert_array_equal(dense, np.packbits(bits.T, bitorder="little"))


@covers("packing/05_pack_floats.cu")
def pack_floats(_):
    x = floats(4099)
    storage = routines().pack_floats(x, element_type("e2m1"), Conversion(), element_bits=4)
    assert_array_equal(storage, stored(lk.pack(x, "e2m1")))


@covers("packing/06_unpack_floats.cu")
def unpack_floats(_):
    codes = integers(0, 256, 4099, np.uint8)
    values = routines().unpack_values(codes, Placement.dense(codes.shape, 8), element_type("e4m3"))
    assert_array_equal(values, decode(codes, "e4m3"))


BLOCKS = ScaleBlocks((21, 200), 1, 128)


def check_quantize(x, scale, block=None, format="e4m3"):
    expected, scheme = lk.quantize(x, format, scale, block=block), Scheme.checked(format, scale)
    codes, chosen = routines().quantize(x, scheme, expected.blocks, Conversion())
    assert_array_equal(codes, stored(expected.values))
    if scale == "nvfp4":
        assert chosen.tensor_scale == expected.tensor_scale
    else:
        assert_array_equal(chosen.scales, expected.scales)


@covers(
    "packing/clear_totals.cu",
    "packing/07_block_maxima.cu",
    "packing/choose_scales.cu",
    "packing/08_quantize.cu",
)
def quantize_any_shape(_):
    check_quantize(floats(BLOCKS.shape), "block")


@covers("packing/10_quantize_blocks.cu")
def quantize_blocks(_):
    check_quantize(floats((37, 144)).astype(bfloat16), "block", (32, 128))


@covers("packing/11_tensor_maxima.cu", "packing/12_quantize_tensor.cu")
def quantize_tensor(_):
    check_quantize(floats((67, 144)), "tensor")


@covers("packing/block_sums.cu")
def block_sums(_):
    check_quantize(floats(BLOCKS.shape), "block", format="ternary")


@covers("packing/tensor_sums.cu")
def tensor_sums(_):
    check_quantize(floats((67, 144)), "tensor", format="ternary")


@covers("packing/choose_tensor_scale.cu")
def choose_tensor_scale(_):
    check_quantize(floats((67, 144)), "nvfp4", format="e2m1")


@covers("packing/09_dequantize.cu")
def dequantize(_):
    weights = lk.quantize(floats(BLOCKS.shape), "uint3", "block", zero_point=True)
    values, chosen = weights.values, ChosenScales(weights.scales, weights.zero_points.unpack())
    found = routines().dequantize(stored(values), values._placement, values.dtype, BLOCKS, chosen)
    assert_array_equal(found, weights.dequantize())


REAL_TYPES = [np.dtype(name) for name in (bfloat16, "f2", "f4", "f8", "i1", "u4", "i8")]


@covers("operands/gather_scales.cu")
def gather_scales(_):
    ones = lk.pack(np.ones((41, 3 * 128)), "e4m3")
    for dtype in REAL_TYPES:
        scales = (integers(0, 999, (41, 3)) / 8).astype(dtype)
        result = simulate_gemm_fp8(ones, ones[:1], "mma", a_scale=scales).result
        assert_array_equal(result[:, 0], 128 * scales.astype(np.float32).sum(axis=1))


@covers("operands/round_thresholds.cu")
def round_thresholds(_):
    for dtype in REAL_TYPES:
        given = np.array([0.5, -0.5, 3, 9, 9.5, 120, -120, 1e-40, np.inf, -np.inf, np.nan])
        values = (given[:6].clip(0) if dtype.kind in "iu" else given).astype(dtype)
        limits = simulate(round_on, values, len(values), 9).result
        results = np.arange(-9, 10)[:, None]
        assert_array_equal(results >= limits, results >= values.astype(np.float64))


@covers("atoms/01_mma.cu", "atoms/02_ldmatrix.cu")
def atom(record):
    """The simulator has its own rule for fragments, so this holds it against CuTe's layouts."""
    opcode = "ldmatrix" if record is LDMATRIX else "mma"
    chosen = [each for each in atoms.ATOMS.values() if each.opcode == opcode]
    cases = [(each, dealt_by(each)) for each in chosen if runs_on(each, SIMULATED_SM)]
    checks = simulate(compare_all, cases, "random", 0, "simulated").result
    assert [check for check in checks if check.wrong] == []


@covers("banks/probe.cu")
def probe(record):
    for request in bank_probe.random_requests(8, seed=0, sm=SIMULATED_SM):
        assert simulated.simulate_bank_probe(request).result == request.wavefronts


@covers("ceilings/instruction_loop.cu")
def instruction_loops(_):
    data = integers(0, 2**32, (34, 256), np.uint32)
    a, b = data[:32].reshape(8, 4, 8, 8, 4), data[32:].reshape(2, 8, 8, 4).copy()
    b[0] += b[1]  # (half of K, warp, group, member), as in the one round
    for loop in portable(instruction_rates.BIT_LOOPS):
        totals = np.zeros(256, np.int32)
        loop.kernel().simulate(1, 256, (data, 1, totals))
        if loop is instruction_rates.POPCOUNT:
            assert_array_equal(totals, np.bitwise_count(a[:, 0] ^ b[0]).sum(axis=0).ravel())
            continue
        # A warp's results add up to the counts of all pairs of rows.
        combine = np.bitwise_xor if loop is instruction_rates.MMA_XOR else np.bitwise_and
        pairs = combine(a[:, :, :, :, None], b.repeat(2, axis=0)[:, :, None])
        assert_array_equal(
            totals.reshape(8, 32).sum(1), np.bitwise_count(pairs).sum((0, 1, 3, 4, 5))
        )


@covers("card/pipes.cu")
def card_pipes(record):
    """Each instruction adds 1.0 to a float that starts as the thread's number, a subnormal."""
    results, one = np.zeros(32, np.uint32), np.float32(1).view(np.uint32)
    record.kernel().simulate(1, 32, (1, 2, one, one, results))
    starts = np.arange(32, dtype=np.uint32)
    others = starts + (starts.astype(np.float64).view(np.uint64) >> 32).astype(np.uint32)
    assert_array_equal((results - others).view(np.float32), 2 * record.defines["REPEATS"])


@covers("card/sweep.cu")
def card_sweep(record):
    source = integers(1, 2**32, 2048, np.uint32)
    for slot in ("masked", "in_order", "scattered"):
        target = np.zeros_like(source)
        record.kernel(SLOT=slot).simulate(2, 64, (source, target, 2, 8, 1024))
        assert_array_equal(target, source * (np.arange(2048) % 2 == 0))


@covers("card/chase.cu")
def card_chase(record):
    starts, ends = np.arange(32, dtype=np.uint32), np.zeros(32, np.uint32)
    record.kernel().simulate(
        1, 32, (np.roll(np.arange(50, dtype=np.uint32), -1), starts, 21, 1, ends)
    )
    assert_array_equal(ends, (starts + 21) % 50)


@covers(*portable_in("limits/"))
def losses(record):
    for count in (3, 1003):
        launch, total = limits.LossLaunch(record.name, 3, 64), np.zeros(1, np.float32)
        run = record.kernel().simulate(*launch.arguments(limits.random_scores(count), total))
        assert not run.problems
        np.testing.assert_allclose(total[0], limits.total_loss(count), rtol=1e-5)


@covers("timing/hold.cu")
def hold(record):
    """It has no result. The simulator's clock counts instructions, so the wait ends."""
    assert record.kernel().simulate(1, 1, (50,), budget=100).trace == ()
