"""Each lab's kernel on the simulator, at a small size, against the result from the CPU."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.analysis.banks.conflicts import BankReport
from labkit.analysis.copy.plan import CopyPlan
from labkit.analysis.copy.vectors import byte_span, origin_on_a_line
from labkit.arithmetic import round_up
from labkit.cuda.simulator.backend import SimulatedRun
from labkit.errors import LabkitError
from labkit.formats import bytes_needed, element_type
from labkit.formats.minifloats import E5M2
from labkit.ops import simulated
from labkit.ops.atoms import AtomCheck
from labkit.ops.gemm.simulated import simulate_gemm_b1, simulate_gemm_fp8
from labkit.packed import PackedTensor, pack
from labkit.phrases import counted
from labkit.sim import Simulation

# A larger problem is cut down to these: a few blocks, and a second or so.
LARGEST_SIDE = 128
LARGEST_ROW_BYTES = 256
LARGEST_PACKING = 2**14
# A copy cannot be cut down, since its shape decides its plan.
LARGEST_COPY_ELEMENTS, LARGEST_COPY_BYTES = 2**17, 2**24


@dataclass(frozen=True, eq=False)
class CheckedRun:
    """`check` says what `is_right` stands for. `detail` is a report with a picture, or None."""

    label: str
    is_right: bool
    check: str
    counts: str
    detail: Any = None

    def __str__(self) -> str:
        return f"{self.label}: {self.check if self.is_right else 'WRONG'}; {self.counts}"


def check_transpose(rung: str, rows: int, columns: int) -> CheckedRun:
    shape = min(rows, LARGEST_SIDE), min(columns, LARGEST_SIDE)
    x = np.random.default_rng(0).random(shape, np.float32)
    run = simulated.simulate_transpose(x, rung)
    label = f"{rung}, {shape[0]} x {shape[1]} floats"
    return _against_numpy(label, run, x.T, detail=run.simulation)


def check_gemm_b1(rung: str, shape: tuple[int, int, int], op: str) -> CheckedRun:
    a, b = _small_operands(shape, element_bits=1, low=0, high=1)
    run = simulate_gemm_b1(pack(a, "uint1"), pack(b, "uint1"), rung, op)
    differing = a @ (1 - b).T + (1 - a) @ b.T
    expected = {"xor": differing, "and": a @ b.T, "dot": a.shape[1] - 2 * differing}[op]
    label = f"{rung}, {op}, {len(a)} x {len(b)} x {a.shape[1]}"
    return _against_numpy(label, run, expected, detail=run.simulation)


def check_gemm_fp8(rung: str, shape: tuple[int, int, int], format: str = "e4m3") -> CheckedRun:
    a, b = _small_operands(shape, element_bits=8, low=-4, high=4)  # so every sum is exact
    run = simulate_gemm_fp8(pack(a, format), pack(b, format), rung)
    label = f"{rung}, {format}, {len(a)} x {len(b)} x {a.shape[1]}"
    return _against_numpy(label, run, a @ b.T, detail=run.simulation)


def check_packing(name: str, count: int, *, unpack: bool) -> CheckedRun:
    dtype, count = element_type(name), min(count, LARGEST_PACKING)
    data = np.random.default_rng(0).integers(0, 256, bytes_needed(count, dtype.bits), np.uint8)
    packed = PackedTensor.frombuffer(data, dtype, count)
    values = packed.unpack()
    label = f"{'unpack' if unpack else 'pack'} {count:,} {dtype.name}"
    if unpack:
        return _against_numpy(label, simulated.simulate_unpack(packed), values)
    stored = np.frombuffer(packed.tobytes(), np.uint8)
    return _against_numpy(label, simulated.simulate_pack(values, name), stored)


def check_addition(rung: str, a: int, b: int, rounding: str, predicted_code: int) -> CheckedRun:
    first, second = np.array([[a], [b]], np.uint32)
    run = simulated.simulate_e5m2_add(first, second, rung, rounding)
    check = f"the sum is {E5M2.values[predicted_code]:g}, as predicted"
    return _checked(f"{rung} addition", run, run.result.item() == predicted_code, check)


def check_request(label: str, request: BankReport) -> CheckedRun:
    wavefronts = simulated.simulate_bank_probe(request).result
    counts = f"{counted(wavefronts, 'wavefront')} a request (ideal {request.ideal})"
    return CheckedRun(label, wavefronts == request.wavefronts, "as predicted", counts)


def check_copy(label: str, plan: CopyPlan) -> CheckedRun:
    layouts, bits = (plan.src, plan.dst), plan.element_bits
    spans = [byte_span(layout, bits) for layout in layouts]
    nbytes = max(span.stop - span.start for span in spans)
    if plan.src.size > LARGEST_COPY_ELEMENTS or nbytes > LARGEST_COPY_BYTES:
        raise LabkitError(
            f"The copy has {plan.src.size:,} elements across {nbytes:,} bytes, but a lab simulates "
            f"at most {LARGEST_COPY_ELEMENTS:,} across {LARGEST_COPY_BYTES:,}. Try a smaller tile."
        )
    src_origin, dst_origin = origins = list(map(origin_on_a_line, spans, plan.skew_bytes))
    random = np.random.default_rng(0)
    # Whole words, since a sub-byte element is written by an atomic on its word.
    src, dst = arrays = [
        random.integers(0, 256, round_up(origin + span.stop, 4), np.uint8)
        for span, origin in zip(spans, origins, strict=True)
    ]
    run = simulated.simulate_copy(plan, src, dst, origins=(src_origin, dst_origin))
    found = []
    for layout, array, origin in zip(layouts, arrays, origins, strict=True):
        positions = 8 * origin + bits * layout.offsets()[:, None] + np.arange(bits)
        found.append(array[positions // 8] >> positions % 8 & 1)
    check = f"{counted(plan.src.size, 'element')} arrived"
    return _checked(label, run, np.array_equal(*found), check)


def check_instruction(predicted: AtomCheck, inputs: str) -> CheckedRun:
    """A wrong layout gives wrong results. They must be the very ones that were predicted."""
    run = simulated.simulate_atom(predicted, inputs)
    found: AtomCheck = run.result
    is_right = np.array_equal(found.got, predicted.got, equal_nan=True)
    check = f"{found.wrong} of {found.got.size} results wrong, as predicted"
    return _checked(found.atom.name, run, is_right, check, detail=found)


def _small_operands(
    shape: tuple[int, int, int], element_bits: int, low: int, high: int
) -> list[np.ndarray]:
    *sides, k = shape
    k = min(k, 8 * LARGEST_ROW_BYTES // element_bits)
    random = np.random.default_rng(0)
    shapes = [(min(side, LARGEST_SIDE), k) for side in sides]
    return [random.integers(low, high + 1, each).astype(np.float32) for each in shapes]


def _against_numpy(
    label: str, run: SimulatedRun, expected: np.ndarray, detail: Any = None
) -> CheckedRun:
    is_right = np.array_equal(run.result, expected)
    return _checked(label, run, is_right, "equal to NumPy's result", detail)


def _checked(
    label: str, run: SimulatedRun, is_right: bool, check: str, detail: Any = None
) -> CheckedRun:
    has_problems = any(launch.problems for launch in run.launches)
    return CheckedRun(label, is_right and not has_problems, check, _counts(run.simulation), detail)


def _counts(launch: Simulation) -> str:
    requests = sum(site.requests for site in launch.sites(space="global"))
    text = (
        f"{counted(requests, 'global request')}, {counted(launch.global_sectors, 'sector')} "
        f"(ideal {launch.ideal_sectors:,})"
    )
    if launch.shared_wavefronts:
        wavefronts = counted(launch.shared_wavefronts, "shared wavefront")
        text += f"; {wavefronts} (ideal {launch.ideal_wavefronts:,})"
    return text
