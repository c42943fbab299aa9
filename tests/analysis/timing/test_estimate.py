"""`Kernel.estimate`, against times from an H100 and against counts that are known exactly."""

import json
import tracemalloc
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import labkit as lk
from labkit.analysis.timing.card import SHIPPED_DIR, find_card
from labkit.analysis.timing.occupancy import find_occupancy
from labkit.bench.suites.card import SUITE
from labkit.cuda import current_gpu
from labkit.cuda.estimator import launch

pytestmark = pytest.mark.nvrtc

SOURCE = Path(__file__).with_name("timed.cu")
M = 2**20


@cache
def kernel(name):
    return lk.Kernel(SOURCE, name)


def floats(count):
    """Takes no memory, and cannot be written."""
    return np.broadcast_to(np.float32(0.5), count)


def estimate(name, grid, block, n, size=64 * M, **options):
    return kernel(name).estimate(grid, block, (floats(size), floats(size), n), **options)


def line_of(text):
    return next(n for n, line in enumerate(SOURCE.read_text().split("\n"), 1) if text in line)


# Microseconds on an H100 80GB HBM3, by `time_side_by_side` with a cold cache.
MEASURED = [
    ("copy", M // 4, 256, 64 * M, 224.1, "DRAM"),
    ("copy", M, 64, 64 * M, 634.0, "launch"),
    ("grid_stride", 16, 256, 16 * M, 1557.9, "latency"),
    ("grid_stride", 2112, 256, 16 * M, 54.4, "DRAM"),
    ("strided_read", M // 64, 256, 16, 95.3, "DRAM"),
    ("strided_write", M // 32, 256, 8, 186.2, "DRAM"),
    ("stencil", (128, 512), (32, 8), 4096, 64.7, "DRAM"),
    ("conflicts", 4096, 256, 256, 1065.0, "shared memory"),
    ("floats", 4096, 256, 2048, 85.8, "issue slots"),
    ("floats", 1, 32, 100_000, 228.1, "latency"),
    ("floats", 133, 1024, 20_000, 197.7, "issue slots"),
    ("division", 4096, 256, 256, 149.9, "special functions"),
    ("division", 1, 128, 5000, 162.4, "latency"),
    ("lane_trips", 4096, 256, 64, 84.3, "issue slots"),
    ("half_leave", (256, 256), (16, 16), 4096, 78.9, "issue slots"),
    ("one_sum", 1024, 256, 0, 464.1, "atomics"),
]


@pytest.mark.parametrize(("name", "grid", "block", "n", "microseconds", "limit"), MEASURED)
def test_the_time_is_near_the_measured_one(name, grid, block, n, microseconds, limit):
    found = estimate(name, grid, block, n)
    assert 1e6 * found.seconds == pytest.approx(microseconds, rel=0.2)
    assert found.limit == limit
    assert found.seconds >= found.times[limit]
    assert not found.problems
    assert not found.is_lower_bound


@pytest.mark.parametrize(("table", "microseconds"), [(4096, 31.2), (M, 73.7), (64 * M, 274.6)])
def test_a_gather_slows_as_its_table_outgrows_each_cache(table, microseconds):
    places = np.random.default_rng(0).integers(0, table, 8 * M, np.int32)
    found = kernel("gather").estimate(M // 32, 256, (places, floats(table), floats(8 * M)))
    assert 1e6 * found.seconds == pytest.approx(microseconds, rel=0.2)
    assert f"Addresses depend on the data read at line {line_of('KERNEL gather')}" in str(found)


def test_a_product_is_served_by_the_caches():
    found = kernel("product").estimate((128, 128), (16, 16), (*map(floats, [4 * M] * 3), 2048))
    assert 1e6 * found.seconds == pytest.approx(3176.6, rel=0.2)
    assert found.limit == "L1"
    assert found.times["DRAM"] < found.seconds / 10


@pytest.mark.parametrize(
    ("name", "grid", "block", "n", "mebibytes"),
    [
        ("stencil", (256, 1024), (32, 8), 8192, 512),  # the halo comes from L2
        ("columns", M // 4, 256, 8192, 512),  # so do the other floats of a sector
        ("twice", M // 4, 256, 64 * M, 768),  # but not what was read half a launch ago
        ("strided_read", M // 128, 256, 32, 128 + 8),  # 64 bytes for each float
        ("strided_write", M // 32, 256, 8, 32 + 2 * 256),  # a partial sector is read first
    ],
)
def test_the_bytes_that_reach_dram(name, grid, block, n, mebibytes):
    assert estimate(name, grid, block, n).dram_bytes == pytest.approx(mebibytes * M, rel=0.08)


def test_machine_instructions_are_counted():
    """One line of PTX becomes a reciprocal, a check and five multiply-adds."""
    card, warps_each = find_card("H100"), 32 * 8 * 1000
    found = estimate("division", 32 * card.multiprocessors, 256, 1000)
    cycles = {name: seconds * card.clock / warps_each for name, seconds in found.times.items()}
    assert cycles["special functions"] == pytest.approx(
        2 * card.pipe_cycles["special function"], 0.01
    )
    assert cycles["FP32"] == pytest.approx(6 * card.pipe_cycles["FP32"], rel=0.1)


@pytest.mark.parametrize("turns", [1, 7, 29, 1000, 2**31 - 1])
def test_each_turn_of_an_unrolled_loop_counts_once(turns):
    card, found = find_card("H100"), estimate("doubles", 1, 128, turns)
    cycles = found.times["FP64"] * card.clock
    assert cycles == pytest.approx(4 * turns * card.pipe_cycles["FP64"], rel=1e-4)


def test_nested_loops_of_growing_length_are_counted_without_running_them():
    card, n = find_card("H100"), 3200
    found = estimate("nested", 1, 32, n)
    loads = n * (n - 1) / 2 * n / 32
    assert found.times["L1"] * card.clock == pytest.approx(loads, rel=0.05)
    assert not found.is_lower_bound


def test_the_report_names_the_resource_the_line_and_the_occupancy():
    found = estimate("conflicts", 4096, 256, 256)
    (first, *_), text = found.lines["shared memory"], str(found)
    assert (first.line, round(first.share, 2)) == (line_of("sum += words"), 1)
    assert " ms on NVIDIA H100 80GB HBM3, limited by shared memory" in text
    assert f"line {first.line}: sum += words[" in text
    assert "Occupancy: 100%" in text
    assert text.startswith("conflicts: an estimate of 1.0")
    crowded = estimate("conflicts", 4096, 256, 256, shared_bytes=100_000).occupancy
    assert (crowded.blocks, crowded.cause) == (2, "shared memory")


@pytest.mark.parametrize(
    ("threads", "registers", "shared_bytes", "blocks", "cause"),
    [(32, 16, 0, 32, "blocks"), (96, 32, 0, 21, "threads"), (128, 255, 0, 2, "registers")],
)
def test_occupancy(threads, registers, shared_bytes, blocks, cause):
    found = find_occupancy(find_card("H100"), 10**6, threads, registers, shared_bytes)
    assert (found.blocks, found.cause) == (blocks, cause)


def test_a_block_that_cannot_fit_is_refused():
    with pytest.raises(lk.LabkitError, match="needs more registers"):
        find_occupancy(find_card("H100"), 1, 1024, 72, 0)


def test_large_arguments_are_neither_changed_nor_copied():
    x, y = np.zeros(64 * M, np.float32), np.zeros(64 * M, np.float32)
    x[:1000] = 1
    kernel("copy").estimate(1, 1, (x, y, 1))
    tracemalloc.start()
    kernel("copy").estimate(M, 64, (x, y, 64 * M))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not y[:1000].any()
    assert peak_bytes < x.nbytes / 2


@pytest.mark.parametrize("layout", [np.s_[::2], np.s_[::-1]])
def test_data_is_read_through_any_strides_and_byte_order(layout):
    places = np.random.default_rng(0).integers(0, 16 * M, M, np.int32)[layout]
    seconds = [
        kernel("gather").estimate(2048, 256, (each, floats(16 * M), floats(M))).seconds
        for each in (places, places.copy(), places.astype(">i4"))
    ]
    assert len(set(seconds)) == 1


def test_a_race_after_a_long_loop_is_reported():
    found = estimate("late_race", 1, 256, 64 * M)
    assert [problem.kind for problem in found.problems if problem.kind == "race"] == ["race"]
    assert "problem" in found.summary
    assert "Race at" in str(found)


@pytest.mark.parametrize(("name", "grid"), [("copy", M // 4 + 1), ("grid_stride", 7)])
def test_one_access_too_many_at_the_far_end_is_a_fault(name, grid):
    with pytest.raises(lk.KernelFault, match="element 67,108,864 of args"):
        estimate(name, grid, 256, 64 * M + 1)


def test_a_loop_whose_end_is_not_seen_gives_a_lower_bound(monkeypatch):
    monkeypatch.setattr("labkit.sim.sampling.jumps.MAX_STEPS", 3000)
    found = kernel("until_marked").estimate(1, 1, (np.zeros(1, np.int32), np.zeros(1, np.int32)))
    assert found.is_lower_bound
    assert "at least" in found.summary
    assert f"The loop at line {line_of('while (at >= 0)')} had not ended" in str(found)


def test_a_wait_for_a_block_outside_the_sample_is_named():
    found = kernel("await_neighbour").estimate(10_000, 1, (np.zeros(10_000, np.int32),))
    assert "waits for another thread or block" in str(found)
    assert found.is_lower_bound


def test_a_loop_that_only_unsampled_blocks_may_run_is_named():
    found = estimate("one_busy_block", 2**17, 32, M)
    assert f"No sampled block runs the loop at line {line_of('int turn = 0')}" in str(found)


def test_a_short_loop_that_the_compiler_unrolled_is_not_called_unrun():
    assert estimate("short_loop", 2**17, 16, 2).notes == ()


@pytest.mark.parametrize("block", [128, 1024])
@pytest.mark.parametrize("n", [M // 8, 5 * M + 77, 16 * M, 63 * M])
def test_a_grid_larger_than_its_work_moves_only_the_works_bytes(block, n):
    assert estimate("copy", 64 * M // block, block, n).dram_bytes == pytest.approx(8 * n, rel=0.01)


def test_nothing_is_printed_and_sleep_is_said_to_be_left_out(capsys):
    found = kernel("chatty").estimate(1, 1, ())
    assert capsys.readouterr().out == ""
    assert found.is_lower_bound
    assert "sleep or the printf at lines" in str(found)


def test_the_sample_takes_only_its_share_of_a_queue():
    counter = np.zeros(1, np.int32)
    found = kernel("work_queue").estimate(1056, 256, (counter, floats(16 * M), 65536))
    assert found.dram_bytes == pytest.approx(64 * M, rel=0.2)
    assert counter == 0


@pytest.mark.parametrize("grid", [1, (2**31 - 1, 65535)])
def test_an_empty_kernel_costs_its_launch(grid):
    assert kernel("nothing").estimate(grid, 1, ()).limit == "launch"


@pytest.mark.parametrize("case", [MEASURED[at] for at in (0, 2, 7, 12)], ids=lambda case: case[0])
def test_with_no_machine_code_it_counts_ptx_and_says_so(case, monkeypatch):
    monkeypatch.setattr(launch, "_machine_steps", lambda *_: ())
    found = estimate(*case[:4])
    assert 1 / 1.5 < 1e6 * found.seconds / case[4] < 1.5
    assert "counts PTX" in str(found)


def test_a_card_file_gives_its_own_name_and_rates(tmp_path):
    card = json.loads((SHIPPED_DIR / "H100.json").read_text())
    for each in card["measurements"]:
        each["value"] *= 2 if each["name"] == "an atomic on the same float" else 1
    (path := tmp_path / "my card.json").write_text(json.dumps(card | {"machine": "Mine"}))
    slow, usual = (estimate("one_sum", 1024, 256, 0, card=each) for each in (path, " h100 "))
    assert slow.times["atomics"] == pytest.approx(2 * usual.times["atomics"])
    assert "on Mine," in slow.summary


@pytest.mark.parametrize("name", ["A100", "H200", "H100 PCIe", "", "a\0b", 90, None])
def test_no_card_stands_in_for_another(name):
    with pytest.raises(lk.LabkitError, match="card"):
        find_card(name)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"suite": "card"', '"suite": "copies"', "results of copies"),
        ('"name": "clock"', '"name": "speed"', "lacks .*clock"),
        ('"name": "FP64"', '"name": "FP65"', "lacks .*FP64"),
        ('"value": 132.0,', '"value": 0,', "multiprocessors is 0"),
        ('"value": 132.0,', '"value": NaN,', "multiprocessors is nan"),
        ("{", "[", "not a card's file"),
    ],
)
def test_a_damaged_card_file_is_refused(tmp_path, old, new, message):
    (path := tmp_path / "card.json").write_text(
        (SHIPPED_DIR / "H100.json").read_text().replace(old, new)
    )
    with pytest.raises(lk.LabkitError, match=message):
        find_card(path)


@pytest.mark.gpu
@pytest.mark.huge
def test_the_card_at_hand_can_be_measured_and_then_used(tmp_path):
    SUITE.run().save(path := tmp_path / "card.json")
    assert find_card(path).name == current_gpu().name
    assert estimate("copy", 4096, 256, M, card=path).card.sm == current_gpu().sm
