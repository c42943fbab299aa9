"""Says when the assembler has merged shared accesses, so that a GPU's counts will differ.

The simulator runs PTX. The assembler works after that, and may turn four neighbouring 4-byte
loads into one of 16 bytes.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from labkit.sim.program import STORAGE, Instruction

_KINDS = {"loads": ("ld", "LDS"), "stores": ("st", "STS")}
_SASS_WIDTHS = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}


def merging_notes(instructions: Sequence[Instruction], opcodes: Mapping[str, int]) -> Iterator[str]:
    """Compare the widths of the PTX's shared accesses with those among the SASS's `opcodes`."""
    for kind, (ptx_name, sass_name) in _KINDS.items():
        traced = Counter(
            STORAGE[op.type].itemsize * int(op.choice("v2", "v4")[1:] or 1)
            for op in instructions
            if op.name == ptx_name and op.space == "shared"
        )
        assembled: Counter[int] = Counter()
        for opcode, count in opcodes.items():
            name, *words = opcode.split(".")
            if name == sass_name:
                assembled[next((_SASS_WIDTHS[w] for w in words if w in _SASS_WIDTHS), 4)] += count

        # Unrolling adds instructions of the same widths. Merging trades narrow ones for wide ones.
        lost, gained = traced - assembled, assembled - traced
        is_new = traced and max(assembled, default=0) > max(traced)
        if is_new or (lost and gained and min(lost) < max(gained)):
            yield (
                f"The assembler merges shared {kind}: the PTX traced here has {_listed(traced)}, "
                f"but the SASS has {_listed(assembled)}. A GPU will count other wavefronts, "
                "usually fewer."
            )


def _listed(widths: Counter[int]) -> str:
    return " and ".join(f"{count} of {width} bytes" for width, count in sorted(widths.items()))
