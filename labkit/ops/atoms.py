"""Tests a thread-value layout against the instruction that it claims to describe."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from labkit.cuda import (
    Address,
    Backend,
    Gpu,
    Kernel,
    KernelRecord,
    Launch,
    Plan,
    gpu_backend,
    to_cpu,
)
from labkit.errors import LabkitError, UnavailableError
from labkit.layout import CopyAtom, Layout, MmaAtom, atoms
from labkit.layout.fragments import Fragments
from labkit.layout.limits import check_listable
from labkit.packed import pack
from labkit.provenance import fresh_provenance


def _defines(atom: MmaAtom | CopyAtom) -> dict[str, int | str]:
    quoted = f'"{atom.instruction}"'
    if isinstance(atom, CopyAtom):
        return {"INSTRUCTION": quoted, "MATRICES": atom.matrices}
    return {
        "INSTRUCTION": quoted,
        "A_WORDS": atom.a[1].size * atom.input_bits // atoms.REGISTER_BITS,
        "B_WORDS": atom.b[1].size * atom.input_bits // atoms.REGISTER_BITS,
        "C_WORDS": atom.c[1].size,
    }


MMA = KernelRecord(
    "mma atom",
    "atoms/01_mma.cu",
    "run_mma",
    "one mma.sync on registers that the host fills",
    ("HMMA",),
    threads=32,
    defines=_defines(atoms.atom("SM80_16x8x8_F32F16F16F32_TN")),
)
LDMATRIX = KernelRecord(
    "ldmatrix atom",
    "atoms/02_ldmatrix.cu",
    "run_ldmatrix",
    "one ldmatrix, and where its elements arrive",
    ("LDSM",),
    threads=32,
    defines=_defines(atoms.atom("SM75_U32x4_LDSM_N")),
)
WGMMA = KernelRecord(
    "wgmma atom",
    "atoms/03_wgmma.cu",
    "run_wgmma",
    "one wgmma with A in registers that the host fills",
    ("QGMMA",),
    threads=128,
    min_sm=90,
    max_sm=90,
)
KERNELS = (MMA, LDMATRIX, WGMMA)


def kernel_for(atom: MmaAtom | CopyAtom) -> Kernel:
    """The kernel that runs this atom's instruction once."""
    record = _record(atom)
    return record.kernel() if record is WGMMA else record.kernel(**_defines(atom))


def runs_on(atom: MmaAtom | CopyAtom, sm: int) -> bool:
    """Whether a card of this generation has the atom's instruction."""
    return atom.min_sm <= sm and _record(atom).supports(sm)


def require_instruction(atom: MmaAtom | CopyAtom, gpu: Gpu) -> None:
    if not runs_on(atom, gpu.sm):
        needs = WGMMA.needs if _record(atom) is WGMMA else f"sm_{atom.min_sm} or newer"
        raise UnavailableError(
            f"{atom.name} needs {needs}, but {gpu.name} is sm_{gpu.sm}. "
            "The prediction needs no GPU."
        )


def _record(atom: MmaAtom | CopyAtom) -> KernelRecord:
    if isinstance(atom, CopyAtom):
        return LDMATRIX
    return MMA if atom.threads == atoms.WARP_LANES else WGMMA


INPUTS = ("random", "ones")

_FLOATS = {"f16": np.float16, "e4m3": ml_dtypes.float8_e4m3fn}
_INTEGERS = {"s8": "int8", "s4": "int4", "b1": "uint1"}
_COMBINE = {"multiply": np.multiply, "xor": np.bitwise_xor, "and": np.bitwise_and}


@dataclass(frozen=True, eq=False, repr=False)
class AtomCheck:
    """What an instruction gives when its data is dealt out by `fragments`, beside the truth.

    `expected` and `got` are the output tile. Where no thread delivers an element, `got` is NaN.
    """

    atom: MmaAtom | CopyAtom
    fragments: tuple[Fragments, ...]
    expected: NDArray[np.float64]
    got: NDArray[np.float64]
    origin: str

    @property
    def wrong(self) -> int:
        """How many elements of the output differ."""
        return int((self.got != self.expected).sum())

    def __repr__(self) -> str:
        return f"{self.atom.name}: {self.wrong} of {self.got.size} results wrong ({self.origin})"


def check_atom(
    atom: str | MmaAtom | CopyAtom,
    *,
    on_gpu: bool = False,
    inputs: str = "random",
    seed: int = 0,
    **layouts: Layout,
) -> AtomCheck:
    """Deal data out by the atom's layouts, run its instruction, and compare with NumPy.

    Your own layouts, as `a=`, `b=`, `c=` or `dst=`, replace the atom's. With `on_gpu` the real
    instruction runs; without, its result is predicted from the atom's own layouts.

    >>> check_atom("SM80_16x8x16_F32F16F16F32_TN", c=Layout((32, 4))).wrong > 0
    True
    """
    atom = atom if isinstance(atom, MmaAtom | CopyAtom) else atoms.atom(atom)
    operands = ("a", "b", "c") if isinstance(atom, MmaAtom) else ("dst",)
    if unknown := sorted(layouts.keys() - set(operands)):
        raise LabkitError(f"{atom.name} takes layouts for {', '.join(operands)}, not {unknown[0]}.")
    if inputs not in INPUTS:
        raise LabkitError(f'inputs is "random" or "ones", not {inputs!r}.')
    dealt = tuple(_checked(atom, operand, layouts.get(operand)) for operand in operands)

    if not on_gpu:
        return compare(None, atom, dealt, inputs, seed, "predicted")
    with gpu_backend() as backend:
        return compare(backend, atom, dealt, inputs, seed, fresh_provenance(backend.gpu.name))


def compare(
    backend: Backend | None,
    atom: MmaAtom | CopyAtom,
    dealt: tuple[Fragments, ...],
    inputs: str,
    seed: int,
    origin: str,
) -> AtomCheck:
    """The check itself, for layouts of the atom's sizes. With no back end, it is predicted."""
    if backend is not None:
        require_instruction(atom, backend.gpu)
    rng = np.random.default_rng(seed)
    if isinstance(atom, MmaAtom):
        expected, held = _multiply(atom, dealt[0], dealt[1], rng, inputs, backend)
    else:
        expected, held = _load(atom, rng, inputs, backend)

    # Each thread stores its values where the output layout says that they belong.
    indices = dealt[-1].indices
    inside = (indices >= 0) & (indices < expected.size)
    got = np.full(expected.size, np.nan)
    got[indices[inside]] = held[inside]
    return AtomCheck(
        atom, dealt, expected.astype(float), got.reshape(expected.shape, order="F"), origin
    )


def _checked(atom: MmaAtom | CopyAtom, operand: str, layout: Layout | None) -> Fragments:
    own, given = atom.fragments(operand), atom.fragments(operand, layout)
    if (given.threads, given.values) != (own.threads, own.values):
        raise LabkitError(
            f"The {operand} of {atom.name} is {own.threads} threads by {own.values} values, but "
            f"{layout} gives {given.threads} by {given.values}."
        )
    return given


def _multiply(
    atom: MmaAtom,
    a: Fragments,
    b: Fragments,
    rng: np.random.Generator,
    inputs: str,
    backend: Backend | None,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The true product, and each [thread, value] of the accumulator after the instruction."""
    a_matrix, a_held = _deal(atom, a, rng, inputs)
    b_matrix, b_held = _deal(atom, b, rng, inputs)
    expected = _product(atom, a_matrix, b_matrix)
    if backend is not None:
        sum_type = np.float32 if atom.input_type in _FLOATS else np.int32
        registers = [_as_registers(atom, held) for held in (a_held, b_held)]
        return expected, _run_once(backend, atom, registers, atom.c[1].size, sum_type)

    # The hardware reads the registers by the atom's layouts, whatever was meant.
    seen = [_gather(atom.fragments("a"), a_held), _gather(atom.fragments("b"), b_held)]
    return expected, _product(atom, *seen).ravel(order="F")[atom.fragments("c").indices]


def _load(
    atom: CopyAtom, rng: np.random.Generator, inputs: str, backend: Backend | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A tile in which every element differs, and each [thread, value] after the instruction."""
    dst = atom.fragments("dst")
    tile = rng.permutation(dst.layout.size).astype(np.uint16).reshape(dst.shape)
    if inputs == "ones":
        tile[:] = 1
    if backend is not None:
        row_of_thread = atom.fragments("src").indices[:, 0].astype(np.int32)
        return tile, _run_once(backend, atom, [tile, row_of_thread], dst.values, np.uint16)
    return tile, tile.ravel(order="F")[dst.indices]


def _deal(
    atom: MmaAtom, fragments: Fragments, rng: np.random.Generator, inputs: str
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A matrix, and each [thread, value] of it. A wrong layout reads the memory around it."""
    rows, columns = fragments.shape
    start = min(int(fragments.indices.min()), 0)
    length = max(int(fragments.indices.max()) + 1, rows * columns) - start
    check_listable(length, f"The memory that {fragments.layout} reads")

    # Sums of such small integers are exact in every format, so any difference is a layout's fault.
    low, high = (0, 1) if atom.input_type == "b1" else (-4, 4)
    if inputs == "ones":
        low = high = 1
    memory = rng.integers(low, high, length, dtype=np.int8, endpoint=True)
    matrix = memory[-start : rows * columns - start].reshape(fragments.shape, order="F")
    return matrix, memory[fragments.indices - start]


def _gather(fragments: Fragments, held: NDArray[Any]) -> NDArray[Any]:
    matrix = np.zeros(fragments.holders.size, held.dtype)
    matrix[fragments.indices] = held
    return matrix.reshape(fragments.shape, order="F")


def _product(atom: MmaAtom, a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    return _COMBINE[atom.operation](a[:, None, :], b[None, :, :]).sum(axis=2, dtype=np.int64)


def _as_registers(atom: MmaAtom, held: NDArray[Any]) -> NDArray[np.uint32]:
    if atom.input_type in _FLOATS:
        return np.frombuffer(held.astype(_FLOATS[atom.input_type]).tobytes(), np.uint32)
    return np.frombuffer(pack(held, _INTEGERS[atom.input_type]).tobytes(), np.uint32)


def _run_once(
    backend: Backend,
    atom: MmaAtom | CopyAtom,
    operands: list[NDArray[Any]],
    values: int,
    dtype: type,
) -> NDArray[Any]:
    held = backend.empty((atom.threads, values), dtype)
    args = (Address("first"), Address("second"), Address("held"))
    first, second = map(backend.take, operands)
    plan = Plan.of(Launch(kernel_for(atom), 1, atom.threads, args))
    backend.run(plan, first=first, second=second, held=held)
    return to_cpu(held)
