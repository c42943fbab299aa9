"""`lk.nearest` beside a GEMM whose distances are stored and then searched."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.bench.checks import cuda_torch, require_right
from labkit.bench.results import Measurement, Role
from labkit.bench.suite import Suite
from labkit.cuda import cupy, current_gpu, time_side_by_side, to_gpu
from labkit.ops.gemm.b1 import gemm_b1
from labkit.ops.nearest import nearest
from labkit.ops.nearest.ladder import KERNELS, LADDER
from labkit.ops.nearest.rung import SELECT
from labkit.packed import PackedTensor

ROWS, BITS = 2**20, 1024
MAIN_CASE = "1,024 queries"
OURS, PEER = "lk.nearest", "gemm_b1, then torch.topk"

_PEER_DISTANCES = 2**27  # how many it stores at a time


def measure() -> Iterator[Measurement]:
    a, b = _random_bytes(1024, seed=1), _random_bytes(ROWS, seed=2)
    yield from compare("16 queries", a[:16], b, 10)
    yield from compare("128 queries", a[:128], b, 10)
    yield from compare(MAIN_CASE, a, b, 10)
    yield from compare("k = 128", a, b, 128)
    yield from compare("equal rows", a, cupy().tile(b[0], (ROWS, 1)), 10)
    yield from compare("ever nearer rows", cupy().zeros_like(a), _ever_fewer_ones(), 10)


def compare(case: str, a_bytes: Any, b_bytes: Any, k: int) -> Iterator[Measurement]:
    """Check, then time, the default call, each rung that the card has, and the peer."""
    a, b = (PackedTensor.frombuffer(x.ravel(), "uint1", (len(x), BITS)) for x in (a_bytes, b_bytes))
    expected = nearest(a, b, k)
    sample = slice(None, None, ceil_div(len(a), 4))
    in_order = cupy().argsort(gemm_b1(a[sample], b), axis=1)  # CuPy's sort is stable
    require_right((expected.indices[sample] == in_order[:, :k]).all(), OURS)

    calls: dict[str, Callable[[], Any]] = {OURS: partial(nearest, a, b, k)}
    for rung in LADDER:
        if rung.supports(current_gpu().sm):
            calls[rung.name] = partial(nearest, a, b, k, rung.name)
            found = calls[rung.name]()
            require_right((found.indices == expected.indices).all(), f"The {rung.name} rung")
    if (torch := cuda_torch()) is not None:
        calls[PEER] = partial(_store_then_search, torch, a, b, k)
        distances, _ = calls[PEER]()  # its ties come in any order
        require_right((to_gpu(distances) == expected.distances).all(), PEER)

    for name, timing in time_side_by_side(calls).items():
        role: Role = "peer" if name == PEER else "ours"
        median, low, high = (1e3 * ms for ms in (timing.median_ms, timing.low_ms, timing.high_ms))
        yield Measurement(case, name, role, median, "µs", low, high)


def _store_then_search(torch: Any, a: PackedTensor, b: PackedTensor, k: int) -> tuple[Any, Any]:
    step = _PEER_DISTANCES // len(b)
    distances, indices = [], []
    for first in range(0, len(a), step):
        stored = torch.from_dlpack(gemm_b1(a[first : first + step], b))
        best = torch.topk(stored, k, largest=False)
        distances.append(best.values)
        indices.append(best.indices)
    return torch.cat(distances), torch.cat(indices)


def _random_bytes(rows: int, seed: int) -> Any:
    return to_gpu(np.random.default_rng(seed).integers(0, 256, (rows, BITS // 8), np.uint8))


def _ever_fewer_ones() -> Any:
    patterns = np.packbits(np.tri(BITS, dtype=bool)[::-1], axis=1)
    return to_gpu(patterns.repeat(ROWS // BITS, axis=0))


SUITE = Suite(
    name="nearest",
    title="Nearest rows",
    method=(
        "The time to search 2²⁰ rows of 1,024 bits, so less is better. Unless a case says "
        "otherwise, there are 1,024 queries, k is 10, and the bits are random. The first line is "
        "the default call, and the next name a rung. With ever nearer rows, the distances fall "
        "from 1,024 to 1 along the index. The peer stores the distances of 128 queries at a time."
    ),
    measure=measure,
    kernels=(*KERNELS, SELECT),
)
