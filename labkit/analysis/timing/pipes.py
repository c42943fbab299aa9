"""Which unit of a multiprocessor each machine instruction keeps busy, and for how long."""

import re
from functools import cache

from labkit.analysis.timing.card import Card
from labkit.errors import LabkitError

SHARED = "shared memory"
TENSOR = "tensor cores"

# A kind has one measured rate. The first pattern that matches an opcode gives its kind.
_KINDS = {
    "wgmma": r"[A-Z]GMMA",
    "HMMA": r"HMMA",
    "IMMA": r"IMMA",
    "BMMA": r"BMMA",
    "DMMA": r"DMMA",
    "QMMA": r"QMMA",
    "FP32": r"F(FMA|ADD|MUL)",
    "FP16": r"H(FMA|ADD|MUL)2",
    "FP64": r"D(FMA|ADD|MUL|SETP|MNMX)",
    "wide multiply": r"IMAD\.(WIDE|HI)",
    "multiply": r"IMAD|IDP|VIADD\b",
    "double conversion": r"(F2F|I2F|F2I|FRND)\b.*\.[FSU]64",
    "special function": r"MUFU|POPC|FLO|BREV|FCHK|(F2F|I2F|F2I|FRND)\b",
    "shuffle": r"SHFL",
    "reduction": r"REDUX",
    "match": r"MATCH",
    "barrier": r"BAR\b",
    "integer": r"IADD|IABS|LOP|PLOP|SHF|SHL|SHR|LEA|PRMT|SEL|FSEL|MOV\b|[IFH]SET|V?[IFH]\w*MNMX"
    r"|BMSK|SGXT|I2FP|F2FP|F2IP|I2I|VOTE\b|P2R|R2P|VABSDIFF|CS2R",
}
# The kinds that share a unit. Integer multiplications take the wider half of the FP32 lanes.
_UNITS = {
    "FP32": ("FP32", "multiply", "wide multiply"),
    "integer multiply": ("multiply", "wide multiply"),
    "integer": ("integer",),
    "FP16": ("FP16",),
    "FP64": ("FP64",),
    "special functions": ("special function", "double conversion"),
    "shuffles": ("shuffle", "reduction", "match"),
    "barriers": ("barrier",),
    TENSOR: ("wgmma", "HMMA", "IMMA", "BMMA", "DMMA", "QMMA"),
}
PIPES = tuple(_UNITS)
# Each kind of product is measured with this many multiply-adds to an instruction.
PRODUCT_SIZES = {"HMMA": 2048, "IMMA": 4096, "BMMA": 32768, "DMMA": 256, "QMMA": 4096}
_WGMMA_COLUMNS = 256


@cache
def kind_of(opcode: str) -> str:
    """Empty for one that needs only an issue slot, or whose addresses decide its cost.

    >>> [kind_of(opcode) for opcode in ("IMAD.WIDE.U32", "MUFU.RCP", "LDG.E")]
    ['wide multiply', 'special function', '']
    """
    return next((kind for kind, pattern in _KINDS.items() if re.match(pattern, opcode)), "")


def pipe_cycles(opcode: str, card: Card) -> dict[str, float]:
    """The cycles of a whole multiprocessor's pipes that one warp's instruction takes."""
    kind = kind_of(opcode)
    if kind and kind not in card.pipe_cycles:
        raise LabkitError(f"The file of {card.name} has no rate for {opcode}. Measure it again.")
    cycles = card.pipe_cycles.get(kind, 0) * size_of(opcode)
    units = {unit: cycles for unit, kinds in _UNITS.items() if kind in kinds}
    if "integer multiply" in units:
        units["FP32"] *= card.pipe_cycles["FP32"] / card.pipe_cycles["multiply"]
    return units


@cache
def size_of(opcode: str) -> float:
    """A product's work, as a share of the one that was measured; 1 for other instructions.

    >>> size_of("HMMA.1688.F32"), size_of("HMMA.1688.F32.TF32"), size_of("QGMMA.64x128x32.F32")
    (0.5, 1.0, 0.5)
    """
    kind = kind_of(opcode)
    shape = re.search(r"\.(16|8|64)x?(8|(?<=x)\d+)x?(\d+)", opcode)
    if shape is None or not (kind in PRODUCT_SIZES or kind == "wgmma"):
        return 1
    m, n, k = map(int, shape.groups())
    if kind == "wgmma":  # a step of K is 32 bytes, whatever the type
        return n / _WGMMA_COLUMNS
    width = 2 if "TF32" in opcode else 0.5 if re.search(r"\.[SU]4", opcode) else 1
    return m * n * k * width / PRODUCT_SIZES[kind]
