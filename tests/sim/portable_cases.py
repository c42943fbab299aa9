"""A run on the simulator, against its reference, for each portable kernel in kernels/.

Sizes are small and ragged. `CASES` maps a kernel's file to its checks.
"""

from collections import defaultdict
from functools import partial

import numpy as np
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import labkit as lk
from labkit.analysis.copy.vectors import byte_span
from labkit.cuda.simulator_backend import portable, simulate
from labkit.formats import element_type
from labkit.layout import CopyAtom, atoms
from labkit.ops import atoms as atom_checks
from labkit.ops import bank_probe, e5m2, instruction_rates, simulated
from labkit.ops.atoms import LDMATRIX, kernel_for, runs_on
from labkit.ops.catalog import all_kernels
from labkit.ops.gemm.b1.thresholds import round_on
from labkit.ops.gemm.operands import source_type
from labkit.ops.gemm.simulated import (
    simulate_gemm_b1,
    simulate_gemm_e5m2,
    simulate_gemm_fp8,
)
from labkit.packed.codes import decode, encode
from labkit.packed.plans.floats import format_defines
from labkit.sim import SIMULATED_SM, Pointer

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


def run(record, items_per_block, items, args, **defines):
    record.kernel(**defines).simulate(-(-items // items_per_block), record.threads, args)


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


@covers("gemm_b1/count_row_ones.cu")
def count_row_ones(record):
    a, b = integers(0, 2, (5, 4999)), integers(0, 2, (6, 4999), seed=1)
    operands = [np.packbits(np.pad(x, ((0, 0), (0, 121))), 1, "little") for x in (a, b)]
    ones = np.zeros(5, np.int32), np.zeros(6, np.int32)
    run(record, 8, 11, (*operands, *ones, 5, 6, 4999))
    assert_array_equal(np.concatenate(ones), np.vstack([a, b]).sum(axis=1))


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
    a, b, c, out = integers(0, 2**32, (4, 999), np.uint32)
    run(record, record.threads, out.size, (a, b, c, out.size, out))
    assert_array_equal(out, e5m2.multiply_add(a, b, c))


def floats(count):
    return (integers(-999, 999, count) * 2.0 ** integers(-18, 2, count, seed=1)).astype(np.float32)


@covers("fp8/03_hardware_convert.cu")
def hardware_convert(record):
    x, codes = floats(999), np.zeros(999, np.uint8)
    run(record, record.threads, x.size, (x, x.size, codes))
    assert_array_equal(codes, encode(x, "e4m3"))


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
def pack(record):
    values, storage = integers(0, 2, 4099, np.uint8), np.zeros(513, np.uint8)
    misfit = np.zeros(1, np.uint32)
    run(record, 4096, values.size, (values, values.size, storage, misfit))
    assert_array_equal(storage, np.packbits(values, bitorder="little"))
    assert not misfit[0]


@covers("packing/02_unpack.cu")
def unpack(record):
    values, out = integers(-8, 8, 4102), np.zeros(4099, np.int8)
    storage = stored(lk.pack(values, "int4"))
    run(record, 4096, out.size, (Pointer(storage, 1), storage.size - 1, 4, out.size, out))
    assert_array_equal(out, values[3:])


@covers("packing/03_repack.cu")
def repack(record):
    bits, dense = integers(0, 2, (19, 101), np.uint8), np.zeros(-(-19 * 45 // 8), np.uint8)
    storage, leaves = np.packbits(bits, bitorder="little"), np.zeros((64, 2), np.int64)
    leaves[0] = bits.shape
    run(record, 32 * 256, 19 * 45, (storage, storage.size, 3, 45, leaves, 1, dense, 19 * 45))
    assert_array_equal(dense, np.packbits(bits[:, 3:48], bitorder="little"))


@covers("packing/04_transpose.cu")
def transpose_bits(record):
    bits = integers(0, 2, (77, 531), np.uint8)
    storage = np.packbits(bits, bitorder="little")
    dense = np.zeros_like(storage)
    run(record, 512, 531, (storage, storage.size, 0, 77, 531, 531, dense))
    assert_array_equal(dense, np.packbits(bits.T, bitorder="little"))


@covers("packing/05_pack_floats.cu")
def pack_floats(record):
    x, storage = floats(4099), np.zeros(2050, np.uint8)
    defines = format_defines(element_type("e2m1"), 4)
    run(record, 4096, x.size, (x, x.size, 0, storage, np.zeros(1, np.uint32)), **defines)
    assert_array_equal(storage, stored(lk.pack(x, "e2m1")))


@covers("packing/06_unpack_floats.cu")
def unpack_floats(record):
    codes, out = integers(0, 256, 4099, np.uint8), np.zeros(4099, np.float32)
    run(record, 4096, out.size, (codes, codes.size, 0, out.size, out))
    assert_array_equal(out, decode(codes, "e4m3"))


@covers("packing/07_block_maxima.cu")
def block_maxima(record):
    x, maxima = floats((21, 200)), np.zeros((21, 2), np.float32)
    run(record, 4096, x.size, (x, x.size, 200, maxima))
    assert_array_equal(maxima, np.maximum.reduceat(np.abs(x), [0, 128], axis=1))


@covers("packing/08_quantize.cu")
def quantize(record):
    x, scales = floats((21, 200)), integers(1, 9, (21, 2), np.float32)
    codes = np.zeros(x.shape, np.uint8)
    run(record, 4096, x.size, (x, x.size, 200, scales, 0, codes))
    assert_array_equal(codes, encode(x / scales.repeat(128, 1)[:, :200], "e4m3"))


@covers("packing/09_apply_scales.cu")
def apply_scales(record):
    x, scales = floats((21, 200)), integers(1, 9, (21, 2), np.float32)
    expected = x * scales.repeat(128, 1)[:, :200]
    run(record, 4096, x.size, (x, x.size, 200, scales))
    assert_array_equal(x, expected)


@covers("operands/align_rows.cu")
def align_rows(record):
    bits, aligned = integers(0, 2, (7, 301), np.uint8), np.ones((12, 64), np.uint8)
    storage = np.packbits(bits, bitorder="little")
    a, b = (storage, storage.size, 2, 301, 7), (storage, storage.size, 4 * 301, -301, 5)
    run(record, 256, 48, (*a, *b, 299, 4, aligned))
    rows = np.pad(np.vstack([bits[:, 2:], bits[4::-1, :299]]), ((0, 0), (0, 512 - 299)))
    assert_array_equal(aligned, np.packbits(rows, axis=1, bitorder="little"))


REAL_TYPES = [np.dtype(name) for name in (bfloat16, "f2", "f4", "f8", "i1", "u4", "i8")]


@covers("operands/gather_scales.cu")
def gather_scales(record):
    for dtype in REAL_TYPES:
        scales, gathered = (integers(0, 999, (41, 14)) / 8).astype(dtype), np.zeros((7, 41), "f4")
        run(record, 256, 41 * 7, (scales, 14, 2, 41, 7, gathered), SOURCE=source_type(dtype))
        assert_array_equal(gathered, scales[:, ::2].T.astype(np.float32))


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
    for each in atoms.ATOMS.values():
        is_copy = isinstance(each, CopyAtom)
        if runs_on(each, SIMULATED_SM) and is_copy == (record is LDMATRIX):
            (_load_matrices if is_copy else _multiply_matrices)(each)


def _load_matrices(atom):
    dst, rows = atom.fragments("dst"), atom.fragments("src").indices[:, 0].astype(np.int32)
    tile, held = integers(0, 2**16, dst.shape, np.uint16), np.zeros(dst.indices.shape, np.uint16)
    kernel_for(atom).simulate(1, 32, (tile, rows, held))
    assert_array_equal(held, tile.ravel(order="F")[dst.indices])


def _multiply_matrices(atom):
    low, high = (0, 2) if atom.input_type == "b1" else (-4, 5)
    registers, matrices = [], []
    for seed, dealt in enumerate(map(atom.fragments, "ab")):
        matrices.append(integers(low, high, dealt.shape, seed=seed))
        registers.append(atom_checks._as_registers(atom, matrices[-1].ravel("F")[dealt.indices]))
    c = atom.fragments("c")
    held = np.zeros(c.indices.shape, np.float32 if ".f32" in atom.instruction else np.int32)
    kernel_for(atom).simulate(1, 32, (*registers, held))
    a, b = matrices
    expected = (a[:, None] ^ b).sum(axis=2) if atom.operation == "xor" else a @ b.T
    assert_array_equal(held, expected.ravel(order="F")[c.indices])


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


@covers("timing/hold.cu")
def hold(record):
    """It has no result. The simulator's clock counts instructions, so the wait ends."""
    assert record.kernel().simulate(1, 1, (50,), budget=100).trace == ()
