import gc
import json
from pathlib import Path

import numpy as np
import pytest

import labkit as lk
from labkit.analysis.coalescing import SectorReport
from labkit.ops.bank_probe import random_requests
from labkit.ops.gemm.simulated import (
    simulate_gemm_b1,
)
from labkit.ops.simulated import simulate_transpose
from labkit.paths import DOCS_DIR
from labkit.sim.costs.async_copies import count_copy_sectors, count_copy_wavefronts
from labkit.sim.costs.wavefronts import count_wavefronts
from labkit.sim.threads import Threads
from tests.sim.learner_cases import kernel

DATA = Path(__file__).parents[1] / "data"
X = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)


def counted(addresses, width, op):
    row = np.array([[-1 if address is None else address for address in addresses]])
    return tuple(int(each[0]) for each in count_wavefronts(row, width, op))


def test_wavefronts_are_those_measured_on_an_h100():
    lines = (DATA / "banks/banks_h100.jsonl").read_text().splitlines()
    for measured in map(json.loads, lines):
        request = lk.bank_conflicts(measured["addresses"], measured["width"], measured["op"])
        assert counted(request.addresses, request.width, request.op)[0] == measured["wavefronts"]


def test_wavefronts_and_their_ideal_are_the_bank_models():
    for request in random_requests(500, seed=0):
        expected = request.wavefronts, request.ideal
        assert counted(request.addresses, request.width, request.op) == expected


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("rung", "wavefronts", "sectors"),
    [("naive", 0, 4 + 32), ("shared", 1 + 32, 8), ("padded", 2, 8), ("swizzled", 2, 8)],
)
def test_each_rung_of_the_transpose_costs_what_it_says(rung, wavefronts, sectors):
    simulation, rows = simulate_transpose(X, rung).simulation, X.size // 32
    assert simulation.shared_wavefronts == wavefronts * rows
    assert simulation.global_sectors == sectors * rows
    assert simulation.ideal_wavefronts == min(wavefronts, 2) * rows
    assert simulation.ideal_sectors == 8 * rows


@pytest.mark.nvrtc
def test_costs_are_tied_to_their_lines_and_any_request_can_be_had():
    simulation = simulate_transpose(X, "shared").simulation
    lines = simulation.annotated().splitlines()
    at = lines.index("      ^ shared 4-byte load: 128 requests, 4,096 wavefronts (ideal 128)")
    assert "= tile[offset(lane" in lines[at - 1]

    line = int(lines[at - 1].split()[0])
    assert simulation.request().ways == simulation.request(line, 127, op="load").ways == 32
    assert isinstance(simulation.request(line, space="global"), SectorReport)
    with pytest.raises(lk.LabkitError, match="0 to 127"):
        simulation.request(line, 128, op="load")
    with pytest.raises(lk.LabkitError, match=f"accessed memory at lines .*{line}"):
        simulation.request(1)


@pytest.mark.nvrtc
def test_an_access_in_a_header_belongs_to_the_line_that_calls_it():
    ones = lk.pack(np.ones((16, 256), np.uint8), "uint1")
    sites = simulate_gemm_b1(ones, ones, "pipelined").simulation.sites(op="ldmatrix")
    assert sites and all(site.cost == site.ideal == 4 * site.requests for site in sites)
    assert all("multiply" in site.place.text and "mma.cuh:" in site.place.inside for site in sites)


@pytest.mark.nvrtc
def test_a_warp_meets_again_after_a_loop_with_several_ways_out():
    simulation = kernel("collatz").simulate(2, 64, (np.arange(1, 129), np.zeros(128, np.int32)))
    assert sum(site.requests for site in simulation.sites(op="store")) == 4


@pytest.mark.nvrtc
def test_loads_that_the_assembler_merges_are_counted_as_one():
    matrices = np.zeros((3, 16, 16), np.float32)
    simulation = kernel("tiled_matmul").simulate(1, (16, 16), (*matrices, 16))
    widths = sorted(site.width for site in simulation.sites(space="shared", op="load"))
    assert widths == [4] * 16 + [16] * 4  # a column of one tile, and a row of the other
    assert simulation.notes == ()


def test_cp_async_costs_what_the_profiler_counts():
    lines = (DATA / "simulator/cp_async_h200.jsonl").read_text().splitlines()
    misses = 0
    for measured in map(json.loads, lines):
        sources, targets = (np.array([measured[end]]) for end in ("sources", "targets"))
        width, bypasses_l1 = measured["width"], measured["cache"] == "cg"
        wavefronts, ideal = count_copy_wavefronts(
            sources, targets, width, bypasses_l1, measured["fills_zeros"]
        )
        assert measured["ideal"] in (None, ideal[0])
        if bypasses_l1:
            assert measured["sectors"] in (None, count_copy_sectors(sources, targets)[0])
        if wavefronts[0] != measured["wavefronts"]:
            # The rule is not exact where the targets conflict and the sources do too.
            misses += 1
            assert np.greater(*counted(measured["targets"], width, "store"))
    assert misses == 21
    figure = f"{len(lines) - misses} of {len(lines)} recorded requests"
    assert figure in (DOCS_DIR / "limits.md").read_text(encoding="utf-8")


@pytest.mark.nvrtc
@pytest.mark.parametrize(("cache", "wavefronts"), [("ca", 8), ("cg", 32)])
def test_cp_async_from_interleaved_chunks_conflicts(cache, wavefronts):
    source = """__global__ void k(const int4* x) {
      __shared__ int4 s[32]; const int t = threadIdx.x;
      asm volatile("cp.async." CACHE ".shared.global [%0], [%1], 16;" ::
        "r"((unsigned)__cvta_generic_to_shared(s + t)), "l"(x + 2 * (t % 16) + t / 16));
    }"""
    copy = lk.Kernel(source, "k", defines={"CACHE": f'"{cache}"'})
    simulation = copy.simulate(1, 32, (np.zeros(128, np.int32),))
    assert (simulation.shared_wavefronts, simulation.ideal_wavefronts) == (wavefronts, 4)
    assert "global addresses count too" in simulation.notes[0]


@pytest.mark.nvrtc
def test_a_finished_batch_leaves_no_registers_for_the_garbage_collector():
    gc.collect()
    gc.disable()
    try:
        simulate_transpose(X, "shared")
        left = [each for each in gc.get_objects() if type(each) is Threads and vars(each)]
    finally:
        gc.enable()
    assert left == []
