"""What launches, the caches, DRAM and atomics take."""

import math
from functools import partial
from typing import Any

import numpy as np

from labkit.analysis.coalescing import SECTOR_BYTES
from labkit.analysis.timing.touches import LINE_BYTES
from labkit.cuda import KernelRecord, cupy, current_gpu, gpu_empty, to_gpu
from labkit.hardware import WARP_LANES
from labkit.ops.card.clock import seconds_each, seconds_of

SWEEP = KernelRecord(
    name="sweep",
    file="card/sweep.cu",
    entry="card_sweep",
    idea="reads, writes or updates memory in a chosen pattern",
    instructions=("LDG", "STG"),
    defines={"OP": "COPY", "WORD": "uint32_t", "IN_FLIGHT": 4, "SLOT": "masked"},
)
CHASE = KernelRecord(
    name="chase",
    file="card/chase.cu",
    entry="card_chase",
    idea="follows a list, one load after another",
    instructions=("LDG",),
    threads=WARP_LANES,
)
KERNELS = (SWEEP, CHASE)

_MIB = 2**20
_VECTOR_BYTES = 16
_CHASED_LINES = 2**15


class _Sweeps:
    def __init__(self) -> None:
        gpu = current_gpu()
        self.dram_bytes = min(_power_of_two(16 * gpu.l2_bytes), _power_of_two(gpu.memory_bytes / 4))
        self.dram_bytes = max(self.dram_bytes, 128 * _MIB)
        self.cached_bytes = _power_of_two(gpu.l2_bytes / 3)
        self.source, self.target = (cupy().zeros(self.dram_bytes, np.uint8) for _ in range(2))

    def run(
        self,
        op: str,
        accesses: int,
        *,
        span_bytes: int,
        stride: int,
        word: str = "uint32_t",
        is_scattered: bool = False,
        blocks: int = 0,
        threads: int = SWEEP.threads,
        in_flight: int = 4,
    ) -> None:
        """See card/sweep.cu. With no number of `blocks`, each takes one round."""
        blocks, slots = blocks or accesses // (threads * in_flight), span_bytes // stride
        slot = "scattered" if is_scattered else "in_order" if slots & slots - 1 else "masked"
        args = (self.source, self.target, accesses // (blocks * threads * in_flight), stride, slots)
        SWEEP.kernel(OP=op, WORD=word, IN_FLIGHT=in_flight, SLOT=slot).launch(blocks, threads, args)

    def each(self, op: str, accesses: int, **pattern: Any) -> float:
        """The seconds for one access."""
        return seconds_each(partial(self.run, op, **pattern), accesses)

    def sector(self, op: str, nbytes: int, span_bytes: int, **pattern: Any) -> float:
        """The seconds for one sector of a dense stream."""
        dense = {"span_bytes": span_bytes, "stride": _VECTOR_BYTES, "word": "uint4"}
        each = self.each(op, nbytes // _VECTOR_BYTES, **dense, **pattern)
        return each * SECTOR_BYTES / _VECTOR_BYTES

    def idle(self, blocks: int, shared_bytes: int = 0) -> None:
        args = (self.source, self.target, 0, 0, 1)
        SWEEP.kernel(OP="NOTHING").launch(blocks, SWEEP.threads, args, shared_bytes)


def measure_memory(clock: float, multiply_cycles: float) -> dict[str, float]:
    """By the fields of `Card`. `multiply_cycles` is what a step of a list spends on its address."""
    sweeps = _Sweeps()
    figures = _latencies(sweeps, clock, multiply_cycles) | _dram(sweeps, clock)
    figures |= _caches(sweeps, clock) | _atomics(sweeps) | _launches(sweeps, clock)
    figures["launch"] -= figures["dram_latency"] / clock
    return figures | _capacities(sweeps, figures)


def _launches(sweeps: _Sweeps, clock: float) -> dict[str, float]:
    gpu = current_gpu()
    # Code and arguments are cold too, so the smallest launch is one that copies something.
    tiny = partial(sweeps.run, "COPY", 32, span_bytes=128, stride=4, threads=32, in_flight=1)
    one_at_a_time = partial(sweeps.idle, shared_bytes=gpu.shared_bytes_per_block)

    def one_after_another(launches: int) -> None:
        for _ in range(launches):
            sweeps.idle(1)

    return {
        "launch": seconds_of(tiny),
        "next_launch": seconds_each(one_after_another, 4),
        "block_start": seconds_each(sweeps.idle, 2**17),
        "block_gap": seconds_each(one_at_a_time, 2**16) * gpu.multiprocessors * clock,
    }


def _latencies(sweeps: _Sweeps, clock: float, multiply_cycles: float) -> dict[str, float]:
    words, ends = sweeps.source.view(np.uint32), gpu_empty((WARP_LANES,), np.uint32)
    line_words = LINE_BYTES // words.itemsize

    def cycles(lines: int, span_bytes: int, steps: int, lanes: int = 1, past_l1: int = 1) -> float:
        order = np.random.default_rng(0).choice(span_bytes // LINE_BYTES, lines, replace=False)
        order = (order * line_words).astype(np.uint32)
        words[to_gpu(order)] = to_gpu(np.roll(order, -1))
        starts = to_gpu(order[:: lines // lanes].copy())

        def run(count: int) -> None:
            CHASE.kernel().launch(1, lanes, (words, starts, count, past_l1, ends))

        return seconds_each(run, steps) * clock - multiply_cycles

    far = partial(cycles, _CHASED_LINES, sweeps.dram_bytes // 4, _CHASED_LINES // WARP_LANES)
    dram = far()
    return {
        "l1_latency": cycles(32, 32 * LINE_BYTES, 2**13, past_l1=0),
        "l2_latency": cycles(256, _MIB, 2**11),
        "dram_latency": dram,
        "dram_spread": max(far(lanes=WARP_LANES) - dram, 0) / math.log2(WARP_LANES),
    }


def _dram(sweeps: _Sweeps, clock: float) -> dict[str, float]:
    size, multiprocessors = sweeps.dram_bytes, current_gpu().multiprocessors
    lines = partial(sweeps.each, "READ", size // LINE_BYTES, span_bytes=size, stride=LINE_BYTES)
    read = sweeps.sector("READ", size, size)

    def round_seconds(warps: int) -> float:
        """Each warp waits for one load at a time."""
        blocks, warp_bytes = max(warps // 4, 1), WARP_LANES * _VECTOR_BYTES
        nbytes = 4 * blocks * warp_bytes * min(256, size // (16 * blocks * warp_bytes) * 4)
        each = sweeps.sector("READ", nbytes, size, blocks=blocks, threads=128, in_flight=1)
        return each * 4 * blocks * warp_bytes / SECTOR_BYTES

    # With as many warps as would just keep DRAM busy if there were no queue, there is one.
    alone, warp_seconds = round_seconds(multiprocessors), read * 16
    warps = round(alone / warp_seconds / 4) * 4
    crowded = round_seconds(warps)
    busy = min(warps * warp_seconds / crowded, 0.99)
    return {
        "dram_read_sector": read,
        "dram_write_sector": sweeps.sector("WRITE", size, size),
        "dram_copy_sector": sweeps.sector("COPY", size, size),
        "dram_next_line": lines(),
        "dram_far_line": lines(is_scattered=True),
        "dram_queue": max(crowded - alone, 0) * clock * (1 - busy) / busy,
    }


def _caches(sweeps: _Sweeps, clock: float) -> dict[str, float]:
    span, lone = sweeps.cached_bytes, {"blocks": 1, "threads": 1024}
    # Lines that lie a word more than a line apart are in different banks.
    skewed = {"span_bytes": 132 * 256, "stride": 132}
    look_up = partial(sweeps.each, "READ", 2**19, **skewed, **lone)
    figures = {
        "l1_line": look_up() * clock,
        "l1_scattered_line": look_up(is_scattered=True) * clock,
    }
    for way, op in (("read", "READ_PAST_L1"), ("write", "WRITE")):
        lines = partial(sweeps.each, op, stride=LINE_BYTES)
        figures |= {
            f"l2_{way}_sector": sweeps.sector(op, 2**29, span),
            f"l2_{way}_line": lines(2**24, span_bytes=span),
            f"port_{way}_sector": sweeps.sector(op, 2**23, _MIB // 4, **lone) * clock,
            f"port_{way}_line": lines(2**18, span_bytes=_MIB // 4, **lone) * clock,
        }
    return figures


def _capacities(sweeps: _Sweeps, figures: dict[str, float]) -> dict[str, float]:
    l2_bytes = current_gpu().l2_bytes
    halfway = (figures["l2_read_sector"] + figures["dram_read_sector"]) / 2
    shares = [
        share
        for share in np.arange(0.5, 1.01, 0.05)
        if sweeps.sector("READ_PAST_L1", 16 * l2_bytes, int(share * l2_bytes) & -512) < halfway
    ]
    span = 2 * _power_of_two(l2_bytes)
    scattered = sweeps.each(
        "READ_PAST_L1",
        8 * span // SECTOR_BYTES,
        span_bytes=span,
        stride=SECTOR_BYTES,
        is_scattered=True,
    )
    return {
        "l2_sweep_bytes": max(shares, default=0.5) * l2_bytes,
        "l2_scatter_bytes": span * max(1 - scattered / figures["dram_far_line"], 0.05),
    }


def _atomics(sweeps: _Sweeps) -> dict[str, float]:
    one = {"accesses": 2**18, "span_bytes": 4, "stride": 4}
    spread = {"accesses": 2**22, "stride": SECTOR_BYTES}
    return {
        "atomic_integer": sweeps.each("ADD_INTEGER", **one),
        "atomic_float": sweeps.each("ADD_FLOAT", **one),
        "atomic_region": sweeps.each("ADD_INTEGER", 2**19, span_bytes=128, stride=SECTOR_BYTES),
        "atomic_sector": sweeps.each(
            "ADD_INTEGER", **spread, span_bytes=sweeps.cached_bytes // 4, is_scattered=True
        ),
    }


def _power_of_two(at_most: float) -> int:
    return 2 ** int(math.log2(at_most))
