"""Order that barriers, fences, flags and locks do and do not give."""

import numpy as np
import pytest

from labkit import Kernel
from labkit.bench.on_cpu import peak_bytes

pytestmark = pytest.mark.nvrtc

HEAD = """__global__ void k(int* y, int n) {
  __shared__ int s[64]; const int t = threadIdx.x, b = blockIdx.x; volatile int* v = y;
"""


def simulate(body, grid=1, n=3, block=64):
    y = np.zeros(4096, np.int32)
    return Kernel(f"{HEAD}{body}\n}}", "k").simulate(grid, block, (y, n)), y


def races(body, **options):
    return simulate(body, **options)[0].races


@pytest.mark.parametrize("grid", [1, 2])
def test_an_idle_block_lends_nobody_its_barrier(grid):
    body = """if (b == 0) { s[t] = t; for (int j = 0; j < n; j++) atomicAdd(y + 99, j);
      y[t] = s[63 - t]; } __syncthreads();"""
    assert len(races(body, grid=grid, n=500)) == 1


@pytest.mark.parametrize(
    "body",
    [
        "s[t] = t; __threadfence(); y[t] = s[63 - t]; atomicAdd(y + 100, 1);",
        "s[t] = t; __threadfence(); y[t] = atomicAdd(y + 100, 1) + s[63 - t];",
        # Each of these waits, but for the wrong thing.
        """if (t == 0) { s[0] = n; __threadfence(); v[1] = 1; } if (t == 1) v[2] = 1;
           if (t == 32) { while (!v[2]); __threadfence(); y[0] = s[0]; }""",
        """if (t == 0) { __threadfence(); s[0] = n; v[1] = 1; }
           if (t == 32) { while (!v[1]); __threadfence(); y[0] = s[0]; }""",
        """if (t == 1) s[0] = n; if (t == 0) { __threadfence(); v[1] = 1; }
           if (t == 32) { while (!v[1]); __threadfence(); y[0] = s[0]; }""",
        """if (t == 0) { s[0] = n; __threadfence(); atomicAdd(y + 1, 1); }
           if (t == 32) { atomicAdd(y + 1, 1); __threadfence(); y[0] = s[0]; }""",
    ],
)
def test_a_fence_orders_only_through_a_flag_that_the_other_thread_reads(body):
    assert races(body)


@pytest.mark.parametrize(
    "body",
    [
        "*v = *v + 1;",
        "if (t == 0) *v = *v + 1; __syncwarp(); if (t == 32) *v = *v + 2;",
        "if (*v < 100) *v = *v + 1;",
        "if (t > *v) *v = t;",
        "v[t] = t; y[64 + t] = v[63 - t];",
        """asm volatile("ld.relaxed.gpu.b32 %0, [%1];" : "=r"(n) : "l"(y) : "memory");
           asm volatile("st.relaxed.gpu.b32 [%1], %0;" :: "r"(n + 1), "l"(y) : "memory");""",
        "volatile int* w = s; w[t] = t; __syncthreads(); if (t < 16 && w[t + 1] > w[t]) w[t] = n;",
    ],
)
def test_volatile_is_no_atomic_and_no_barrier(body):
    assert races(body)


@pytest.mark.parametrize(
    "body",
    [
        "if (!*v) *v = 1;",
        "if (t == 0) *v = n; else while (!*v);",
        """volatile int* w = s; if (t == 0) w[1] = 0; __syncthreads();
           if (t == 32) { s[0] = n; __threadfence_block(); w[1] = 1; }
           if (t == 0) { while (!w[1]); __threadfence_block(); y[0] = s[0]; }""",
        # Order carries on through a second flag, and through a warp's meeting.
        """if (t == 0) { s[0] = n; __threadfence(); v[1] = 1; }
           if (t == 1) { while (!v[1]); __threadfence(); v[2] = 1; }
           if (t == 32) while (!v[2]); __syncwarp(); if (t == 33) y[0] = s[0];""",
        """if (t == 1) s[0] = n; __syncwarp(); if (t == 0) { __threadfence(); v[1] = 1; }
           if (t == 32) { while (!v[1]); y[0] = s[0]; }""",
        # A ticket lock.
        """int ticket = atomicAdd(y + 1, 1); while (v[2] != ticket);
           __threadfence(); y[0] += t; __threadfence(); v[2] = v[2] + 1;""",
    ],
)
def test_a_flag_that_is_waited_for_gives_order(body):
    assert simulate(body, block=34)[0].problems == ()


LAST_BLOCK = """__shared__ bool is_last; {publish}
  if (t == 0) is_last = atomicAdd(y + 1, 1) == gridDim.x - 1; __syncthreads();
  if (is_last) for (int j = t; j < 2 * gridDim.x; j += 64) atomicAdd(y, y[8 + j]);"""


@pytest.mark.parametrize(
    ("publish", "is_right"),
    [
        ("if (t == 0) y[8 + 2 * b] = 2, __threadfence();", True),
        ("if (t >= 62) y[2 * b + t - 54] = 1; __threadfence(); __syncthreads();", True),
        ("if (t >= 62) y[2 * b + t - 54] = 1; __syncthreads(); if (t == 0) __threadfence();", True),
        ("if (t == 0) y[8 + 2 * b] = 2;", False),
        ("if (t == 0) y[8 + 2 * b] = 2, __threadfence_block();", False),
        ("if (t >= 62) y[2 * b + t - 54] = 1; __threadfence();", False),
        ("if (t == 0) { y[8 + 2 * b] = 2; if (b != 7) __threadfence(); }", False),
    ],
)
def test_a_last_block_reduction(publish, is_right):
    simulation, y = simulate(LAST_BLOCK.format(publish=publish), grid=300)
    assert y[0] == 600
    assert bool(simulation.problems) != is_right


@pytest.mark.parametrize(
    ("then", "is_right"),
    [
        ("if (is_last && t == 0) y[1] = 0;", True),
        ("__syncthreads(); if (is_last) y[64 + t] = y[1];", True),
        ("if (t == 0 && (is_last || b == 0)) y[1] = 0;", False),
        ("__syncthreads(); y[64 + 64 * b + t] = is_last + y[1];", False),
    ],
)
def test_only_the_last_block_may_touch_the_counter(then, is_right):
    body = """__shared__ bool is_last;
      if (t == 0) is_last = atomicAdd(y + 1, 1) == gridDim.x - 1; __syncthreads();"""
    assert bool(races(body + then, grid=40)) != is_right


def test_the_block_with_the_last_number_need_not_see_the_final_count():
    body = """int slot = atomicAdd(y, 1); if (slot < n) y[8 + slot] = t; __syncthreads();
      if (t == 0 && b == gridDim.x - 1) y[1] = y[0];"""
    assert races(body, grid=3)


@pytest.mark.parametrize(
    ("lock", "acquire", "release", "advice"),
    [
        ("y + 1", "__threadfence();", "__threadfence();", None),
        ("y + 1", "__threadfence();", "", "before it is set or released"),
        ("y + 1", "", "__threadfence();", "after the flag is read or the lock is taken"),
        ("y + 1 + b % 2", "__threadfence();", "__threadfence();", "Blocks run in any order"),
    ],
)
def test_a_lock(lock, acquire, release, advice):
    body = f"""if (t == 0) {{ while (atomicCAS({lock}, 0, 1)); {acquire}
      y[0] += b; {release} atomicExch({lock}, 0); }}"""
    found = races(body, grid=20)
    assert advice in found[0].detail if advice else not found


def test_a_plain_read_may_meet_a_compare_and_swap_only_to_prepare_one():
    loop = "int old = *y, guess; do old = atomicCAS(y, guess = old, old + 2); while (old != guess);"
    assert not races(loop, grid=3)
    assert not races("if (y[t % 4] == 0) atomicCAS(y + t % 4, 0, t + 1);", grid=3)
    assert races("atomicCAS(y, 0, t + 1); y[8 + t] = y[n - 3];")


def test_one_atomic_among_many_can_race_with_a_read():
    body = """if (t < 2 || t == 32) atomicAdd(y, 1); __syncwarp();
      if (t == 0) atomicAdd(y, 1), y[1] = y[n - 3];"""
    assert races(body)


def test_races_are_the_same_when_memory_is_sifted_in_pieces(monkeypatch):
    body = (
        "y[64 * b + t] += t;\n__syncthreads(); y[64 * b + (t ^ 1)] += 1;\nif (!b) y[t + 999] = n;"
    )
    whole = {frozenset((race.line, race.other.line)) for race in races(body, grid=40)}
    monkeypatch.setattr("labkit.sim.ordering.touches._CELLS_AT_ONCE", 500)
    monkeypatch.setattr("labkit.sim.ordering.touches._TOUCHES_AT_ONCE", 300)
    assert (
        {frozenset((race.line, race.other.line)) for race in races(body, grid=40)} == whole != set()
    )


def test_an_update_in_place_takes_little_memory():
    kernel = Kernel("__global__ void k(int* y) { y[256 * blockIdx.x + threadIdx.x] += 3; }", "k")
    y = np.zeros(2**20, np.int32)
    kernel.simulate(1, 256, (y,))
    # At this rate the largest launch, of 2^24 threads, takes under 2 GB.
    assert peak_bytes(lambda: kernel.simulate(y.size // 256, 256, (y,))) < 110 * y.size


@pytest.mark.parametrize(
    ("body", "right", "racy"),
    [
        (
            """__shared__ int best; if (t == 0) best = 0; for (int j = 0; j < n; j++) {
              int x = y[64 * j + t]; if (GUARD && x >= best) best = x + 1; }
            __syncthreads(); y[999 + t] = best;""",
            "t == 0",
            "t < 2",
        ),
        (
            """__shared__ int sum; int x = y[t]; if (t == 31) sum = x; __syncwarp();
            if (GUARD) x += sum; y[t] = x;""",
            "t < 32",
            "t < 33",
        ),
        (
            """__shared__ int2 w; int x = 0; if (t == 0) w = {0, 0}; for (int j = 0; j < n; j++) {
              if (t == 0) (&w.x)[j & 1] = j; __syncthreads(); x += GUARD ? w.y : w.x; }
            y[t] = x;""",
            "j & 1",
            "!(j & 1)",
        ),
    ],
)
def test_a_load_that_the_compiler_hoists_races_only_if_it_is_used(body, right, racy):
    assert simulate(body.replace("GUARD", right), n=7)[0].problems == ()
    assert races(body.replace("GUARD", racy), n=7)


def test_each_racy_scalar_of_a_sum_is_reported():
    body = "__shared__ int p, q; if (t == 0) p = n, q = y[0];\nint x = p;\nx *= q;\ny[1 + t] = x;"
    assert {race.other.line for race in races(body)} | {race.line for race in races(body)} == {
        3,
        4,
        5,
    }
