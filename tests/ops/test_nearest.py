import dataclasses
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import labkit as lk
from labkit.cuda import current_gpu, to_cpu
from labkit.cuda.record import find_rung
from labkit.cuda.simulator.backend import SIMULATED_GPU, simulate
from labkit.ops.gemm.alignment import Rows
from labkit.ops.nearest import cpu, ladder, nearest_on, rung, rung_for
from labkit.ops.nearest.ladder import LADDER
from labkit.ops.nearest.rung import GROUP_SIZES, MAX_NEIGHBOURS, SearchRung

H100 = dataclasses.replace(SIMULATED_GPU, sm=90, multiprocessors=132)
KINDS = ("random", "equal", "falling", "clustered")


def operands(kind, m, n, bits):
    random = np.random.default_rng([m, n, bits])
    a, b = (random.integers(0, 2, (rows, bits), np.uint8) for rows in (m, n))
    if kind == "equal":
        b[:] = b[0]
    elif kind == "falling":
        a[:] = 0  # so the zeros past the end of b would be the nearest of all
        b[:] = np.arange(bits) < np.linspace(bits, 1, n)[:, None]
    elif kind == "clustered":
        b = a[np.arange(n) * m // n] ^ (random.random((n, bits)) < 0.02)
    return a, b


def packed(*matrices, device="cpu"):
    return [lk.pack(matrix, "uint1").to(device) for matrix in matrices]


def assert_nearest(found, a, b, k):
    a, b = a.astype(np.float32), b.astype(np.float32)
    distances = a.sum(axis=1)[:, None] + b.sum(axis=1) - 2 * a @ b.T
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    assert_array_equal(to_cpu(found.indices), indices)
    assert_array_equal(to_cpu(found.distances), np.take_along_axis(distances, indices, axis=1))
    assert (found.indices.dtype, found.distances.dtype) == (np.int64, np.int32)


def on_simulator(a, b, k, kernel="mma_and"):
    run = simulate(nearest_on, find_rung(LADDER, kernel), a, b, k)
    assert [problem for launch in run.launches for problem in launch.problems] == []
    return run.result


@pytest.fixture
def replan(monkeypatch):
    """Changes a name that plans depend on, and keeps those plans from other tests."""

    def change(name, value):
        monkeypatch.setattr(rung, name, value)
        SearchRung.plan.cache_clear()

    yield change
    SearchRung.plan.cache_clear()


@pytest.fixture(params=[each.name for each in LADDER])
def kernel(request):
    if not find_rung(LADDER, request.param).supports(current_gpu().sm):
        pytest.skip("this card lacks the rung")
    return request.param


VIEWS = [np.s_[::-1, 3:], np.s_[1::2, :128], np.s_[5:, ::2], np.s_[2:, :]]


def check_views(search, device):
    a, b = operands("random", 9, 150, 256)
    x, y, y_transposed = packed(a, b, b.T, device=device)
    for view in VIEWS:
        assert_nearest(search(x[view], y[view], 5), a[view], b[view], 5)
    assert_nearest(search(x, y_transposed.T, 5), a, b, 5)


# ---- The CPU


@settings(max_examples=60)
@given(
    st.sampled_from(KINDS), st.integers(1, 9), st.integers(1, 90), st.integers(1, 200), st.data()
)
def test_the_cpu_agrees_with_a_stable_sort_in_blocks_of_any_size(kind, m, n, bits, data):
    a, b = operands(kind, m, n, bits)
    k = data.draw(st.integers(1, n))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "_BITS_AT_ONCE", bits * data.draw(st.integers(3, 100)))
        assert_nearest(lk.nearest(*packed(a, b), k), a, b, k)


def test_the_cpu_takes_views():
    check_views(lk.nearest, "cpu")


def test_the_cpus_memory_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr(cpu, "_PAIRS_AT_ONCE", 2**16)
    peaks = []
    for n in (5_000, 50_000):
        a, b = packed(*operands("equal", 64, n, 64))
        tracemalloc.start()
        lk.nearest(a, b, 10)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("m", "bits"), [(0, 8), (3, 0)])
def test_no_queries_and_no_bits(device, m, bits):
    a, b = operands("random", m, 6, bits)
    assert_nearest(lk.nearest(*packed(a, b, device=device), 4), a, b, 4)


@pytest.mark.parametrize(
    ("k", "message"),
    [
        (0, "from 1 to 1,024"),
        (-1, "from 1 to 1,024"),
        (MAX_NEIGHBOURS + 1, "from 1 to 1,024"),
        (7, "b has only 6"),
        (2.5, "k"),
        (None, "k"),
    ],
)
def test_a_wrong_k_is_refused(k, message):
    with pytest.raises(lk.LabkitError, match=message):
        lk.nearest(*packed(*operands("random", 2, 6, 8)), k)


def test_wrong_operands_and_kernels_are_refused():
    a, b = packed(*operands("random", 2, 6, 8))
    for arguments, message in (
        ((a.unpack(), b, 1), "never guesses"),
        ((a, b[:, :7], 1), "same length"),
        ((a[0], b, 1), "must be a matrix"),
        ((a, b[:0], 1), "b has only 0"),
        ((a, b, 1, "fast"), 'Choose from "mma_xor"'),
    ):
        with pytest.raises(lk.LabkitError, match=message):
            lk.nearest(*arguments)


# ---- Plans


def test_few_queries_take_the_rung_that_reads_b_once():
    assert rung_for(16, None, H100) is ladder.MMA_AND
    assert rung_for(1024, None, H100) is rung_for(1, "wgmma", H100) is ladder.WGMMA


def test_an_older_card_gets_a_rung_that_it_has():
    turing = dataclasses.replace(H100, sm=75)
    assert rung_for(1024, None, turing) is ladder.MMA_XOR
    with pytest.raises(lk.LabkitError, match="needs sm_90"):
        rung_for(1024, "wgmma", turing)


@pytest.mark.parametrize(("m", "n"), [(1, 1), (1024, 2**20), (10**5, 10**6), (30, 10**9)])
def test_the_workspace_is_bounded_and_every_query_has_a_block(m, n):
    a, b = (Rows(height, 1024, 1024, True) for height in (m, n))
    plan = ladder.WGMMA.plan(a, b, 1, H100)
    assert plan is ladder.WGMMA.plan(a, b, 1, H100)
    assert sum(plan.workspace.values()) <= rung.MAX_MINIMA_BYTES + 4 * n
    assert sum(each.blocks for each in plan.launches if each.kernel.record is rung.SELECT) == m


# ---- The simulator. tests/sim/portable_cases.py has each kernel's plainest case.


@pytest.mark.nvrtc
@pytest.mark.parametrize("kind", KINDS)
def test_simulated_with_more_groups_than_the_list_holds(kind):
    a, b = operands(kind, 2, 32 * 600 + 5, 100)
    assert_nearest(on_simulator(*packed(a, b), 20), a, b, 20)


@pytest.mark.nvrtc
@pytest.mark.parametrize(("n", "k"), [(1, 1), (33, 33), (1500, 128), (1100, MAX_NEIGHBOURS)])
def test_simulated_at_the_ends_of_k(n, k):
    a, b = operands("falling", 1, n, 70)
    assert_nearest(on_simulator(*packed(a, b), k), a, b, k)


@pytest.mark.nvrtc
def test_simulated_in_batches_with_large_groups(replan):
    replan("GROUP_SIZES", (128,))
    replan("MAX_MINIMA_BYTES", 2 * 6 * 4)
    a, b = operands("clustered", 5, 700, 130)
    assert_nearest(on_simulator(*packed(a, b), 3), a, b, 3)


@pytest.mark.nvrtc
def test_simulated_views():
    check_views(on_simulator, "cpu")


# ---- The GPU


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("m", "n", "bits", "k"),
    [(1, 1, 1, 1), (17, 3001, 1000, 128), (131, 777, 3100, 10), (3, 1100, 77, MAX_NEIGHBOURS)],
)
def test_ragged_shapes_on_the_gpu(kernel, m, n, bits, k):
    for kind in KINDS:
        a, b = operands(kind, m, n, bits)
        assert_nearest(lk.nearest(*packed(a, b, device="gpu"), k, kernel), a, b, k)


@pytest.mark.gpu
@pytest.mark.parametrize("group_rows", GROUP_SIZES)
def test_each_group_size_on_the_gpu(kernel, replan, group_rows):
    """Each block of the Hopper rung takes enough tiles to go round its rings."""
    replan("GROUP_SIZES", (group_rows,))
    a, b = operands("random", 130, 90_001, 40)
    assert_nearest(lk.nearest(*packed(a, b, device="gpu"), 3, kernel), a, b, 3)


@pytest.mark.gpu
def test_batches_on_the_gpu(kernel, replan):
    replan("MAX_MINIMA_BYTES", 300 * 32 * 4)
    a, b = operands("clustered", 600, 1000, 300)
    assert_nearest(lk.nearest(*packed(a, b, device="gpu"), 7, kernel), a, b, 7)


@pytest.mark.gpu
def test_views_on_the_gpu(kernel):
    check_views(lambda a, b, k: lk.nearest(a, b, k, kernel), "gpu")
