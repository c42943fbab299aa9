"""Measure how many bits an FP8 GEMM's accumulator keeps, and whether it follows Hopper's rule."""

from dataclasses import dataclass

import numpy as np

from labkit.analysis.accumulation import FRACTION_BITS, PRODUCTS_PER_INSTRUCTION
from labkit.cuda import choose_rung, current_gpu, to_cpu
from labkit.ops.gemm.fp8 import gemm_fp8
from labkit.ops.gemm.fp8_ladder import LADDER
from labkit.packed import PackedTensor, pack
from labkit.provenance import fresh_provenance

# A float32 result cannot show more.
MOST_BITS = 23


@dataclass(frozen=True)
class AccumulatorReport:
    origin: str
    survives: tuple[bool, ...]  # [j - 1]: whether a product 2^j times smaller than the sum counts
    agreement: float | None  # the share of random sums that equal the model's, bit for bit

    @property
    def fraction_bits(self) -> int:
        return (*self.survives, False).index(False)

    @property
    def matches_model(self) -> bool:
        return self.fraction_bits == FRACTION_BITS and self.agreement in (None, 1.0)

    def __str__(self) -> str:
        found = f"{self.origin}: the sum keeps {self.fraction_bits} fraction bits."
        if self.agreement is None:
            return found
        verdict = (
            "It follows the model of Hopper's tensor cores."
            if self.matches_model
            else f"It differs from the model of Hopper's tensor cores, which keeps {FRACTION_BITS} "
            "bits, so NumPy input does not reproduce this kernel on that card."
        )
        return f"{found} {self.agreement:.1%} of random sums equal the model's. {verdict}"


def probe_accumulator(
    device: str = "gpu", kernel: str | None = None, format: str = "e4m3"
) -> AccumulatorReport:
    """Add ever smaller products to a large one, and see which are lost. "cpu" probes the model.

    >>> print(probe_accumulator("cpu"))
    Predicted by the model: the sum keeps 13 fraction bits.
    """

    def fast_sums(a: PackedTensor, b: PackedTensor) -> np.ndarray:
        return to_cpu(gemm_fp8(a.to(device), b.to(device), "fast", kernel=kernel))

    # Row j holds 2^8 and, one instruction later, a factor of the product 2^(16 - j).
    gaps = np.arange(1, MOST_BITS + 1)
    a, b = np.zeros((2, MOST_BITS, 2 * PRODUCTS_PER_INSTRUCTION), np.float32)
    a[:, 0] = b[:, 0] = 2**8
    a[:, -1], b[:, -1] = 2.0 ** (8 - gaps // 2), 2.0 ** (8 - (gaps + 1) // 2)
    sums = fast_sums(pack(a, format), pack(b, format)).diagonal()
    survives = tuple((sums == 2**16 + 2.0 ** (16 - gaps)).tolist())
    if device == "cpu":
        return AccumulatorReport("Predicted by the model", survives, None)

    rng = np.random.default_rng()
    x, y = (pack(rng.standard_normal((64, 1024)), format) for _ in range(2))
    agreement = float(np.mean(fast_sums(x, y) == gemm_fp8(x, y, "fast")))
    rung = choose_rung(LADDER, kernel, current_gpu())
    origin = f'Kernel "{rung.name}" ({fresh_provenance(current_gpu().name)})'
    return AccumulatorReport(origin, survives, agreement)
