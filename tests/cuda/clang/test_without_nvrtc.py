"""With clang for a compiler, a kernel gets the same verdicts, lines and counts."""

import numpy as np
import pytest

import labkit as lk
from labkit import exercises
from labkit.errors import CompileError, UnavailableError
from labkit.magic import kernels_in_cell

# The last of each lesson, which is its hardest.
CUDA_EXERCISES = [
    exercise
    for lesson in exercises.by_lesson().values()
    for exercise in [each for each in lesson if each.language == "cuda"][-1:]
]


def simulate(body, head=""):
    source = f"{head}__global__ void k(int* y, int n) {{ const int t = threadIdx.x;\n{body}\n}}"
    return lk.Kernel(source, "k").simulate(1, 64, (np.ones(512, np.int32), 3))


def check(exercise, cell):
    return exercise.check(kernels_in_cell("", cell.partition("\n")[2])[exercise.name])


@pytest.mark.parametrize("exercise", CUDA_EXERCISES, ids=lambda each: each.name)
def test_an_exercise_can_be_checked(exercise):
    verdict = check(exercise, exercise.solution)
    assert verdict.status == "passed", verdict


@pytest.mark.parametrize("exercise", CUDA_EXERCISES[::4], ids=lambda each: each.name)
def test_a_mistake_is_caught(exercise):
    verdict = check(exercise, exercise.solution.replace(*exercise.mistakes[0]))
    assert verdict.status in ("wrong", "costly") and "did not compile" not in verdict.message


@pytest.mark.parametrize(
    ("body", "kind", "line"),
    [
        ("__shared__ int s[64];\ns[t] = n;\ny[t] = s[63 - t];", "race", 4),
        ("int v;\nfor (int j = 0; j < n; j++) v += y[64 + j]; y[t] = v;", "unwritten read", 3),
        ("__shared__ int s[64];\ny[t] = s[t];", "unwritten read", 3),
    ],
)
def test_the_optimiser_hides_no_mistake(body, kind, line):
    assert (kind, line) in [(each.kind, each.line) for each in simulate(body).problems]


def test_an_unset_pointer_faults():
    with pytest.raises(lk.KernelFault, match=r"`p` .* read before it is set"):
        simulate("int* p; y[t] = *p;")


def test_an_access_in_a_header_counts_at_the_line_that_calls_it(tmp_path):
    folder = tmp_path / "my café"
    folder.mkdir()
    (folder / "get.cuh").write_text("__device__ int get(const int* x) {\n  return *x;\n}")
    kernel = "__global__ void k(int* y) {\n  y[0] = 1;\n  y[1] = get(y + 9);\n}"
    (folder / "k.cu").write_text(f'#include "get.cuh"\n{kernel}')
    with pytest.raises(lk.KernelFault, match=r"k.cu:4 `y\[1\] = .*` \(in get.cuh:2\)"):
        lk.Kernel(folder / "k.cu", "k").simulate(1, 1, (np.ones(2, np.int32),))


def test_a_load_that_leaves_its_loop_keeps_its_line():
    run = simulate("int v = 0;\nfor (int j = 0; j < n; j++)\n  v = v * v + y[99];\ny[t] = v;")
    assert [site.line for site in run.sites(op="load")] == [4]


def test_a_struct_moves_in_one_piece():
    run = simulate("((int4*)y)[t] = ((int4*)y)[t + 64];")
    assert [site.width for site in run.sites()] == [16, 16]


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    "reads",
    [
        "s[4 * t] + s[4 * t + 1] + s[4 * t + 2] + s[4 * t + 3]",
        "s[4 * t] + s[4 * t + 2]",
        "s[2 * t] + s[2 * t + 1]",
        "s[(n + 1) * t] + s[(n + 1) * t + 1]",  # aligned, though nothing proves it
        "((int4*)s)[t].z",
    ],
)
def test_shared_accesses_are_merged_as_by_the_assembler(reads, monkeypatch):
    body = f"""__shared__ __align__(16) int s[256];
      for (int j = 0; j < 4; j++) s[64 * j + t] = y[t] + j; __syncthreads(); y[t] = {reads};"""
    predicted = simulate(body).sites(space="shared")
    monkeypatch.undo()
    real = simulate(body).sites(space="shared")
    assert [(s.op, s.width, s.cost) for s in predicted] == [(s.op, s.width, s.cost) for s in real]


def test_a_predicted_merge_is_called_one():
    run = simulate("__shared__ int s[128]; s[2 * t] = n; s[2 * t + 1] = t;")
    assert "has predicted which shared accesses of line 2" in run.notes[0]


def test_warnings_and_errors_name_their_lines():
    (warning,) = lk.Kernel("__global__ void k() {\n  int spare;\n}", "k").warnings()
    assert warning.startswith("kernel.cu(2): warning: unused variable 'spare'\n    int spare;")
    with pytest.raises(CompileError, match=r"kernel.cu\(2\): error: .* identifier 'z'"):
        simulate("y[t] = z;")


@pytest.mark.parametrize(
    ("head", "body", "cause"),
    [
        ("#include <cub/cub.cuh>\n", "", "has no NVRTC"),
        ("", "y[t] = lgammaf(n);", "has no NVRTC"),
        ("", "y[t] = __shfl_down(n, 1);", "Add _sync and a mask"),
        ("__device__ int elsewhere();", "y[t] = elsewhere();", "links nothing"),
        ("", "__shared__ int s[13000]; s[t] = n; y[t] = s[n];", "too much shared"),
    ],
)
def test_what_is_lacking_is_refused_with_the_cause(head, body, cause):
    with pytest.raises(CompileError, match=cause):
        simulate(body, head)


def test_a_constant_may_call_a_device_function_of_a_header():
    head = '#include "common/types.cuh"\nconstexpr int TURNS = ceil_div(9, 2);\n'
    assert not simulate("static_assert(TURNS == 5);", head).problems


def test_a_long_zeroed_array_stays_in_registers():
    """In local memory, a wgmma's sums would seem to be read while it runs."""
    source = """struct Sums { int at[128] = {}; __device__ Sums() {} };
    __global__ void k(int* y) {
      Sums sums;
      #pragma unroll
      for (int i = 0; i < 128; ++i) asm volatile("add.s32 %0, %0, 1;" : "+r"(sums.at[i]));
    }"""
    assert ".local" not in lk.Kernel(source, "k").ptx()


def test_machine_code_is_refused_kindly():
    kernel = lk.Kernel("__global__ void k() {}", "k")
    assert ".target sm_75" in kernel.ptx("sm_75")
    for method in (kernel.sass, kernel.resources):
        with pytest.raises(UnavailableError, match=r"`simulate\(\)` work without it"):
            method()


def test_a_program_with_host_code_and_templates():
    program = """#include <cmath>
    #include <cstdio>
    #include <cuda_runtime.h>
    namespace ops { template <class T> __global__ void root(T* x) { *x = std::sqrt(*x); } }
    template <int N> __global__ void unused() {}
    extern "C" __global__ void lane(uint32_t* x) { asm("mov.u32 %0, %laneid;" : "=r"(*x)); }
    int main() { float* x; cudaMalloc(&x, 4); ops::root<<<1, 1>>>(x); printf("done"); }"""
    assert {each.name for each in lk.kernels_in(program)} == {"root", "lane", "unused"}
    for name, dtype in [("root", np.float32), ("root<double>", np.float64)]:
        x = np.full(1, 9, dtype)
        lk.Kernel(program, name).simulate(1, 1, (x,))
        assert x[0] == 3
    with pytest.raises(lk.LabkitError, match="points to unsigned int"):
        lk.Kernel(program, "lane").simulate(1, 1, (np.ones(1),))


def test_options_are_translated_or_refused():
    source = "__global__ void k(float* x) { x[0] = x[0] * x[1] + x[2]; }"
    assert "fma" in lk.Kernel(source, "k", options="-O3 -lineinfo").ptx()
    assert "fma" not in lk.Kernel(source, "k", options="-fmad=false").ptx()
    with pytest.raises(lk.LabkitError, match="--restrict is an option of nvcc"):
        lk.Kernel(source, "k", options="--restrict").ptx()
