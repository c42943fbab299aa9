"""Runs a chosen rung on the simulator: NumPy in, and the result out with its counts.

Nothing falls back to this. A lab calls it by name when there is no GPU, at a small size.
"""

from dataclasses import replace

import numpy as np

from labkit.analysis.banks import BankReport
from labkit.analysis.copy_plan import CopyPlan
from labkit.cuda import Gpu, KernelCall
from labkit.errors import LabkitError
from labkit.formats import IntegerType, bytes_needed, element_type
from labkit.formats.rounding import arithmetic_rounding
from labkit.ops import atoms, bank_probe, copy, e5m2, transpose
from labkit.ops.atom_kernels import require_instruction
from labkit.ops.simulated_run import SimulatedRun, choose_portable, require_on_cpu
from labkit.packed import PackedTensor
from labkit.packed.arrays import as_numbers
from labkit.packed.gpu_integers import pack_call, unpack_call
from labkit.packed.misfits import check_block
from labkit.sim import SIMULATED_SM, Pointer, Simulation
from labkit.sim.memory import MAX_GLOBAL_BYTES, MAX_SHARED_BYTES

# For the ops that check what a card can do.
_SIMULATOR = Gpu(
    name="the simulator",
    sm=SIMULATED_SM,
    multiprocessors=1,
    memory_bytes=MAX_GLOBAL_BYTES,
    l2_bytes=0,
    shared_bytes_per_block=MAX_SHARED_BYTES,
)


def simulate_transpose(x: np.ndarray, kernel: str) -> SimulatedRun:
    """The transpose of a 2-D array by a rung of `lk.transpose`, or by "narrow"."""
    rung = choose_portable(transpose.KERNELS, kernel)
    require_on_cpu(x)
    source = np.asarray(x)
    if source.ndim != 2 or not source.size or source.itemsize not in transpose.ELEMENT_BYTES:
        raise LabkitError(
            f"x has the shape {source.shape} and {source.itemsize}-byte elements, but must be a "
            "non-empty matrix with elements of 1, 2, 4, 8 or 16 bytes."
        )
    target = np.empty(source.shape[::-1], source.dtype)
    # The simulator makes each array a contiguous, aligned allocation.
    call = transpose.transpose_call(target, source.copy(order="C"), rung, addresses=(0, 0))
    return SimulatedRun(target, (call.simulate(),))


def simulate_copy(
    plan: CopyPlan,
    src: np.ndarray,
    dst: np.ndarray,
    *,
    tail: bool = False,
    origins: tuple[int, int] = (0, 0),
) -> SimulatedRun:
    """As `run_copy`. The result is `dst`, which is updated in place."""
    require_on_cpu(src, dst)
    source, target = map(Pointer, copy.checked_storages(plan, src, dst, origins), origins)
    calls = (copy.copy_call(vectors, source, target) for vectors in copy.parts_of(plan, tail))
    return SimulatedRun(dst, tuple(call.simulate() for call in calls))


def simulate_bank_probe(request: BankReport) -> SimulatedRun:
    """Issue a request from `bank_conflicts` with the probe. The result is wavefronts a request."""
    elapsed = np.zeros(1, np.int64)
    call = bank_probe.probe_call([request], bank_probe.FEWEST_REPEATS, _SIMULATOR, elapsed)
    simulation = call.simulate()
    issued = sum(site.requests for site in simulation.sites(space="shared"))
    # The probe reads garbage on purpose: only the addresses matter.
    return SimulatedRun(simulation.shared_wavefronts // issued, (replace(simulation, problems=()),))


def simulate_pack(values: np.ndarray, dtype: IntegerType | str) -> SimulatedRun:
    """The dense bytes of `values`, which wrap round if they do not fit."""
    require_on_cpu(values)
    values, dtype = as_numbers(values, "values"), _integer_type(dtype)
    check_block(values.reshape(-1), dtype, "wrap", 0, values.shape)
    storage = np.zeros(bytes_needed(values.size, dtype.bits), np.uint8)
    return SimulatedRun(storage, (pack_call(values, dtype, "wrap", storage, 0).simulate(),))


def simulate_unpack(tensor: PackedTensor) -> SimulatedRun:
    """As `tensor.unpack()`, for an integer type."""
    dtype = _integer_type(tensor.dtype)
    storage = np.frombuffer(tensor.tobytes(), np.uint8)
    values = np.zeros(tensor.shape, dtype.value_dtype)
    return SimulatedRun(values, (unpack_call(storage, 0, dtype, values).simulate(),))


def _integer_type(spelling: object) -> IntegerType:
    dtype = element_type(spelling)
    if not isinstance(dtype, IntegerType):
        raise LabkitError(f"The type is {dtype.name}, but this kernel takes integer types.")
    return dtype


def simulate_e5m2_add(
    a: np.ndarray, b: np.ndarray, kernel: str, rounding: str = "nearest_even"
) -> SimulatedRun:
    """As `labkit.ops.e5m2.add`, on uint32 words of four codes."""
    rung, mode = choose_portable(e5m2.KERNELS, kernel), arithmetic_rounding(rounding)
    out = np.zeros(a.shape, np.uint32)
    return SimulatedRun(out, (e5m2.arithmetic_call(rung, "add", [a, b], mode, out).simulate(),))


def simulate_atom(predicted: atoms.AtomCheck, inputs: str = "random") -> SimulatedRun:
    """Repeat a `check_atom` of seed 0 with the instruction itself. The result is an `AtomCheck`."""
    require_instruction(predicted.atom, _SIMULATOR)
    launches: list[Simulation] = []

    def simulate(call: KernelCall) -> None:
        launches.append(call.simulate())

    found = atoms.compare(predicted.atom, predicted.fragments, inputs, 0, simulate, "simulated")
    return SimulatedRun(found, tuple(launches))
