"""How the tuned rung of `lk.gemm` shares a product out: its tile, and its parts of K."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from labkit.arithmetic import ceil_div, round_up
from labkit.hardware import MAX_SHARED_BYTES
from labkit.ops.gemm.weights.problem import Defines, Problem, WeightFormat

# These mirror kernels/gemm_weights/reordered.cuh.
_PANEL_ROWS = _CHUNK_COLUMNS = 64
_PADDED_COLUMNS = 128

_WIDTHS = (8, *range(16, 257, 16))
_GROUPS_OF_MULTIPROCESSORS = 8

# What a consumer's thread may have, by the number of consumers. Two get some of the producer's.
_REGISTERS = {1: 255, 2: 232, 3: 128, 4: 96, 5: 80, 6: 72, 7: 64}
_OTHER_REGISTERS = 38  # for two batches of converted weights, addresses and constants

_BARRIER_BYTES = 1024
_FEWEST_STAGES, _MOST_STAGES = 3, 12
_NARROW_RING_BYTES = 112 * 1024

# An H100's cycles, fitted to timings of the likely tilings on shapes from language models.
_CYCLES_PER_TOKEN = 2  # to multiply one chunk
_CONVERTING_CYCLES = {2: 65, 4: 100, 8: 130}  # for one chunk, by the bits of a code
_NOT_OVERLAPPED = 0.4
_NOT_HIDDEN = 0.1  # of the work, even where memory is the limit
_CYCLES_PER_TURN = 20
_CYCLES_PER_STEP = 150  # in which all consumers wait, unless long products hide it
_LOADED_BYTES_PER_CYCLE = 51  # from the L2 cache
_MEMORY_BYTES_PER_CYCLE = 1750
_CYCLES_PER_TILE = 1500
_ADDING_UP_CYCLES = 700
_SENDING_CYCLES_PER_TOKEN = 3


@dataclass(frozen=True)
class Tiling:
    """The options of kernels/gemm_weights/05_tuned.cu, and the shared memory that they take."""

    weights: WeightFormat
    panels: int  # of 64 rows of the weights, in a tile
    tokens: int  # in a tile
    teams: int = 1  # consumers for each panel, which share each step along K
    splits: int = 1  # blocks for each tile, which share the steps
    turn_chunks: int = 2  # of 64 columns, that a consumer takes from each step
    stages: int = _FEWEST_STAGES

    def __str__(self) -> str:
        tile, parts = f"{self.rows} rows by {self.tokens} tokens", self.teams * self.splits
        return tile if parts == 1 else f"{tile}, with K in {parts} parts"

    @property
    def rows(self) -> int:
        return self.panels * _PANEL_ROWS

    @property
    def consumers(self) -> int:
        return self.panels * self.teams

    @property
    def threads(self) -> int:
        return 128 * (self.consumers + 1)

    @property
    def scales_sums(self) -> bool:
        """Whether a group's sums are scaled, and not its weights: see converting_loop.cuh."""
        is_long = self.weights.group == 128 and not self.weights.is_float
        return is_long and self.tokens <= 16 and self.turn_chunks > 1

    @property
    def turn_spans(self) -> int:
        return ceil_div(self.turn_chunks * _CHUNK_COLUMNS, max(self.weights.group, _CHUNK_COLUMNS))

    @property
    def fits_registers(self) -> bool:
        """A thread has its sums, and the codes and scales of a whole turn."""
        sums = self.tokens // 2 * (1 + self.scales_sums * self.turn_spans)
        codes = self.turn_chunks * self.weights.code_bits
        scales = self.turn_spans * self.weights.scale_bytes_per_row // 2
        # Converting these takes more steps, whose results need room too.
        converting = 12 * (self.weights.code_bits == 8) + 8 * self.weights.zero_points
        return sums + codes + scales + converting + _OTHER_REGISTERS <= _REGISTERS[self.consumers]

    @property
    def stage_bytes(self) -> int:
        chunks = self.teams * self.turn_chunks
        row_bytes = chunks * 8 * self.weights.code_bits
        row_bytes += self.teams * self.turn_spans * max(self.weights.scale_bytes_per_row, 2)
        weight_bytes = round_up(self.rows * row_bytes, 1024)
        return weight_bytes + 2 * self.tokens * chunks * _CHUNK_COLUMNS

    @property
    def other_bytes(self) -> int:
        """For the barriers, and the inboxes of partial_sums.cuh."""
        if self.splits == 1:
            return _BARRIER_BYTES
        slots = ceil_div(4 * self.panels, self.splits) * (self.splits * self.teams - 1)
        return 2 * _BARRIER_BYTES + round_up(slots * 16 * self.tokens * 4, 1024)

    @property
    def shared_bytes(self) -> int:
        return self.stages * self.stage_bytes + self.other_bytes

    def with_ring(self) -> "Tiling":
        """With as many stages as do good.

        Narrow tiles wait for memory, and are slower if blocks ask it for too much at a time.
        """
        stages = min((MAX_SHARED_BYTES - self.other_bytes) // self.stage_bytes, _MOST_STAGES)
        if self.tokens <= 32:
            stages = min(stages, max(_NARROW_RING_BYTES // self.stage_bytes, _FEWEST_STAGES))
        return replace(self, stages=stages)

    @property
    def defines(self) -> Defines:
        return {
            "CONSUMERS": self.consumers,
            "TEAMS": self.teams,
            "TILE_N": self.tokens,
            "SPLITS": self.splits,
            "TURN_CHUNKS": self.turn_chunks,
            "SCALES_SUMS": int(self.scales_sums),
            "STAGES": self.stages,
            "SHARED_BYTES": self.shared_bytes,
            "CLUSTER_SIZE": 1,
            "EVERY_LANE_RELEASES": 1,
            "BAND_ROWS": round_up(4096, self.rows),
        }

    def tiles(self, problem: Problem) -> int:
        return ceil_div(problem.n, self.rows) * ceil_div(problem.m, self.tokens)

    def steps(self, problem: Problem) -> int:
        return ceil_div(chunks_of(problem), self.teams * self.turn_chunks)

    def blocks(self, problem: Problem, multiprocessors: int) -> int:
        """A cluster has one tile. With no clusters, a block stays and works through many."""
        if self.splits > 1:
            return self.tiles(problem) * self.splits
        return min(self.tiles(problem), multiprocessors)


def chunks_of(problem: Problem) -> int:
    return round_up(problem.k, _PADDED_COLUMNS) // _CHUNK_COLUMNS


def choose_tiling(problem: Problem, multiprocessors: int) -> Tiling:
    """The tiling with which the busiest multiprocessor is done first.

    >>> from labkit.ops.gemm.weights.problem import EXAMPLE
    >>> for m, n in [(1, 28672), (1, 4096), (2048, 4096)]:
    ...     print(choose_tiling(EXAMPLE._replace(m=m, n=n), multiprocessors=132))
    256 rows by 8 tokens
    64 rows by 8 tokens, with K in 4 parts
    128 rows by 256 tokens
    """
    tilings = possible_tilings(problem, multiprocessors)
    best = min(tilings, key=lambda tiling: estimate_cycles(tiling, problem, multiprocessors))
    return best.with_ring()


def possible_tilings(problem: Problem, multiprocessors: int) -> Iterator[Tiling]:
    """All that fit the registers, the shared memory and the card, and leave no block idle."""
    widest = next((width for width in _WIDTHS if width >= problem.m), _WIDTHS[-1])
    widths = [width for width in _WIDTHS if min(widest // 2, 32) <= width <= widest]
    for tokens in widths:
        sharings = product(range(1, 8), (1, 2, 4), _turns(problem, tokens))
        for panels, teams, turn_chunks in sharings:
            if panels * teams <= _most_consumers(problem, tokens, turn_chunks):
                tiling = Tiling(problem.weights, panels, tokens, teams, 1, turn_chunks)
                if tiling.fits_registers:
                    yield from _with_splits(tiling, problem, multiprocessors)


def _most_consumers(problem: Problem, tokens: int, turn_chunks: int) -> int:
    """With more, the compiler would lack the registers to keep two batches of products going.

    More than four pay only where there is so little to read that converting is the limit.
    """
    if problem.weights.code_bits == 2 and tokens == 8 and turn_chunks <= 4:
        return 7
    if tokens <= 64:
        return 4
    return 3 if tokens <= 128 else 2


def _turns(problem: Problem, tokens: int) -> list[int]:
    """Narrow tiles gain by long turns. Wide ones would be left with too few stages."""
    if tokens > 64:
        return [2 if tokens <= 160 else 1]
    short_enough = [chunks for chunks in (2, 4, 8) if chunks * problem.weights.code_bits <= 16]
    return [chunks for chunks in short_enough if chunks_of(problem) % chunks == 0]


def _with_splits(tiling: Tiling, problem: Problem, multiprocessors: int) -> Iterator[Tiling]:
    tiles, steps = tiling.tiles(problem), tiling.steps(problem)
    for splits in (1, 2, 4, 8) if tiling.teams == 1 else (2, 4, 8):  # teams need a cluster
        if splits > steps or (splits > 1 and tiles * splits > _room(multiprocessors, splits)):
            return
        split = replace(tiling, splits=splits)
        if split.shared_bytes <= MAX_SHARED_BYTES:
            yield split


def _room(multiprocessors: int, cluster_blocks: int) -> int:
    """The blocks that surely run at once, in clusters of this size.

    A cluster must lie within one group of multiprocessors. Those come in pairs, so a group may
    have up to two fewer than a cluster left over.
    """
    return multiprocessors - _GROUPS_OF_MULTIPROCESSORS * (cluster_blocks - 2)


def estimate_cycles(tiling: Tiling, problem: Problem, multiprocessors: int) -> float:
    """The time of the busiest multiprocessor, or of memory if that takes longer.

    Its consumers share the tensor cores, and the slots in which instructions are issued, so their
    turns add up. Converting and multiplying overlap, but not fully.
    """
    multiplying = _CYCLES_PER_TOKEN * tiling.tokens
    converting = _CONVERTING_CYCLES[problem.weights.code_bits]
    shorter, longer = sorted((multiplying, converting))
    turn = tiling.turn_chunks * (longer + _NOT_OVERLAPPED * shorter) + _CYCLES_PER_TURN
    working = tiling.consumers * turn + _CYCLES_PER_STEP * converting / longer
    step = max(working, tiling.stage_bytes / _LOADED_BYTES_PER_CYCLE)

    waves = ceil_div(tiling.tiles(problem), multiprocessors)
    steps = ceil_div(tiling.steps(problem), tiling.splits)
    busy = waves * (steps * step + _CYCLES_PER_TILE)
    reading = problem.n * problem.k * problem.weights.code_bits / 8 / _MEMORY_BYTES_PER_CYCLE
    cycles = max(busy, reading) + busy * _NOT_HIDDEN + step / 3  # a long step is slow to arrive
    if tiling.splits > 1:
        cycles += _ADDING_UP_CYCLES + _SENDING_CYCLES_PER_TOKEN * tiling.tokens * tiling.consumers
    return cycles
