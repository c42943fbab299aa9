"""A sum of losses, by the ladder in kernels/limits/, whose rungs each meet another limit."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from labkit.analysis.timing.card import CardName
from labkit.analysis.timing.report import Estimate
from labkit.arithmetic import ceil_div, whole_number
from labkit.cuda import KernelRecord, find_rung
from labkit.errors import LabkitError
from labkit.hardware import WARP_LANES

SCORES = 2**26  # 256 MiB, five times the L2 cache of an H100
_DIFFERENT_SCORES = 2**16
_MOST_BLOCKS, _MOST_THREADS = 2**20, 1024


def _rung(number: int, name: str, idea: str, *instructions: str) -> KernelRecord:
    return KernelRecord(name, f"limits/{number:02}_{name}.cu", f"loss_{name}", idea, instructions)


SINGLE = _rung(1, "single", "a thread for each score", "DFMA", "RED")
VECTORS = _rung(4, "vectors", "four scores to a load", "LDG.E.128", "MUFU.EX2")
KERNELS = (
    SINGLE,
    _rung(2, "loop", "each thread takes many scores", "DFMA", "RED"),
    _rung(3, "floats", "the arithmetic is in floats", "MUFU.EX2", "MUFU.LG2"),
    VECTORS,
)


@dataclass(frozen=True)
class LossLaunch:
    """A rung and its grid. The first rung ignores `blocks`: it needs a thread for each score."""

    kernel: str
    blocks: int = 1056
    threads: int = 256

    def __post_init__(self) -> None:
        find_rung(KERNELS, self.kernel)
        whole_number("blocks", self.blocks, 1, _MOST_BLOCKS)
        if whole_number("threads", self.threads, WARP_LANES, _MOST_THREADS) % WARP_LANES:
            raise LabkitError(f"threads is {self.threads}, but must be a multiple of 32.")

    @property
    def rung(self) -> KernelRecord:
        return find_rung(KERNELS, self.kernel)

    @property
    def load_bytes(self) -> int:
        return 16 if self.rung is VECTORS else 4

    def grid(self, count: int = SCORES) -> int:
        return ceil_div(count, self.threads) if self.rung is SINGLE else self.blocks

    def arguments(self, scores: Any, total: Any) -> tuple[int, int, tuple[Any, ...]]:
        """For `Kernel.launch`, `simulate` and `estimate` alike. The loss is added to `total`."""
        return self.grid(len(scores)), self.threads, (scores, total, len(scores))

    @lru_cache(maxsize=32)  # noqa: B019 (a launch is three small values)
    def estimate(self, card: CardName = "H100") -> Estimate:
        arguments = self.arguments(random_scores(), np.zeros(1, np.float32))
        return self.rung.kernel().estimate(*arguments, card=card)

    def listing(self) -> str:
        """The kernel's function, with the line numbers that an estimate uses, under its grid."""
        head, _, rest = self.rung.kernel().source.text.partition('extern "C" ')
        lines = enumerate(rest.splitlines(), start=head.count("\n") + 1)
        numbered = "".join(f"{number:4}  {line}\n" for number, line in lines)
        return f"{self.grid():,} blocks of {self.threads} threads run this:\n{numbered}"

    def __str__(self) -> str:
        return f"{self.kernel}, {self.grid():,} x {self.threads} threads"


def random_scores(count: int = SCORES) -> np.ndarray:
    """The same on every call. They repeat, which makes a large array quick to fill."""
    scores = np.random.default_rng(0).standard_normal(_DIFFERENT_SCORES, np.float32)
    return np.resize(scores, count)


def total_loss(count: int = SCORES) -> float:
    """Of `random_scores(count)`."""
    losses = np.logaddexp(0, -random_scores(_DIFFERENT_SCORES), dtype=np.float64)
    repeats, rest = divmod(count, _DIFFERENT_SCORES)
    return float(repeats * losses.sum() + losses[:rest].sum())
