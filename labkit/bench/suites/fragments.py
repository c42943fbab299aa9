"""What the 1-bit MMA gives with the right thread-value layouts, and with CuTe's old ones."""

from collections.abc import Iterator

from labkit.bench.results import Measurement
from labkit.bench.suite import Suite
from labkit.layout.atoms import OLD_ONE_BIT_LAYOUTS
from labkit.ops.atoms import INPUTS, MMA, check_atom

ATOM = "SM80_16x8x256_S32U1U1S32_TN_XORPOPC"
UNIT = "wrong of 128"


def measure() -> Iterator[Measurement]:
    for inputs in INPUTS:
        case = "random bits" if inputs == "random" else "all ones"
        wrong = check_atom(ATOM, on_gpu=True, inputs=inputs).wrong
        yield Measurement(case, "right layouts", "ours", wrong, UNIT)
        for operand, layout in OLD_ONE_BIT_LAYOUTS.items():
            wrong = check_atom(ATOM, on_gpu=True, inputs=inputs, seed=0, **{operand: layout}).wrong
            yield Measurement(case, f"old layout of {operand.upper()}", "peer", wrong, UNIT)


SUITE = Suite(
    "fragments",
    "Thread-value layouts against the instruction",
    "One `mma.sync.m16n8k256` with XOR, on matrices dealt to the threads by each layout, compared "
    "with NumPy. The old layouts are those of CuTe before CUTLASS 3.6. Nothing is timed.",
    measure,
    (MMA,),
)
