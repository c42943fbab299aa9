"""Runs atoms' instructions on bytes that the host has arranged, many atoms to one kernel."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from labkit.cuda import Address, Backend, Gpu, Kernel, KernelRecord, Launch, Plan, to_cpu
from labkit.errors import UnavailableError
from labkit.layout import ATOMS, CopyAtom, MmaAtom
from labkit.layout.atoms import REGISTER_BITS
from labkit.layout.atoms.mma import TYPE_BITS

Atom = MmaAtom | CopyAtom
Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Job:
    """An atom and its two inputs: for each, a row of bytes for each thread or row of a tile."""

    atom: Atom
    first: Bytes
    second: Bytes


def _word_bits(atom: Atom) -> int:
    return 64 if isinstance(atom, MmaAtom) and atom.input_bits >= 64 else REGISTER_BITS


def _words(atom: MmaAtom, operand: str) -> int:
    """How many registers of a thread the instruction takes for an operand."""
    bits = min(TYPE_BITS[getattr(atom, f"{operand}_type")], 64)
    return getattr(atom, operand)[1].size * bits // _word_bits(atom)


def _braced(count: int, first: int = 0, prefix: str = "%") -> str:
    return "{" + ",".join(f"{prefix}{first + number}" for number in range(count)) + "}"


def _operands(atom: Atom) -> list[str]:
    """The instruction's operands, by the names that its kernel gives them."""
    if isinstance(atom, CopyAtom):
        held = _braced(atom.matrices)
        return [held, "[%4]"] if atom.opcode == "ldmatrix" else ["[%4]", held]
    if atom.opcode == "mma":
        sums = _braced(_words(atom, "c"))
        return [sums, _braced(_words(atom, "a"), 4), _braced(_words(atom, "b"), 12), sums]

    a = "%4" if "a" in atom.in_shared_memory else _braced(_words(atom, "a"))
    operands = [_braced(_words(atom, "c"), prefix="sum"), a, "%5", "0"]  # C starts from nothing
    if atom.c_type != "s32":
        operands += ["1", "1"]  # neither A nor B is negated
    if atom.input_bits == 16:
        operands += ["0"] * len(atom.in_shared_memory)  # nor transposed
    return operands


def _output_words(atom: Atom) -> int:
    return _words(atom, "c") if isinstance(atom, MmaAtom) and atom.opcode == "wgmma" else 4


def _defines(atoms: Sequence[Atom]) -> dict[str, int | str]:
    runs = " ".join(
        f'RUN({block}, "{atom.instruction} {", ".join(_operands(atom))};")'
        for block, atom in enumerate(atoms)
    )
    if atoms[0].opcode == "wgmma":
        return {"INSTRUCTIONS": runs, "C_WORDS": _output_words(atoms[0])}
    return {"INSTRUCTIONS": runs, "WORD_BITS": _word_bits(atoms[0])}


MMA = KernelRecord(
    "mma atom",
    "atoms/01_mma.cu",
    "run_mma",
    "one mma.sync on registers that the host fills",
    ("HMMA",),
    threads=32,
    defines=_defines([ATOMS["SM80_16x8x8_F32F16F16F32_TN"]]),
)
LDMATRIX = KernelRecord(
    "ldmatrix atom",
    "atoms/02_ldmatrix.cu",
    "run_ldmatrix",
    "one ldmatrix, and where its elements arrive",
    ("LDSM",),
    threads=32,
    defines=_defines([ATOMS["SM75_U32x4_LDSM_N"]]),
)
WGMMA = KernelRecord(
    "wgmma atom",
    "atoms/03_wgmma.cu",
    "run_wgmma",
    "one wgmma on registers and shared memory that the host fills",
    ("QGMMA",),
    threads=128,
    min_sm=90,
    max_sm=90,
    defines=_defines([ATOMS["SM90_64x64x32_F32E4M3E4M3_RS_TN"]]),
)
STMATRIX = KernelRecord(
    "stmatrix atom",
    "atoms/04_stmatrix.cu",
    "run_stmatrix",
    "one stmatrix, and where its elements land",
    ("STSM",),
    threads=32,
    min_sm=90,
    defines=_defines([ATOMS["SM90_U32x4_STSM_N"]]),
)
KERNELS = (MMA, LDMATRIX, WGMMA, STMATRIX)

_RECORDS = {"mma": MMA, "ldmatrix": LDMATRIX, "wgmma": WGMMA, "stmatrix": STMATRIX}
# The words that each kernel sets aside for a thread, in its two inputs.
_INPUT_WORDS = {MMA: (8, 4), LDMATRIX: (4, 1), WGMMA: (4, 16), STMATRIX: (4, 1)}


def kernel_for(*atoms: Atom) -> Kernel:
    """The kernel in which block i runs the instruction of atom i. They are of one `batches`."""
    return _RECORDS[atoms[0].opcode].kernel(**_defines(atoms))


def batches(atoms: Sequence[Atom]) -> list[list[int]]:
    """The numbers of `atoms`, in groups that can share a kernel."""
    alike = defaultdict(list)
    for number, atom in enumerate(atoms):
        alike[atom.opcode, _word_bits(atom), _output_words(atom)].append(number)
    return list(alike.values())


def runs_on(atom: Atom, sm: int) -> bool:
    """Whether a card of this generation has the atom's instruction."""
    return atom.min_sm <= sm and _RECORDS[atom.opcode].supports(sm)


def cards_for(atom: Atom) -> str:
    return WGMMA.needs if atom.opcode == "wgmma" else f"sm_{atom.min_sm} or newer"


def require_instruction(atom: Atom, gpu: Gpu) -> None:
    if not runs_on(atom, gpu.sm):
        raise UnavailableError(
            f"{atom.name} needs {cards_for(atom)}, but {gpu.name} is sm_{gpu.sm}. "
            "The prediction needs no GPU."
        )


def run_all(backend: Backend, jobs: Sequence[Job]) -> list[Bytes]:
    """For each job, the bytes that each thread reports. Those past its output mean nothing."""
    for job in jobs:
        require_instruction(job.atom, backend.gpu)
    groups = batches([job.atom for job in jobs])
    outputs = chain(*(_run_batch(backend, [jobs[n] for n in numbers]) for numbers in groups))
    by_number = dict(zip(chain(*groups), outputs, strict=True))
    return [by_number[number] for number in range(len(jobs))]


def _run_batch(backend: Backend, jobs: Sequence[Job]) -> Bytes:
    atoms = [job.atom for job in jobs]
    record, word = _RECORDS[atoms[0].opcode], np.dtype(f"uint{_word_bits(atoms[0])}")
    first_words, second_words = _INPUT_WORDS[record]

    def in_slots(inputs: list[Bytes], words: int) -> NDArray[np.unsignedinteger]:
        slots = np.zeros((len(jobs), record.threads, words * word.itemsize), np.uint8)
        for slot, rows in zip(slots, inputs, strict=True):
            if record is WGMMA:  # a tile's rows follow each other, whichever thread copies them
                slot.reshape(-1)[: rows.size] = rows.ravel()
            else:
                slot[: len(rows), : rows.shape[1]] = rows
        return slots.view(word)

    first = backend.take(in_slots([job.first for job in jobs], first_words))
    second = backend.take(in_slots([job.second for job in jobs], second_words))
    output = backend.empty((len(jobs), record.threads, _output_words(atoms[0])), word)
    args = (Address("first"), Address("second"), Address("output"))
    plan = Plan.of(Launch(kernel_for(*atoms), len(jobs), record.threads, args))
    backend.run(plan, first=first, second=second, output=output)
    return to_cpu(output).view(np.uint8)
