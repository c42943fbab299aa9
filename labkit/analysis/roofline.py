"""The least time that a kernel can take: that of its arithmetic, or that of its memory traffic."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Roofline:
    """
    >>> line = Roofline("A GEMM", 2 * 10**12, 3 * 10**9, "wgmma", 4000, "TOP/s", 3000, "")
    >>> line.compute_ms, line.memory_ms, line.limit, line.ceiling
    (0.5, 1.0, 'memory', 2000.0)
    """

    problem: str
    operations: int
    nbytes: int  # each operand read once, and the result written once
    instruction: str
    instruction_rate: float  # in `unit`, which counts 10^12 operations a second
    unit: str
    memory_gb_per_s: float
    origin: str  # of the two rates

    @property
    def compute_ms(self) -> float:
        return self.operations / self.instruction_rate / 1e9

    @property
    def memory_ms(self) -> float:
        return self.nbytes / self.memory_gb_per_s / 1e6

    @property
    def limit(self) -> str:
        return "memory" if self.memory_ms > self.compute_ms else self.instruction

    @property
    def ceiling(self) -> float:
        return self.operations / max(self.compute_ms, self.memory_ms) / 1e9

    def __str__(self) -> str:
        return (
            f"{self.problem}: {self.instruction} needs {self.compute_ms:.3g} ms and memory "
            f"{self.memory_ms:.3g} ms, so {self.limit} limits it to "
            f"{self.ceiling:,.0f} {self.unit}."
        )
