"""Why a swizzle has its B, M and S: the linear algebra, as data and as text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labkit.analysis.swizzle.problem import Demand, SwizzleProblem
from labkit.analysis.swizzle.search import fewest_bits, swizzles_of
from labkit.layout import AnySwizzle, Swizzle, gf2
from labkit.layout.swizzle import NO_SWIZZLE
from labkit.phrases import counted, numbered


@dataclass(frozen=True)
class AccessBits:
    """The offset bits that vary among the lanes of an access's worst group.

    `varying` is a basis of the lanes' differences, each a mask of bits that flip together. `lost`
    is a basis of those that leave every one of `bank_bits` unchanged. If the access is `regular`,
    the group holds every XOR of `varying`, and its conflict is exactly 2**len(lost) ways.
    """

    label: str
    bank_bits: range
    varying: tuple[int, ...]
    lost: tuple[int, ...]
    regular: bool
    ways: int

    @property
    def rank(self) -> int:
        """How many independent directions reach the bank."""
        return len(self.varying) - len(self.lost)

    def __str__(self) -> str:
        if not self.varying:
            return f"{self.label}: the lanes that are served together share one word or vector."
        verb = "varies" if len(self.varying) == 1 else "vary"
        text = f"{self.label}: among lanes served together, {directions(self.varying)} {verb}. "
        rank = f"rank {self.rank} of {len(self.varying)}"
        if not self.lost:
            return text + f"The bank sees every change ({rank}), so no lanes collide."
        if self.ways == 1:
            return text + "No two different words agree in the bank bits, so no lanes collide."
        text += f"The bank does not see {directions(self.lost)} ({rank})"
        if self.regular:
            return text + f", so 2^{len(self.lost)} = {self.ways} words share a bank."
        return text + (
            ". The lanes do not cover every combination of these bits, so they are checked pair "
            f"by pair: at worst {counted(self.ways, 'word')} in a bank."
        )


@dataclass(frozen=True)
class Derivation:
    """The reasoning behind a solution. The lowest `vector_bits` offset bits had to stay."""

    offset_bits: int
    vector_bits: int
    bank_bits: range
    accesses: tuple[AccessBits, ...]
    steps: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join(f"{number}. {step}" for number, step in enumerate(self.steps, 1))


def derive(
    problem: SwizzleProblem, swizzle: AnySwizzle | None, remarks: Sequence[str]
) -> Derivation:
    """The steps from the problem to `swizzle`, which clears it; `remarks` tell of the search."""
    accesses = tuple(map(_bits_of, problem.demands))
    steps = [_describe_offset(problem), *map(str, accesses)]
    steps += [*_shortage(problem, accesses), *remarks]
    if isinstance(swizzle, Swizzle):
        steps += _explain_swizzle(problem, swizzle, accesses)
    if swizzle is not None:
        steps += [_confirm(access, swizzle) for access in accesses if access.ways > 1]
    bank_bits = range(problem.word_bits, problem.bank_bits.stop)
    return Derivation(problem.offset_bits, problem.vector_bits, bank_bits, accesses, tuple(steps))


def directions(vectors: Sequence[int]) -> str:
    """Masks in words. Bits that only flip together are joined by a plus.

    >>> directions([0b1, 0b10, 0b100]), directions([0b1, 0b10010])
    ('bits 0-2', 'bits 0, 1+4')
    """
    if all(vector.bit_count() == 1 for vector in vectors):
        return numbered("bit", [vector.bit_length() - 1 for vector in vectors])
    return "bits " + ", ".join("+".join(map(str, gf2.set_bits(vector))) for vector in vectors)


def _bits_of(demand: Demand) -> AccessBits:
    wavefronts = demand.wavefronts_by_pattern(NO_SWIZZLE)
    below_bank = demand.bank_bits.start
    lanes = np.unique(demand.patterns[wavefronts.argmax()] >> below_bank << below_bank)
    varying = gf2.basis(lanes.tolist())
    return AccessBits(
        label=demand.placement.label,
        bank_bits=demand.bank_bits,
        varying=varying,
        lost=gf2.kernel(varying, gf2.bit_mask(demand.bank_bits)),
        regular=len(lanes) == 1 << len(varying),
        ways=int(wavefronts.max()),
    )


def _describe_offset(problem: SwizzleProblem) -> str:
    bank_bits = range(problem.word_bits, problem.bank_bits.stop)
    chooser = f"by offset {numbered('bit', bank_bits)}" if bank_bits else "by no offset bit"
    text = f"With {problem.element_bits}-bit elements, the bank is chosen {chooser}."
    if problem.vector_bits:
        text += (
            f" Vectors of {1 << problem.vector_bits} elements take up "
            f"{numbered('bit', range(problem.vector_bits))}, which must not move."
        )
    return text


def _shortage(problem: SwizzleProblem, accesses: Sequence[AccessBits]) -> list[str]:
    """The usual reason that no swizzle exists: wide vectors leave too few bank bits to XOR into."""
    movable = len(problem.bank_bits)
    return [
        f"Whole vectors leave only {counted(movable, 'bank bit')} free to change, which cannot "
        f"undo the {access.ways}-way conflict of {access.label}. Narrower vectors would leave more."
        for access in accesses
        if access.ways > 1 << movable and problem.vector_bits > problem.word_bits
    ]


def _explain_swizzle(
    problem: SwizzleProblem, swizzle: Swizzle, accesses: Sequence[AccessBits]
) -> list[str]:
    source = numbered("bit", gf2.set_bits(swizzle.source_mask))
    target = numbered("bit", gf2.set_bits(swizzle.target_mask))
    least = fewest_bits(problem)
    why_bits = (
        f"B = {swizzle.bits}: each XORed bit at best halves a conflict, and the worst is "
        f"{max(access.ways for access in accesses)}-way"
    )
    if swizzle.bits > least:
        why_bits += (
            f", which takes {least}; but no field under {swizzle.bits} bits serves all lanes"
        )

    if swizzle.shift < 0:
        why_base = f"the colliding lanes differ in {source}, inside the word"
        why_shift = f"the distance from there up to {target}"
    else:
        why_base = f"the XOR lands on {target} of the bank. " + _why_not_lower(problem, swizzle)
        why_shift = f"the distance down to there from {source}, where the colliding lanes differ"
    steps = [
        f"{why_bits}.",
        f"M = {swizzle.base}: {why_base}.",
        f"S = {swizzle.shift}: {why_shift}.",
    ]
    working = filter(problem.is_cleared_by, swizzles_of(problem, swizzle.bits))
    if others := [str(other) for other in working if other != swizzle]:
        steps.append(f"As simple, and also conflict-free: {', '.join(others[:6])}.")
    return steps


def _why_not_lower(problem: SwizzleProblem, swizzle: Swizzle) -> str:
    if swizzle.base > problem.bank_bits.start:
        lower = [each for each in swizzles_of(problem, swizzle.bits) if each.base < swizzle.base]
        if any(map(problem.is_cleared_by, lower)):
            return "Any lower, and it would need more memory"
        return "Any lower, and it would cancel against a bank bit that already tells lanes apart"
    if swizzle.base == 0:
        return "The bank starts at bit 0"
    if swizzle.base == problem.vector_bits:
        return "Any lower, and it would split a vector"
    return "Any lower, and it would only move elements within a word"


def _confirm(access: AccessBits, swizzle: AnySwizzle) -> str:
    if not access.regular:
        return f"Check for {access.label}: every pair of different words now differs in a bank bit."
    moved = [swizzle(vector) & gf2.bit_mask(access.bank_bits) for vector in access.varying]
    flips = ", ".join(
        f"{_joined(vector)} flips {_joined(image)}"
        for vector, image in zip(access.varying, moved, strict=True)
    )
    return (
        f"Check for {access.label}: each varying bit now reaches the bank ({flips}). "
        f"That is rank {len(gf2.basis(moved))} of {len(moved)}."
    )


def _joined(vector: int) -> str:
    return "+".join(map(str, gf2.set_bits(vector))) or "none"
