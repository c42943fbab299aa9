"""Stand-ins for machine instructions, made from PTX, for a computer that has no assembler."""

import re

from labkit.analysis.timing.work import Step
from labkit.sim.ptx.program import Instruction, Register
from labkit.sim.run import Loaded
from labkit.sim.sampling.slices import BRANCHES, moves_memory

# What the assembler usually makes of an instruction, as a chain. The first match counts.
_USUAL_CODE = {
    r"mov|cvta|(ld|st)\.param|cvt\.[su]\d+\.[su]\d+|bar\.warp": "",
    r"bra": "BRA",
    r"exit|trap": "EXIT",
    r"bar": "BAR",
    r"cp\.async\.commit": "LDGDEPBAR",
    r"cp\.async\.wait": "DEPBAR.LE",
    r"cp\.async\.c[ag]": "LDGSTS",
    r"wgmma\.wait": "WARPGROUP.DEPBAR.LE",
    r"ld\.const": "LDC",
    r"ld.*\.shared|ldmatrix": "LDS",
    r"st.*\.shared|stmatrix": "STS",
    r"(atom|red)\b.*\.shared.*\.f\d": "LDS FADD ATOMS.CAST",
    r"(atom|red)\b.*\.shared": "ATOMS",
    r"(atom|red)\b.*\.(add|min|max)\.[su]": "VOTEU ATOMG",  # see `Demands._is_merged`
    r"(atom|red)\b": "ATOMG",
    r"ld|wmma\.load": "LD",
    r"st|wmma\.store": "ST",
    r"shfl": "SHFL",
    r"redux": "REDUX",
    r"match": "MATCH",
    r"(div|rcp|sqrt)\.r.*f64": "MUFU" + " DFMA" * 8,
    r"(div|rcp|sqrt)\.r.*f32": "MUFU FCHK" + " FFMA" * 5,
    r"(div|rem)\.[su]64": "I2F MUFU F2I" + " IMAD.WIDE IADD3 IADD3 IMAD" * 16,
    r"(div|rem)\.[su]": "I2F MUFU F2I IMAD IMAD.HI IMAD.HI IMAD" + " ISETP IADD3" * 4,
    r"div|rcp|r?sqrt|sin|cos|ex2|lg2|tanh": "FMUL MUFU",
    r"popc|clz|bfind|brev": "POPC",
    r"cvt.*64": "F2F.F64",
    r"cvt\.r.i": "F2I",
    r"(add|sub|mul|fma|mad|setp).*f64": "DFMA",
    r"(add|sub|mul|fma).*f16": "HFMA2",
    r"(add|sub|mul|fma|mad).*f32": "FFMA",
    r"(mul|mad)\.(wide|hi)": "IMAD.WIDE",
    r"(mul|mad).*64": "IMAD.WIDE IMAD IMAD",
    r"mul|mad|dp\da": "IMAD",
    r"add\.s64": "",  # mostly a pointer's, which a multiplication or the access itself takes in
    r"": "IADD3",
}
_LOADS_FOLLOWED = 8
_PRODUCTS = {"f64": "DMMA", "b1": "BMMA", "s8": "IMMA", "u8": "IMMA", "s4": "IMMA", "u4": "IMMA"}


def plain_steps(kernel: Loaded) -> tuple[Step, ...]:
    """Each waits for the registers that it reads. They have no pauses planned."""
    code = [op for op, _ in kernel.code]
    chains = [_chain(op, position) for position, op in enumerate(code)]
    starts = [0]
    for chain in chains:
        starts.append(starts[-1] + len(chain))
    steps = []
    # What must be ready before a register is: its own instruction, and loads not yet waited for.
    boards: dict[Register, tuple[Instruction, ...]] = {}
    owed: dict[Instruction, None] = {}  # the loads whose values this stretch has used
    for op, chain in zip(code, chains, strict=True):
        needs = list(dict.fromkeys(board for each in op.sources for board in boards.get(each, ())))
        # The assembler starts loads early, so arithmetic between two of them holds neither up.
        loads = [each for each in needs if _is_far_load(each)]
        is_arithmetic = not moves_memory(op) and op.name not in (*BRANCHES, "bar", "shfl")
        owed |= dict.fromkeys(loads)
        waits = [each for each in needs if not (is_arithmetic and each in loads)]
        if op.name in (*BRANCHES, "bar") and chain:
            waits, owed = [*waits, *owed], {}
        later = [*loads[-_LOADS_FOLLOWED:], op] if is_arithmetic else [op]
        boards |= dict.fromkeys(op.results, tuple(later if chain else needs))
        for opcode in chain:
            steps.append(_step(op, opcode, tuple(waits), starts))
            waits = [op]
    return tuple(steps)


def _is_far_load(op: Instruction) -> bool:
    return op.name == "ld" and op.space in ("", "global") and "param" not in op.words


def _step(op: Instruction, opcode: str, waits: tuple[object, ...], starts: list[int]) -> Step:
    count = op.operands[0] if op.operands and isinstance(op.operands[0], int) else 0
    operands = "R0, gdesc gsb0" if op.name == "wgmma" and op.results else hex(count)
    targets = tuple(starts[to] for to in op.targets)
    return Step(opcode, op.ptx_line, 1, op, waits, op.guard is not None, targets, operands)


def _chain(op: Instruction, position: int) -> list[str]:
    if op.name == "bra" and op.guard is None and op.targets == [position + 1]:
        return []
    if shape := re.search(
        r"mma.*\.m(\d+)n(\d+)k(\d+)", op.opcode if "mma" in op.opcode[:9] else ""
    ):
        m, n, k = map(int, shape.groups())
        if op.name == "wgmma":
            return [f"HGMMA.64x{n}x{k}"]
        if op.name == "mma" or "mma" in op.words:
            name = next((_PRODUCTS[word] for word in op.words if word in _PRODUCTS), "HMMA")
            return [f"{name}.8x8x{m * n * k // 64}" + ".TF32" * ("tf32" in op.words)]
    return next(code for usual, code in _USUAL_CODE.items() if re.match(usual, op.opcode)).split()
