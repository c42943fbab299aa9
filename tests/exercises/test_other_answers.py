"""Answers that are not ours: those that ignore an argument, lazy ones, and other right ones."""

import itertools

import numpy as np
import pytest

import labkit as lk
from labkit import exercises
from labkit.exercises.attempt import Attempt, Stop
from labkit.exercises.exercise import python_exercise

ALL = [exercise for lesson in exercises.by_lesson().values() for exercise in lesson]
PYTHON, CUDA = ([each.name for each in ALL if each.language == kind] for kind in ("python", "cuda"))


def solution_of(name):
    exercise = exercises.task(name)
    if exercise.language == "cuda":
        return lk.Kernel("// " + exercise.solution, name)
    names = {"np": np, "lk": lk}
    exec(exercise.solution, names)
    return names[name]


def check_body(name, body):
    """The solution's cell, with another body for its kernel."""
    solution = exercises.task(name).solution
    head = solution[: solution.index("{\n", solution.index("__global__"))]
    kernel = lk.Kernel(f"// {head}{{\n{body}\n}}", name)
    kernel.ptx("sm_89")  # an answer that does not compile proves nothing
    return exercises.check(name, kernel)


def check_edited(name, old, new):
    solution = exercises.task(name).solution
    assert old in solution
    kernel = lk.Kernel("// " + solution.replace(old, new), name)
    kernel.ptx("sm_89")
    return exercises.check(name, kernel)


@pytest.mark.parametrize("name", PYTHON)
def test_a_function_that_ignores_an_argument_fails(name):
    solution, cases = solution_of(name), []
    assert exercises.check(name, lambda *args: cases.append(args) or solution(*args))
    for place, case in itertools.product(range(len(cases[0])), (cases[0], cases[-1])):

        def answer(*args, place=place, fixed=case[place]):
            return solution(*args[:place], fixed, *args[place + 1 :])

        assert exercises.check(name, answer).status == "wrong", (place, case)


class Tampered:
    """The solution, which is given other arguments than the judge's."""

    def __init__(self, kernel, change):
        self.kernel, self.change, self.ptx = kernel, change, kernel.ptx

    def simulate(self, grid, block, args, *rest, **options):
        return self.kernel.simulate(grid, block, self.change(list(args)), *rest, **options)


def judge_objects(name, kernel, change):
    try:
        exercises.task(name).judge(Attempt(name, Tampered(kernel, change)))
    except Stop:
        return True
    return False


@pytest.mark.nvrtc
@pytest.mark.parametrize("name", CUDA)
def test_a_kernel_that_ignores_an_argument_fails(name):
    kernel, cases = solution_of(name), []
    assert not judge_objects(name, kernel, lambda args: cases.append(args) or args)

    for place, last in enumerate(cases[-1]):

        def without(args, place=place, last=last):
            args[place] = np.zeros_like(args[place]) if isinstance(last, np.ndarray) else last
            return args

        assert judge_objects(name, kernel, without), place

    # Nor may one number follow from another, as a threshold of K / 2 would.
    numbers = np.array([[arg for arg in case if isinstance(arg, int)] for case in cases])
    for first, second in itertools.combinations(numbers.T, 2):
        assert np.linalg.matrix_rank([first, second, np.ones(len(cases))]) == 3


ALONE = "if (threadIdx.x || threadIdx.y || blockIdx.x || blockIdx.y) return;\n"
COPY_ALL = """
    for (int i = 0; i < n / 4; ++i) ((float4*)dst)[i] = ((const float4*)src)[i];
    for (int i = n / 4 * 4; i < n; ++i) dst[i] = src[i];"""
LAZY = {
    "widen_copy": ALONE + COPY_ALL,
    "read_bits": ALONE + "for (int i = 0; i < n; ++i) values[i] = storage[i / 8] >> i % 8 & 1;",
    "pack_nibbles": ALONE
    + "for (int i = 0; i < n; ++i) storage[i / 2] |= (values[i] & 15) << i % 2 * 4;",
    "relu_fp8": """if (threadIdx.x) return;
        for (int i = blockIdx.x * blockDim.x; i < min(n, (blockIdx.x + 1) * blockDim.x); ++i)
          words[i] &= ~((words[i] >> 7 & 0x01010101) * 255);""",
    "block_sum": """__shared__ int s[256];
        s[threadIdx.x] = threadIdx.x < n ? values[threadIdx.x] : 0;
        __syncthreads();
        if (threadIdx.x) return;
        int sum = 0;
        for (int i = 0; i < n; ++i) sum += s[i];
        *total = sum;""",
    "nearest_row": """if (threadIdx.x) return;
        int best = 1 << 30;
        #pragma unroll 1
        for (int col = 0; col < n; ++col) {
          int d = __popc(a[blockIdx.x * words] ^ b[col * words]);
          #pragma unroll 1
          for (int w = 1; w < words; ++w)
            d += __popc(a[blockIdx.x * words + w] ^ b[col * words + w]);
          best = min(best, d << 16 | col);
        }
        nearest[blockIdx.x] = best & 0xffff;""",
}


@pytest.mark.nvrtc
@pytest.mark.parametrize("name", LAZY)
def test_one_thread_that_does_it_all_is_costly(name):
    verdict = check_body(name, LAZY[name])
    assert verdict.status == "costly" and "Share the work" in verdict.message, verdict


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("decode_e4m3", lambda code, decode=lk.decode: decode(code, "e4m3")),
        ("swizzled", lambda offset, *bms: lk.Swizzle(*bms)(offset)),
        ("count_wavefronts", lambda addresses: lk.bank_conflicts(addresses, 1).wavefronts),
    ],
)
def test_the_call_that_the_task_rules_out_is_refused(name, answer):
    assert "the task is to do without it" in exercises.check(name, answer).message


OTHER_FUNCTIONS = {
    "transposed": lambda m: lk.Layout(m.shape[::-1], m.stride[::-1]),
    "in_blocks": lambda r, c: lk.blocked_product(
        lk.Layout((2, 2), (2, 1)), lk.Layout((r // 2, c // 2), (c // 2, 1))
    ),
    "dealt_out": lambda t, v, r: lk.Layout(((t, 1), (v, r)), ((v, 0), (1, t * v))),
    "row_start": lambda row, columns, bits: [row * columns * bits >> 3, row * columns * bits & 7],
    "widest_vector": lambda c, p, s, bits: np.gcd.reduce([128, c * bits, p * bits, s * bits]),
    "aligned_pitch": lambda c, bits: c + -c % (128 // np.gcd(bits, 128)),
    "count_wavefronts": lambda a: np.bincount(np.unique(np.array(a) // 4) % 32).max(),
    "least_padding": lambda columns, vector: ((columns // vector) | 1) * vector - columns,
    "swizzled": lambda o, b, m, s: o ^ (o >> m + s) % 2**b << m,
    "holder_of": lambda r, c: np.array([r % 8 << 2 | c >> 1, r >> 3 << 1 | c & 1]),
    "dot_from_and": lambda both, a, b, k: k - 2.0 * (a + b) + 4 * both,
    "stalls_at": lambda bits: 2 << bits,
    "stuck_at": lambda product: np.ldexp(product, 14),
}


@pytest.mark.parametrize("name", OTHER_FUNCTIONS)
def test_a_function_in_another_style_passes(name):
    verdict = exercises.check(name, OTHER_FUNCTIONS[name])
    assert verdict, verdict


THREAD = "const int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
OTHER_KERNELS = {
    "hamming": """const int words = ceil_div(k, 32);
        for (int w = threadIdx.x; w < words; w += 32) {
          const uint32_t differ = query[w] ^ rows[blockIdx.x * words + w];
          atomicAdd(distances + blockIdx.x, __popc(differ & low_bits(k - 32 * w)));
        }""",
    "widen_copy": THREAD
    + """for (int v = 4 * i; v < min(4 * i + 4, n / 4); ++v) ((int4*)dst)[v] = ((int4*)src)[v];
        if (i == 0) for (int j = n / 4 * 4; j < n; ++j) dst[j] = src[j];""",
    "read_bits": THREAD
    + "for (int j = 8 * i; j < min(8 * i + 8, n); ++j) values[j] = (storage[i] & 1 << j % 8) != 0;",
    "pack_nibbles": THREAD
    + """const int mine = i < n ? values[i] & 15 : 0;
        const int next = __shfl_down_sync(ALL_LANES, mine, 1);
        if (i < n && i % 2 == 0) storage[i / 2] = mine + 16 * next;""",
    "double_matrix": """
        const int i = (blockIdx.y * gridDim.x + blockIdx.x) * 1024 + threadIdx.y * 32 + threadIdx.x;
        if (i < rows * columns) matrix[i] += matrix[i];""",
    "block_sum": """__shared__ int by_warp[8];
        const int t = threadIdx.x;
        int sum = t < n ? values[t] : 0;
        for (int gap = 16; gap; gap /= 2) sum += __shfl_down_sync(~0u, sum, gap);
        if (t % 32 == 0) by_warp[t / 32] = sum;
        __syncthreads();
        if (t < 8) atomicAdd(total, by_warp[t]);""",
    "relu_fp8": THREAD
    + """if (i >= n) return;
        uint32_t word = words[i];
        for (int bit = 0; bit < 32; bit += 8) if (word >> bit & 128) word &= ~(255u << bit);
        words[i] = word;""",
    "round_to_e5m2": THREAD
    + """if (i >= n) return;
        const int top = halves[i] / 256, rest = halves[i] % 256;
        codes[i] = top + (rest > 128 || (rest == 128 && top % 2));""",
    "transpose_tile": """__shared__ float tile[32][32];
        const int x = threadIdx.x, y = threadIdx.y, top = 32 * blockIdx.y, left = 32 * blockIdx.x;
        if (top + y < rows && left + x < columns)
          tile[y][x ^ y] = in[(top + y) * columns + left + x];
        __syncthreads();
        if (left + y < columns && top + x < rows)
          out[(left + y) * rows + top + x] = tile[x][x ^ y];""",
    "scaled_tile": """for (int i = 0; i < 4; ++i) C[lane_id()][i] = 0;
        for (int step = 0; step < steps; ++step) {
          float piece[4] = {};
          mma_fp8(piece, A[step][lane_id()], B[step][lane_id()]);
          for (int i = 0; i < 4; ++i) C[lane_id()][i] += scales[step / 4] * piece[i];
        }""",
    "xor_by_and": """int ones[4] = {}, both[4] = {};
        const uint32_t all_a[4] = {~0u, ~0u, ~0u, ~0u}, all_b[2] = {~0u, ~0u};
        for (int step = 0; step < steps; ++step) {
          mma_and_popc(ones, A[step][lane_id()], all_b);
          mma_and_popc(ones, all_a, B[step][lane_id()]);
          mma_and_popc(both, A[step][lane_id()], B[step][lane_id()]);
        }
        for (int i = 0; i < 4; ++i) C[lane_id()][i] = ones[i] - 2 * both[i];""",
    "and_tile": """const int g = lane_group(), m = 2 * lane_member();
        const uint32_t a[4] = {A[g][m], A[g + 8][m], A[g][m + 1], A[g + 8][m + 1]};
        const uint32_t b[2] = {B[g][m], B[g][m + 1]};
        int c[4] = {};
        mma_and_popc(c, a, b);
        for (int i = 0; i < 4; ++i) C[g + i / 2 * 8][m + i % 2] = c[i];""",
}


@pytest.mark.nvrtc
@pytest.mark.parametrize("name", OTHER_KERNELS)
def test_a_kernel_in_another_style_passes(name):
    verdict = check_body(name, OTHER_KERNELS[name])
    assert verdict, verdict


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("name", "old", "new", "status"),
    [
        ("gather_columns", "swizzle<3, 0, 3>(8 * row + column)", "8 * row + (row + column) % 8",
         "passed"),
        ("load_fragment", "lane % 16, half = lane / 16", "lane & 15, half = lane > 15", "passed"),
        ("nearest_row", "min(best, __shfl_xor_sync(ALL_LANES, best, gap))",
         "__reduce_min_sync(ALL_LANES, best)", "passed"),
        ("ragged_distances", "& low_bits(k - bit)", "<< max(0, bit + 32 - k)", "passed"),
        ("fused_tiled", "[32][33]", "[32][35]", "passed"),
        ("fused_and", "distance >= threshold", "threshold - 1 < distance", "passed"),
        ("fused_tiled", ">= threshold", ">= 16 * words", "wrong"),
        ("fused_and", ">= threshold", ">= 16 * words", "wrong"),
        ("fused_and", ">= threshold", "> threshold", "wrong"),
        ("nearest_row", "best & 0xffff", "best & 0xff", "wrong"),
        ("block_sum", "__shared__ int", "__shared__ short", "wrong"),
    ],
)  # fmt: skip
def test_an_edit_of_the_solution_gets_its_verdict(name, old, new, status):
    verdict = check_edited(name, old, new)
    assert verdict.status == status, verdict


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("hamming", "differ = 0;", "differ;"),
        ("and_tile", "c[4] = {};", "c[4];"),
        ("xor_by_and", "c[4] = {};", "c[4];"),
        ("scaled_tile", "total[4] = {};", "total[4];"),
        ("scaled_tile", "piece[4] = {};", "piece[4];"),
        ("ragged_distances", "distance = 0;", "distance;"),
        ("fused_tiled", "distance = 0;", "distance;"),
        ("fused_and", "both[4][4] = {};", "both[4][4];"),
        ("fused_and", "bits = 0;", "bits;"),
        ("nearest_row", "distance = 0;", "distance;"),
        ("nearest_row", "best = 0x7fffffff;", "best;"),
        ("pack_nibbles", "const int high = 2 * i + 1 < n ? values[2 * i + 1] & 0xf : 0;",
         "int high; if (2 * i + 1 < n) high = values[2 * i + 1] & 0xf;"),
        ("block_sum", "sums[t] = t < n ? values[t] : 0;", "if (t < n) sums[t] = values[t];"),
    ],
)  # fmt: skip
def test_an_answer_that_reads_what_it_never_set_is_wrong(name, old, new):
    verdict = check_edited(name, old, new)
    assert verdict.status == "wrong" and "is not safe" in verdict.message, verdict


@pytest.mark.nvrtc
def test_an_atomic_on_an_output_that_was_never_set_is_explained():
    verdict = check_edited(
        "ragged_distances", "out[row * n + col] =", "atomicAdd(out + row * n + col, distance);"
    )
    assert verdict.status == "wrong" and "starts as rubbish" in verdict.message


@pytest.mark.parametrize(
    ("bms", "reason"),
    [((3, 3, 3), "columns=128, element_bits=16) gives Sw<3,3,3>, which leaves a 2-way conflict"),
     ((3, 0, 3), "the lowest 3 bits")],
)  # fmt: skip
def test_a_wrong_swizzle_is_told_its_first_fault(bms, reason):
    verdict = exercises.check("ldmatrix_swizzle", lambda columns, bits: lk.Swizzle(*bms))
    assert verdict.status == "wrong" and reason in verdict.message


def test_a_stub_never_holds_the_solution():
    def bare(x: int, y=2) -> int:
        # Multiply them.
        return x * y

    def short(x): return x + 1  # fmt: skip

    fields = {"title": "", "task": "", "hints": (), "judge": None, "mistakes": ()}
    assert python_exercise(bare, **fields).stub == "def bare(x: int, y=2) -> int:\n    return ...\n"
    assert python_exercise(short, **fields).stub == "def short(x):\n    return ...\n"
