"""When the FP8 GEMM's tuned rung shares K out among blocks: see kernels/gemm_fp8/relay.cu."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from labkit.arithmetic import ceil_div, round_up
from labkit.cuda import Launch
from labkit.ops.gemm.fp8_tiles import NO_SCALES, ScaledPipeline, TileScales, scaled_pipeline
from labkit.ops.gemm.rung import STEP_BYTES

_ROWS = 64
# For each width, the steps whose pieces fit in registers: without their scales, and with them.
_LEG_STEPS = {16: (16, 16), 24: (16, 12), 32: (12, 8)}
# A cluster cannot straddle two groups of multiprocessors, so large ones leave some unused. This
# many of each size run at once on the 132 of an H100.
_CLUSTERS_AT_ONCE = {2: 66, 3: 39, 4: 30, 6: 17}
_FEWEST_STEPS = 40  # below that, launching a cluster costs what it saves

# An H100's cycles, fitted to timings of every relay on 200 small results.
_LONE_STEP_CYCLES = 140  # of the narrowest tile, with no relay
_STEP_CYCLES = 90
_CYCLES_PER_COLUMN = 3.6
_SCALING_CYCLES = 42
_HAND_OVER_CYCLES = 650
_LOADED_BYTES_PER_CYCLE = 5300  # from the L2 cache, by all blocks together
_MEMORY_BYTES_PER_CYCLE = 1450  # below the true rate: tiles that come this close need no relay


class Relay(NamedTuple):
    tiles: int
    cols: int
    runners: int  # blocks for each tile
    leg_steps: int

    def __str__(self) -> str:
        tiles = "1 tile" if self.tiles == 1 else f"{self.tiles} tiles"
        return f"{tiles} of {_ROWS} x {self.cols}, with a relay of {self.runners} blocks for each"


def choose_relay(
    m: int, n: int, k: int, multiprocessors: int = 132, scales: TileScales = NO_SCALES
) -> Relay | None:
    """The quickest relay whose blocks all run at once, or None if whole tiles are as quick.

    A relay is as slow as the slowest of three things: one block's share of the steps, the chain of
    all hand-overs, and the loads of all blocks together. It cannot help if memory is the limit.

    >>> print(choose_relay(16, 512, 32768))
    22 tiles of 64 x 24, with a relay of 4 blocks for each
    >>> print(choose_relay(16, 4096, 32768), choose_relay(16, 512, 2048))
    None None
    """
    steps, scaling = ceil_div(k, STEP_BYTES), _SCALING_CYCLES * scales.each_step

    def count_tiles(cols: int) -> int:
        return ceil_div(m, _ROWS) * ceil_div(n, cols)

    def cycles(relay: Relay) -> float:
        step = _STEP_CYCLES + _CYCLES_PER_COLUMN * relay.cols + scaling
        multiplying = steps / relay.runners * step + (relay.runners - 1) * _HAND_OVER_CYCLES
        handing_over = steps / relay.leg_steps * _HAND_OVER_CYCLES
        loading = relay.tiles * (min(m, _ROWS) + relay.cols) * k / _LOADED_BYTES_PER_CYCLE
        return max(multiplying, handing_over, loading)

    alone = steps * (_LONE_STEP_CYCLES + scaling)
    if steps < _FEWEST_STEPS or alone < (m + n) * k / _MEMORY_BYTES_PER_CYCLE:
        return None
    relays = []
    for cols, runners in product(_LEG_STEPS, _CLUSTERS_AT_ONCE):
        relay = Relay(count_tiles(cols), cols, runners, _LEG_STEPS[cols][scales.each_step])
        fits = relay.tiles <= _CLUSTERS_AT_ONCE[runners] * multiprocessors // 132
        if fits and runners <= ceil_div(steps, relay.leg_steps):
            relays.append(relay)
    best = min(relays, key=cycles, default=None)
    return best if best and cycles(best) < alone else None


@dataclass(frozen=True)
class RelayPipeline(ScaledPipeline):
    """Its `splits` are the runners. They form a cluster, but share no loads."""

    leg_steps: int = 1

    @cached_property
    def defines(self) -> dict[str, int]:
        return super().defines | {"RUNNERS": self.splits, "LEG_STEPS": self.leg_steps}

    def launch(self, *args: Any) -> Launch:
        return replace(super().launch(*args), cluster_blocks=self.splits)


def relay_pipeline(relay: Relay, scales: TileScales) -> RelayPipeline:
    slot_steps = relay.leg_steps if scales.each_step else 1
    baton_bytes = _ROWS * relay.cols * 4 + 64  # float32 sums, and a barrier for each warp
    return RelayPipeline(
        tile_m=_ROWS,
        tile_n=relay.cols,
        splits=relay.runners,
        exact_edges=True,
        edge_bytes=round_up(scales.ring_bytes(_ROWS, relay.cols, slot_steps) + baton_bytes, 1024),
        steps_at_once=scaled_pipeline(_ROWS, relay.cols, scales).steps_at_once,
        slot_steps=slot_steps,
        leg_steps=relay.leg_steps,
    )
