"""Reads of variables that were never set, whatever the optimiser makes of them."""

import numpy as np
import pytest

from labkit import Kernel
from labkit.sim import KernelFault

pytestmark = pytest.mark.nvrtc

HEAD = """#include <cuda_fp16.h>
struct Pair { int a, b; }; struct __align__(16) Padded { double d; char c; };
struct Sum { int total; __device__ Sum() {} }; __device__ void add(int& v, int x) { v += x; }
template <typename T, int N> struct Row { T at[N]; };
__device__ int if_small(int x) { if (x < 3) return 7 * x; }
__device__ __noinline__ int twice(int x) { return 2 * x; }
__global__ void k(int* y, int n) { const int t = threadIdx.x; __shared__ int s[64];
"""  # so a body starts at line 8


def simulate(body, n=3):
    return Kernel(f"{HEAD}{body}\n}}", "k").simulate(1, 64, (np.ones(512, np.int32), n))


@pytest.mark.parametrize(
    ("declaration", "initial", "use"),
    [
        ("int v", "0", "for (int j = 0; j < n; j++) v += y[64 + j]; y[t] = v;"),
        ("int v[4]", "{}", "for (int j = 0; j < n; j++) v[j % 4] += y[64 + j]; y[t] = v[0];"),
        ("int v[4]", "{}", "for (int j = 0; j < 4; j++) v[j] += y[64 + j]; y[t] = v[0] + v[3];"),
        ("int v[300]", "{}", "v[t] = 1; y[t] = v[t + n];"),
        ("int v", "0", "y[t] = v * 2;"),
        ("int w = 0, v", "0", "if (t < 9) v = 5; y[t] = v + w;"),
        ("unsigned long long v", "0", "v |= 1 << t; y[t] = v;"),
        ("float v", "0", "for (int j = 0; j < n; j++) if (y[64 + j] > v) v = j, y[t] = j;"),
        ("bool v", "false", "if (t == 5) v = true; if (v) y[t] = 2;"),
        ("__half v", "0", "y[t] = __hadd(v, __half(n));"),
        ("Pair v", "{}", "v.a = t; ((Pair*)y)[t] = v;"),
        ("Row<int, 2> v", "{}", "v.at[0] = t; y[t] = v.at[0] + v.at[1];"),
        ("int v", "0", "add(v, t); y[t] = twice(v);"),
        ("int v", "0", "if (t == 1) v = n; y[t] = __shfl_sync(~0u, v, 0);"),
        ("[[maybe_unused]] int v", "0", "y[t] = v + t;"),
        ("int a{1}, v", "0", "y[t] = a + (v & 1);"),
        ("int v", "0", "atomicAdd(y, v);"),
        ("int v", "0", 'if (t == 0) printf("%d", v);'),
        ("for (int v", "0", "v < n; v++) y[t] += n;"),
        ("for (int j = 0; j < n; j++) { int v", "0", "if (j == 0) v = n; y[t] += v; }"),
    ],
)
def test_a_variable_that_is_read_before_it_is_set(declaration, initial, use):
    (problem, *_) = simulate(f"{declaration};\n{use}").unwritten_reads
    assert "read before it is set" in problem.detail
    assert "300" in declaration or "`v` (declared at kernel.cu:8)" in problem.detail
    assert simulate(f"{declaration} = {initial};\n{use}").problems == ()


@pytest.mark.parametrize(
    "body",
    [
        "int v; if (t % 32 == 0) v = y[64]; y[t] = __shfl_sync(~0u, v, 0);",
        "int v; if (t < n) v = y[64 + t]; __syncthreads(); if (t < n - 1) y[t] = v;",
        "int v; for (int j = 0; j < n; j++) { if (j) y[t] += v; v = y[64 + j]; }",
        "int v; for (int j = 0; j < n; j++) v = j == 0 || y[64 + j] > v ? y[64 + j] : v; y[t] = v;",
        "unsigned v; for (int j = 0; j <= n; j++) v = v << 8 | y[64 + j]; y[t] = v;",
        "int v[8]; for (int j = 0; j < n; j++) v[j] = t; y[t] = v[t % n];",
        "union { int i; char c[4]; } u; for (int j = 0; j <= n; j++) u.c[j] = t; y[t] = u.i;",
        "Padded p; p.d = t; p.c = n; ((Padded*)y)[t] = p;",
        "Padded p[4]; for (int j = 0; j < n; j++) p[j].d = p[j].c = t; ((Padded*)y)[t] = p[t % n];",
        "Pair p = {t, n}; auto a = p.a; int b = sizeof(b), c, d = c = 2; y[t] = a + b + c + d;",
        "#define TWICE for (int j = 0; j < 2; j++)\nTWICE n = n + t; y[t] = n + if_small(t % 3);",
        "auto f = [](int x) { if (x < 64) return 7 * x; }; y[t] = f(t);",
        "__half2 h; h.x = t; h.y = n; ((__half2*)y)[t] = h;",
        "switch (n) { case 2: int v; v = t; y[t] = v; break; default: y[t] = 1; }",
        "struct L { int m; }; L l; auto f = [&] { int v; v = n; return v; }; y[t] = l.m = f();",
        "#define SHARED __shared__ int\nSHARED tile[64]; tile[t] = n; y[t] = tile[t]; n * t;",
    ],
)
def test_a_variable_that_is_set_in_time_is_no_problem(body):
    simulation = simulate(body)
    assert simulation.problems == simulation.notes == ()


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("int v, w = v + t; y[t] = w;", "`v`"),
        ("int v = v + t; y[t] = v;", "`v`"),
        ("y[t] = if_small(t);", "no `return`"),
    ],
)
def test_other_ways_to_read_what_was_never_set(body, name):
    (problem,) = simulate(body).problems
    assert name in problem.detail


def test_a_member_that_no_constructor_sets():
    body = "Sum sum; for (int j = 0; j < n; j++) sum.total += y[64 + j];\ny[t] = sum.total;"
    assert [problem.line for problem in simulate(body).unwritten_reads] == [9]


def test_a_variable_in_a_header(tmp_path):
    (tmp_path / "sum.cuh").write_text("__device__ int f(int x) {\n  int v;\n  return v & x;\n}")
    (tmp_path / "k.cu").write_text('#include "sum.cuh"\n__global__ void k(int* y) { *y = f(*y); }')
    (problem,) = Kernel(tmp_path / "k.cu", "k").simulate(1, 1, (np.ones(1, np.int32),)).problems
    assert problem.line == 2 and "`v` (declared at sum.cuh:2)" in problem.detail


def test_a_header_may_define_a_macro_for_shared_memory(tmp_path):
    (tmp_path / "shared.cuh").write_text("#define SHARED \\\n  __shared__ int\n")
    kernel = "__global__ void k(int* y) { SHARED s[2]; s[*y] = 1; y[1] = s[y[1]]; }"
    (tmp_path / "k.cu").write_text(f'#include "shared.cuh"\n{kernel}')
    assert Kernel(tmp_path / "k.cu", "k").simulate(1, 1, (np.ones(2, np.int32),)).problems == ()


def test_a_fault_names_the_unset_pointer_behind_it():
    with pytest.raises(KernelFault, match=r"`p` .* read before it is set"):
        simulate("int* p; y[t] = *p;")


@pytest.mark.parametrize(
    ("body", "guard", "kind"),
    [
        (
            """__shared__ int carry; int sum = 0; for (int j = 0; j < n; j++) {
              if (GUARD) sum += carry; __syncthreads(); if (t == j) carry = j; __syncthreads(); }
            y[t] = sum;""",
            "j > 0",
            "unwritten read",
        ),
        (
            """__shared__ int sums[4]; if (t < n - 1) sums[t] = t; __syncthreads(); int v = 0;
            for (int j = 0; j < 4; j++) if (GUARD) v += sums[j]; y[t] = v;""",
            "j <= t / 32",
            "unwritten read",
        ),
        (
            """__shared__ int4 w[64]; w[t].x = w[t].y = w[t].z = n; __syncthreads();
            int4 v = w[63 - t]; y[t] = v.x + v.y + v.z + (GUARD ? v.w : 0);""",
            "false",
            "unwritten read",
        ),
        (
            "if (t >= n) return; int v = __shfl_down_sync(7, t, 1); y[t] = GUARD ? v : 0;",
            "t + 1 < n",
            "undefined shuffle",
        ),
    ],
)
def test_garbage_is_a_problem_only_once_it_is_used(body, guard, kind):
    assert simulate(body.replace("GUARD", guard)).problems == ()
    assert {problem.kind for problem in simulate(body.replace("GUARD", "true")).problems} == {kind}


def test_garbage_is_blamed_on_the_read_that_was_used():
    body = "if (t < n) s[t] = t; __syncthreads(); int v = s[t];\ny[t] = t == 9 ? v : n;"
    (problem,) = simulate(body).problems
    assert problem.line == 8 and "thread 9 of block 0 reads byte 36 of s" in problem.detail


@pytest.mark.parametrize("members", ["double v; int i;", "float v; short i;", "double v; char i;"])
def test_a_structs_padding_may_be_copied_within_a_shared_array(members):
    body = f"""struct Best {{ {members} }}; __shared__ Best best[64]; best[t].v = t; INDEX
      for (int gap = 32; gap; gap /= 2) {{ __syncthreads();
        if (t < gap && best[t + gap].v > best[t].v) best[t] = best[t + gap]; }}
      if (t == 0) y[0] = best[0].i;"""
    assert simulate(body.replace("INDEX", "best[t].i = t;")).problems == ()
    assert simulate(body.replace("INDEX", "")).unwritten_reads
    assert simulate(body.replace("INDEX", "if (t < 63) best[t].i = t;")).unwritten_reads
