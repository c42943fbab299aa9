"""Instructions that need more than one line of PTX, on the simulator and on a GPU."""

import ml_dtypes
import numpy as np
import pytest

from labkit import Kernel
from labkit.cuda import current_gpu

pytestmark = pytest.mark.nvrtc


@pytest.fixture(params=["simulate", pytest.param("launch", marks=pytest.mark.gpu)])
def run(request):
    """Runs `body` in one warp, where `in` and `out` point at a thread's row of words."""
    if request.param == "launch" and current_gpu().sm < 89:
        pytest.skip("needs sm_89")

    def run(body, rows, out_words, declarations=""):
        source = f"""{declarations}
        __global__ void k(const unsigned* in, unsigned* out) {{
          in += threadIdx.x * {rows.shape[1]}, out += threadIdx.x * {out_words};
          {body}
        }}"""
        out = np.zeros((32, out_words), np.uint32)
        getattr(Kernel(source, "k"), request.param)(1, 32, (rows, out))
        return out

    return run


def asm(ptx, outputs, inputs):
    results = ", ".join(f'"=r"(out[{n}])' for n in range(outputs))
    sources = ", ".join(f'"r"(in[{n}])' for n in range(inputs))
    return f'asm("{ptx}" : {results} : {sources});'


WORDS = np.random.default_rng(0).choice([0, 1, 0x89ABCDEF, 2**32 - 1], (32, 6)).astype(np.uint32)


def long_numbers(rows):
    return [int.from_bytes(row.tobytes(), "little") for row in rows]


@pytest.mark.parametrize(("name", "sign"), [("add", 1), ("sub", -1)])
def test_carries(run, name, sign):
    ptx = f"{name}.cc.u32 %0, %3, %6; {name}c.cc.u32 %1, %4, %7; {name}c.u32 %2, %5, %8;"
    pairs = zip(long_numbers(WORDS[:, :3]), long_numbers(WORDS[:, 3:]), strict=True)
    assert long_numbers(run(asm(ptx, 3, 6), WORDS, 3)) == [(a + sign * b) % 2**96 for a, b in pairs]


def test_lop3(run):
    a, b, c = WORDS.T[:3]
    assert (
        run(asm("lop3.b32 %0, %1, %2, %3, 0xca;", 1, 3), WORDS, 1)[:, 0] == a & b | ~a & c
    ).all()


@pytest.mark.parametrize("k_words", [8, 4])
@pytest.mark.parametrize(
    ("types", "a_type", "b_type", "c_type"),
    [
        ("f16.f16.f16.f16", np.float16, np.float16, np.float16),
        ("f32.bf16.bf16.f32", ml_dtypes.bfloat16, ml_dtypes.bfloat16, np.float32),
        ("f32.tf32.tf32.f32", np.float32, np.float32, np.float32),
        ("f32.e5m2.e4m3.f32", ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn, np.float32),
        ("s32.u8.s8.s32", np.uint8, np.int8, np.int32),
    ],
)
def test_mma_of_types_that_have_no_atom(run, types, a_type, b_type, c_type, k_words):
    k, rng = 4 * k_words // np.dtype(a_type).itemsize, np.random.default_rng(0)
    a, b, c = (rng.integers(-4, 5, shape) for shape in ((16, k), (8, k), (16, 8)))
    a, b, c = a.astype(a_type), b.astype(b_type), c.astype(c_type)

    def held(matrix, lane):  # two columns of a row, and of the row 8 further down
        return matrix[lane // 4 :: 8, lane % 4 * 2 :][:, :2].ravel().view(np.uint32).tolist()

    a_words, b_words, rows = a.view(np.uint32), b.view(np.uint32), []
    for group, member in np.ndindex(8, 4):
        of_a = a_words[group::8, member::4].ravel(order="F")
        rows.append([*of_a, *b_words[group, member::4], *held(c, 4 * group + member)])
    words = c.itemsize
    counts = (words, k_words // 2, k_words // 4, words)
    numbers = iter(range(sum(counts)))
    vectors = [", ".join(f"%{next(numbers)}" for _ in range(n)) for n in counts]
    ptx = f"mma.sync.aligned.m16n8k{k}.row.col.{types} {{{'}, {'.join(vectors)}}};"

    expected = (a.astype(float) @ b.astype(float).T + c).astype(c_type)
    out = run(asm(ptx, words, sum(counts[1:])), np.array(rows, np.uint32), words)
    assert out.tolist() == [held(expected, lane) for lane in range(32)]


def test_a_short_asynchronous_copy_is_filled_with_zeros(run):
    body = """__shared__ uint4 s[32];
      const unsigned at = __cvta_generic_to_shared(s + threadIdx.x);
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;"
                   :: "r"(at), "l"(in), "r"(threadIdx.x % 5 * 4) : "memory");
      *(uint4*)out = s[threadIdx.x];"""
    rows = np.arange(1, 129, dtype=np.uint32).reshape(32, 4)
    assert (run(body, rows, 4) == rows * (np.arange(4) < np.arange(32)[:, None] % 5)).all()


def floats(*columns):
    return np.tile(np.array(columns, np.float32).view(np.uint32), (32, 1))


def test_an_atomic_add_flushes_subnormals_in_global_memory_only(run):
    body = """__shared__ float s[32];
      const float tiny = __uint_as_float(in[0]);
      s[threadIdx.x] = 0;
      atomicAdd(s + threadIdx.x, tiny);
      atomicAdd((float*)out, tiny);
      out[1] = __float_as_uint(s[threadIdx.x]);"""
    assert (run(body, floats(2.0**-130), 2) == floats(0, 2.0**-130)).all()


def test_tf32_saturates_at_its_own_largest_value(run):
    ptx = "cvt.rna.satfinite.tf32.f32 %0, %2; cvt.rna.satfinite.tf32.f32 %1, %3;"
    codes = run(asm(ptx, 2, 2), floats(np.finfo(np.float32).max, -np.inf), 2)
    assert (codes >> 13 == [0x7F7FE000 >> 13, 0xFF7FE000 >> 13]).all()


def test_fast_division_by_a_huge_number_gives_zero(run):
    ptx = "div.approx.f32 %0, %3, %3; div.approx.f32 %1, %4, %3; div.approx.f32 %2, %5, %5;"
    out = run(asm(ptx, 3, 3), floats(2.0**127, np.inf, 2.0**125), 3)
    np.testing.assert_array_equal(out[0].view(np.float32), [0, np.nan, 1])


def test_printf_returns_how_many_values_it_read(run):
    body = 'if (threadIdx.x == 0) *out = printf("%u %u\\n", in[0], in[1]);'
    assert run(body, WORDS, 1)[0, 0] == 2


LANES = np.arange(32, dtype=np.uint32)[:, None]


def test_a_double_constant_takes_the_size_of_its_instruction(run):
    ptx = "add.f32 %0, %2, 0d4004000000000000; add.f32 %1, %2, .5;"
    assert (run(asm(ptx, 2, 1), floats(1), 2) == floats(3.5, 1.5)).all()


def test_modifiers_come_in_any_order(run):
    ptx = (
        "{ .reg .pred p; setp.ftz.gtu.f32 p, %3, 0.0; selp.u32 %0, 1, 0, p;"
        "testp.f32.subnormal p, %3; selp.u32 %1, 1, 0, p;"
        "setp.u32.hi p, %3, 0; selp.u32 %2, 1, 0, p; }"
    )
    assert (run(asm(ptx, 3, 1), floats(2.0**-130), 3) == [0, 1, 1]).all()


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("rcp", 2 + 2.0**-20, 0.5),  # that bit is in the low word
        ("rsqrt", 4 + 2.0**-19, 0.5),
        ("rcp", 3, 1 / 3),
        ("rcp", -(2.0**1023), -0.0),
        ("rsqrt", -(2.0**-1030), -np.inf),
    ],
)
def test_rough_double_functions_use_only_the_high_word(run, name, value, expected):
    body = f'asm("{name}.approx.ftz.f64 %0, %1;" : "=d"(*(double*)out) : "d"(*(double*)in));'
    out = run(body, np.full((32, 1), value, np.float64).view(np.uint32), 2)
    result = out.view(np.float64)[0, 0]
    assert out[0, 0] == 0 and np.signbit(result) == np.signbit(expected)
    assert result == pytest.approx(expected, rel=2**-19, abs=0)


def test_the_nans_of_doubles():
    source = """__global__ void k(double* x) {
      asm("abs.f64 %0, %2; rcp.approx.ftz.f64 %1, %2;" : "=d"(x[1]), "=d"(x[2]) : "d"(x[0]));
    }"""
    bits = np.array([0xFFF8000100000002, 0, 0], np.uint64)
    Kernel(source, "k").simulate(1, 1, (bits.view(np.float64),))
    assert bits.tolist() == [0xFFF8000100000002] * 2 + [0x7FFFFFFF00000000]


def test_a_guard_covers_a_jump_table_and_a_call(run):
    jump = (
        "{ .reg .pred p; .reg .b32 n; and.b32 n, %1, 1; setp.lt.u32 p, %1, 8; mov.u32 %0, 5;"
        "TABLE: .branchtargets EVEN, ODD; @p brx.idx n, TABLE; bra END;"
        "EVEN: mov.u32 %0, 6; bra END; ODD: mov.u32 %0, 7; END: }"
    )
    assert (run(asm(jump, 1, 1), LANES, 1) == np.where(LANES < 8, 6 + LANES % 2, 5)).all()

    function = 'extern "C" __device__ __noinline__ void bump(unsigned* x) { ++*x; }'
    body = """bump(out);
      asm volatile("{ .reg .pred p; .param .b64 x; st.param.b64 [x], %0;"
                   "setp.lt.u32 p, %1, 8; @!p call bump, (x); }"
                   :: "l"(out), "r"(*in) : "memory");"""
    assert (run(body, LANES, 1, function) == 1 + (LANES >= 8)).all()


def test_an_array_of_vectors_has_room_for_all_their_parts(run):
    ptx = (
        "{ .local .v4 .b32 z[2]; st.local.v4.b32 [z+16], {%1, %1, %1, %1};"
        "ld.local.b32 %0, [z+28]; }"
    )
    assert (run(asm(ptx, 1, 1), LANES, 1) == LANES).all()


def test_addresses_in_initial_values(run):
    declarations = """__device__ unsigned table[4] = {1, 2, 3, 4};
      __device__ unsigned other[4] = {5, 6, 7, 8};
      __device__ void f() {}
      __device__ void g() {}
      struct __attribute__((packed)) Packed {
        char first; const unsigned *a, *b; const char* text; void (*call)(); char last;
      };
      __device__ Packed packed = {9, table + 1, other + 2, "hi", f, 10};
      __device__ unsigned* end = table + 4;
      __device__ void (*calls[])() = {f, g, nullptr};"""
    body = """out[0] = packed.first, out[1] = *packed.a, out[2] = *packed.b;
      out[3] = packed.text[1], out[4] = packed.last, out[5] = end[-1];
      for (int i = 0; i < 3; ++i) out[6 + i] = packed.call == calls[i];"""
    assert (run(body, LANES, 9, declarations) == [9, 2, 7, ord("i"), 10, 4, 1, 0, 0]).all()


def test_a_constant_is_read_through_a_pointer_that_the_compiler_takes_for_global():
    source = """__constant__ int fixed[] = {5, 6};
    __device__ struct { char first; const int* pointer; } holder = {0, fixed + 1};
    __global__ void k(int* out) { *out = *holder.pointer; }"""
    out = np.zeros(1, np.int32)
    Kernel(source, "k").simulate(1, 1, (out,))
    assert out[0] == 6


def test_what_is_in_no_other_space_is_global():
    source = """__constant__ int fixed;
    __global__ void k(int* out, int* null, const __grid_constant__ int parameter) {
      const void* volatile pointers[] = {out, null, &parameter, &fixed};
      const void* p = pointers[threadIdx.x];
      out[threadIdx.x] = __isGlobal(p) + 2 * __isConstant(p);
    }"""
    out = np.zeros(4, np.int32)
    Kernel(source, "k").simulate(1, 4, (out, None, np.int32(0)))
    assert out.tolist() == [1, 1, 1, 2]


@pytest.mark.parametrize(
    ("low_lanes", "high_lanes", "expected"),
    [
        (
            "__shfl_sync(~0u, *in + 100, 31)",
            "__shfl_sync(~0u, *in + 200, 1)",
            np.where(LANES < 16, 231, 101),
        ),
        ("__ballot_sync(~0u, *in == 3)", "__ballot_sync(~0u, *in > 29)", 0xC0000008),
        ("__any_sync(~0u, *in == 99)", "__any_sync(~0u, *in == 20)", 1),
        ("__reduce_add_sync(~0u, *in)", "__reduce_add_sync(~0u, 1u)", 120 + 16),
        (
            "__match_any_sync(~0u, 1ull << *in + 32)",
            "__match_any_sync(~0u, 1ull << *in + 16)",
            0x10001 << LANES % 16,
        ),
    ],
    ids=["shuffle", "ballot", "any", "reduce", "match"],
)
def test_the_two_arms_of_a_branch_meet_at_a_warp_instruction(run, low_lanes, high_lanes, expected):
    declarations = f"""__device__ __noinline__ int low(const unsigned* in) {{ return {low_lanes}; }}
      __device__ __noinline__ int high(const unsigned* in) {{ return {high_lanes}; }}"""
    out = run("*out = threadIdx.x < 16 ? low(in) : high(in);", LANES, 1, declarations)
    assert (out == expected).all()
