"""Spin loops, fences, clusters and other corners, each right and wrong."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import labkit as lk
from labkit.sim import UnsupportedError
from tests.sim.asynchronous.specialised import FOLDER

pytestmark = pytest.mark.nvrtc

TRITON = Path(__file__).parents[2] / "data/simulator/triton_attention.ptx"


@cache
def kernel(name):
    return lk.Kernel(FOLDER / "corners.cu", name)


def kinds(simulation):
    return [problem.kind for problem in simulation.problems]


@pytest.mark.parametrize("shape", range(8))
def test_a_loop_that_waits_costs_nothing_and_a_hopeless_one_is_a_deadlock(shape):
    out = np.zeros(2, np.int32)
    assert kinds(kernel("spin").simulate(1, 64, (shape, 1, out), budget=5000)) == []
    assert out[0] == 5
    with pytest.raises(lk.KernelFault, match=r"(?s)Deadlock.*`b`, which has 1 of 2 arrivals"):
        kernel("spin").simulate(1, 64, (shape, 2, out), budget=5000)


@pytest.mark.parametrize(
    ("mode", "kind"), [(0, None), (1, "early read"), (2, "early refill"), (3, "overwritten copy")]
)
def test_threads_read_what_a_copy_brings(mode, kind):
    x, out = np.arange(128, dtype=np.int32).reshape(2, 64), np.zeros((2, 64), np.int32)
    assert kinds(kernel("reload").simulate(1, 64, (mode, x, out)))[-1:] == [kind] * bool(kind)
    assert np.array_equal(out, x[:, ::-1]) == (mode != 1)  # a copy lands as late as it may


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (0, []),
        (1, []),
        (2, ["missing proxy fence"]),
        (3, ["busy register"]),
        (4, ["misaligned tile"]),
    ],
)
def test_wgmma_on_what_the_threads_wrote(mode, expected):
    out = np.zeros(520, np.float32)
    assert set(kinds(kernel("by_hand").simulate(1, 128, (mode, 64, 64, out)))) == set(expected)
    assert (out == (96 if mode == 3 else 32)).all()


def test_unwritten_rows_matter_only_if_their_sums_are_kept():
    out = np.zeros(520, np.float32)
    assert kinds(kernel("by_hand").simulate(1, 128, (0, 11, 11, out))) == []
    for rows, kept_rows in ((11, 12), (7, 0)):  # by a copy; by a thread, for a column
        (problem,) = kernel("by_hand").simulate(1, 128, (0, rows, kept_rows, out)).problems
        assert problem.kind == "unwritten read" and "wgmma(d" in problem.place.text


@pytest.mark.parametrize(
    ("mode", "kind", "cure"),
    [
        (0, None, ""),
        (1, "absent block", "before the first such use"),
        (2, "exited block", "End the kernel with a cluster barrier"),
        (3, "race", "Arrive with .release"),
        (4, None, ""),
        (5, "race", "put a cluster barrier"),
    ],
)
def test_a_store_to_a_neighbour(mode, kind, cure):
    simulation = kernel("pair").simulate(2, 1, (mode, np.zeros(2, np.int32)))
    assert kinds(simulation) == [kind] * bool(kind)
    assert cure in str(simulation)


@pytest.mark.parametrize("mode", range(6))
def test_a_thread_must_wait_even_for_its_own_cp_async(mode):
    x, out = np.arange(64, dtype=np.int32), np.zeros(64, np.int32)
    simulation = kernel("own_copy").simulate(1, 64, (mode, x, out))
    assert kinds(simulation) == ["early read"] * (mode > 2)
    assert all("First wait on `landed[0]`" in each.detail for each in simulation.problems)
    assert_array_equal(out, x)


@pytest.mark.parametrize("by_wgmma", [False, True])
def test_tma_and_wgmma_must_not_read_before_a_cp_async_has_landed(by_wgmma):
    x = np.zeros(2048, np.int32)
    assert kinds(kernel("pass_on").simulate(1, 128, (True, by_wgmma, x, x.copy()))) == []
    (problem,) = kernel("pass_on").simulate(1, 128, (False, by_wgmma, x, x.copy())).problems
    assert problem.kind == "early read" and "cp.async.cg" in problem.other.text


def test_only_the_receiver_knows_when_a_copy_between_blocks_has_read_its_source():
    (problem,) = kernel("swap").simulate(2, 1, (False,)).problems
    assert problem.kind == "early refill" and "cluster barrier after its wait" in problem.detail
    assert kinds(kernel("swap").simulate(2, 1, (True,))) == []


def test_a_cluster_has_its_size():
    with pytest.raises(lk.KernelFault, match="Out of bounds"):
        kernel("pair").simulate(2, 1, (6, np.zeros(2, np.int32)))
    with pytest.raises(lk.LabkitError, match=r"clusters of \(2, 1, 1\) blocks"):
        kernel("pair").simulate(3, 1, (0, np.zeros(3, np.int32)))


@pytest.mark.parametrize(("mode", "expected"), [(0, []), (1, []), (2, ["race"])])
def test_a_flag_passes_on_what_a_barrier_or_a_whole_wait_has_ordered(mode, expected):
    values, flag, out = (np.zeros(64, np.int32) for _ in range(3))
    assert kinds(kernel("relay").simulate(2, 64, (mode, values, flag, out))) == expected
    assert_array_equal(out, np.arange(64)[::-1])


def test_warpgroups_cannot_take_more_registers_than_the_block_has():
    assert kinds(kernel("share_registers<232>").simulate(1, 384, ())) == []
    with pytest.raises(lk.KernelFault, match="for 240 registers a thread"):
        kernel("share_registers<240>").simulate(1, 384, ())


@pytest.mark.parametrize(
    ("on_hopper", "expected"), [("", 890), ("cp.async.bulk.commit_group;", 900)]
)
def test_the_build_is_hoppers_only_if_that_has_hoppers_instructions(on_hopper, expected):
    source = f"""__global__ void k(int* arch) {{
    #if __CUDA_ARCH__ >= 900
      asm volatile("{on_hopper}");
    #endif
      *arch = __CUDA_ARCH__;
    }}"""
    arch = np.zeros(1, np.int32)
    lk.Kernel(source, "k").simulate(1, 1, (arch,))
    assert arch[0] == expected


@pytest.mark.parametrize(
    "instruction",
    [
        "tensormap.replace.tile.global_address.global.b1024.b64 [%0], %0;",
        "cp.async.bulk.prefetch.tensor.3d.L2.global.im2col [%0, {0, 0, 0}], {0};",
    ],
)
def test_what_is_left_of_hopper_is_refused_by_name(instruction):
    source = f'__global__ void k(char* p) {{\n  asm volatile("{instruction}" :: "l"(p));\n}}'
    name = instruction.split()[0]
    with pytest.raises(UnsupportedError, match=f"does not run {name}, used at kernel.cu:2"):
        lk.Kernel(source, "k").simulate(1, 1, (None,))


@pytest.mark.parametrize("form", ["st.async.weak.{}.u32", "red.async.relaxed.cluster.{}.add.u32"])
def test_a_store_that_signals_needs_a_cluster(form):
    instruction = form.format("shared::cluster.mbarrier::complete_tx::bytes")
    source = f"""#include "{FOLDER / "wrappers.cuh"}"
    __global__ DIMS void k(u32* out) {{
      __shared__ u32 word;
      __shared__ u64 landed;
      init(landed, 1);
      word = 0;
      sync_cluster();
      expect(landed, 4);
      asm volatile("{instruction} [%0], 7, [%1];" ::"r"(at(&word)), "r"(at(&landed)) : "memory");
      wait(landed, 0);
      out[blockIdx.x] = word;
    }}"""
    out = np.zeros(2, np.uint32)
    with pytest.raises(lk.KernelFault, match="needs a cluster"):
        lk.Kernel(source.replace("DIMS", ""), "k").simulate(2, 1, (out,))
    for dims, cluster in [("__cluster_dims__(2)", None), ("__cluster_dims__(1)", None), ("", 1)]:
        out[:] = 0
        lk.Kernel(source.replace("DIMS", dims), "k").simulate(2, 1, (out,), cluster=cluster)
        assert out.tolist() == [7, 7]


def test_tritons_pipeline_for_attention():
    """TMA both ways, wgmma from registers and with B transposed, stmatrix and elect."""
    rng = np.random.default_rng(0)
    q, k, v = (rng.integers(-2, 3, (rows, 64)).astype(np.float16) for rows in (64, 320, 320))
    out = np.zeros((64, 64), np.float16)
    described = [(lk.TensorMap(x, (64, 64), 128), *x.shape, 64, 1) for x in (q, k, v, out)]
    args = (*(each for tensor in described for each in tensor), len(k), None, None)
    assert kinds(lk.Kernel(TRITON, "attn").simulate(1, 128, args, shared_bytes=40992)) == []
    assert_array_equal(out, (np.maximum(q.astype(np.float32) @ k.T, 0) @ v).astype(np.float16))
