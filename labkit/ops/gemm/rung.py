"""A rung of any GEMM, and the one path from checked input to its plan."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from labkit.arithmetic import ceil_div
from labkit.cuda import Address, Backend, Gpu, KernelRecord, Launch, Plan, choose_rung, find_rung
from labkit.cuda.plan import Draft
from labkit.errors import LabkitError
from labkit.ops.gemm.alignment import CHUNK_BYTES, AlignedRows, Rows, align_rows
from labkit.ops.gemm.job import Job
from labkit.packed import PackedTensor
from labkit.packed.form import Form

Defines = Mapping[str, int | str]

# These mirror gemm_operand.cuh and swizzled_ring.cuh in kernels/common/.
STEP_BYTES = 128
SWIZZLED_RING_BYTES = 3 * 2 * 128 * STEP_BYTES

RESULT = Address("c")


class Problem(NamedTuple):
    """All that a plan depends on, besides the card. It is a tuple because those hash quickly."""

    a: Rows
    b: Rows
    k: int
    result_is_aligned: bool  # whether it starts on a 16-byte boundary
    options: Any  # the family's own

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.a.height, self.b.height, self.k


@dataclass(frozen=True, eq=False)
class ChoosyRung(KernelRecord):
    """A rung that may turn a problem down, which then goes to the rung below."""

    def objection(self, options: Any) -> str | None:
        """Why this rung cannot do what `options` ask, as the rest of a sentence about it."""
        return None


@dataclass(frozen=True, eq=False)
class GemmRung(ChoosyRung):
    """A family's rungs say how they are launched, and what problems they cannot take."""

    shared_bytes: int = 0
    whole_lines: bool = False  # see `aligned_row_bytes`

    def aligned_rows(self, draft: Draft, problem: Problem, gpu: Gpu) -> AlignedRows:
        """The operands as the kernel reads them. Any copying is added to `draft`."""
        return align_rows(draft, problem.a, problem.b, self.whole_lines)

    def main_launch(self, draft: Draft, problem: Problem, rows: AlignedRows, gpu: Gpu) -> Launch:
        """The launch that writes `RESULT`. Whatever must run before it is added to `draft`."""
        raise NotImplementedError

    @lru_cache(maxsize=1024)  # noqa: B019 (records last as long as the process)
    def plan(self, problem: Problem, gpu: Gpu) -> Plan:
        draft = Draft()
        rows = self.aligned_rows(draft, problem, gpu)
        return draft.finish(self.main_launch(draft, problem, rows, gpu))

    @lru_cache(maxsize=1024)  # noqa: B019
    def job(self, a: Form, b: Form, result_is_aligned: bool, options: Any, gpu: Gpu) -> Job:
        def plan_for(a_rows: Rows, b_rows: Rows) -> Plan:
            k = a.placement.shape[1]
            return self.plan(Problem(a_rows, b_rows, k, result_is_aligned, options), gpu)

        return Job.of(a, b, plan_for)

    def run(
        self,
        backend: Backend,
        a: PackedTensor,
        b: PackedTensor,
        result: Any,
        options: Any,
        named: dict[str, Any],
    ) -> None:
        """Multiply non-empty operands. `named` has the other arrays and numbers of the plan."""
        is_aligned = backend.address(result) % CHUNK_BYTES == 0
        named["c"] = result
        self.job(a._form, b._form, is_aligned, options, backend.gpu).run(backend, a, b, named)

    def block_for_each_tile(
        self, problem: Problem, rows: AlignedRows, defines: Defines, *others: Any
    ) -> Launch:
        """The launch of a kernel that takes the operands, `others`, the result, M, N and K."""
        m, n, _ = problem.sizes
        blocks = ceil_div(m, self.tile[0]) * ceil_div(n, self.tile[1])
        args = (rows.a, rows.b, *others, RESULT, *problem.sizes)
        return Launch(self.kernel(**defines), blocks, self.threads, args, self.shared_bytes)


Rung = TypeVar("Rung", bound=ChoosyRung)


@lru_cache(maxsize=256)
def _candidates(ladder: tuple[Rung, ...], name: str | None, gpu: Gpu | None) -> tuple[Rung, ...]:
    if gpu is not None:
        choose_rung(ladder, name, gpu)  # which refuses what the card lacks
    if name is not None:
        return (find_rung(ladder, name),)
    return tuple(rung for rung in ladder if gpu is None or rung.supports(gpu.sm))


def candidates(ladder: tuple[Rung, ...], name: Any, gpu: Gpu | None) -> tuple[Rung, ...]:
    """The rung called `name`, or for None all that the card has. With no card, any will do."""
    return _candidates(ladder, None if name is None else str(name), gpu)


def highest(rungs: tuple[Rung, ...], options: Any) -> Rung:
    """The last of the rungs that has no objection."""
    for rung in reversed(rungs):
        if rung.objection(options) is None:
            return rung
    raise LabkitError(f'The "{rungs[0].name}" kernel {rungs[0].objection(options)}')
