"""The kernels of kernels/atoms/, each of which runs one atom's instruction once."""

from labkit.cuda import Gpu, Kernel, KernelRecord
from labkit.errors import UnavailableError
from labkit.layout import CopyAtom, MmaAtom, atoms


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
