"""Permutations of offsets that XOR some bits into others."""

import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.arithmetic import as_integer
from labkit.errors import LabkitError
from labkit.layout import gf2
from labkit.layout.kinds import AnySwizzle
from labkit.layout.limits import MAX_SWIZZLE_BITS


@dataclass(frozen=True, slots=True)
class Swizzle(AnySwizzle):
    """CuTe's `Swizzle<B,M,S>`: XORs one field of `bits` bits into another, `shift` places lower.

    The lowest `base` bits stay as they are. A negative shift XORs the low field into the high one.

        Swizzle(2, 1, 3)     bit  5 4 3 2 1 0
                                  y y . z z .      z ^= y

    >>> Swizzle(2, 1, 3)(0b110000) == 0b110110
    True
    """

    bits: int
    base: int
    shift: int

    def __post_init__(self) -> None:
        for name in ("bits", "base", "shift"):
            object.__setattr__(self, name, as_integer(getattr(self, name), f"A swizzle's {name}"))
        if self.bits < 0 or self.base < 0:
            raise LabkitError(f"In {self}, bits and base count bits, so neither can be negative.")
        if self.bits + self.base + abs(self.shift) > MAX_SWIZZLE_BITS:
            raise LabkitError(f"{self} reaches past the limit of {MAX_SWIZZLE_BITS} offset bits.")
        if self.bits and self.shift == 0:
            raise LabkitError(
                f"{self} is no permutation: it XORs bits with themselves, which sends both 0 and "
                f"{1 << self.base} to 0. Use a shift of at least {self.bits}."
            )
        if abs(self.shift) < self.bits:
            raise LabkitError(
                f"In {self} the two fields of {self.bits} bits overlap, which CuTe does not allow. "
                f"Use a shift of at least {self.bits}, or spell the map as an XorMap."
            )

    @property
    def source_mask(self) -> int:
        """The bits that are read."""
        return ((1 << self.bits) - 1) << (self.base + max(self.shift, 0))

    @property
    def target_mask(self) -> int:
        """The bits that may change."""
        return ((1 << self.bits) - 1) << (self.base + max(-self.shift, 0))

    @property
    def images(self) -> tuple[int, ...]:
        """Where the offsets 1, 2, 4, ... go, up to the highest bit that takes part."""
        width = (self.source_mask | self.target_mask).bit_length()
        return tuple(self(1 << bit) for bit in range(width))

    def inverse(self) -> "Swizzle":
        """The swizzle itself: applying it twice changes nothing."""
        return self

    def __call__(self, offset: Any) -> Any:
        """The swizzled offset, of an integer or of each entry of a NumPy array."""
        offset = _as_offsets(offset)
        field = offset & self.source_mask
        return offset ^ (field >> self.shift if self.shift >= 0 else field << -self.shift)

    def __str__(self) -> str:
        return f"Sw<{self.bits},{self.base},{self.shift}>"


@dataclass(frozen=True, slots=True, init=False)
class XorMap(AnySwizzle):
    """Any permutation of offsets that is linear over GF(2), given by where 1, 2, 4, ... go.

    An offset goes to the XOR of the images of its set bits. Higher bits stay as they are.

    >>> mix = XorMap([1, 2, 0b111])
    >>> [mix(offset) for offset in range(8)]
    [0, 1, 2, 3, 7, 6, 5, 4]
    >>> print(mix)
    Xor<1,2,7>
    """

    images: tuple[int, ...]

    def __init__(self, images: Iterable[int]) -> None:
        if not isinstance(images, Iterable):
            raise LabkitError(f"An XOR map takes a list of images, not {reprlib.repr(images)}.")
        listed: list[int] = []
        for image in images:
            listed.append(as_integer(image, "Each image of an XOR map"))
            if len(listed) > MAX_SWIZZLE_BITS or not 0 <= listed[-1] < 1 << MAX_SWIZZLE_BITS:
                raise LabkitError(
                    f"An XOR map has at most {MAX_SWIZZLE_BITS} images, each from 0 to "
                    f"2**{MAX_SWIZZLE_BITS} - 1, but image number {len(listed)} is {listed[-1]}."
                )

        # Equal maps get equal images: exactly as many as there are bits that take part.
        changed = [image | 1 << bit for bit, image in enumerate(listed) if image != 1 << bit]
        width = max(changed, default=0).bit_length()
        listed += [1 << bit for bit in range(len(listed), width)]
        object.__setattr__(self, "images", tuple(listed[:width]))
        if lost := gf2.kernel(gf2.with_origins(self.images), mask=(1 << width) - 1 << width):
            raise LabkitError(
                f"{self} is no permutation: it sends both 0 and {lost[0]} to 0. "
                "No image may be the XOR of others."
            )

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[int, int]]) -> "XorMap":
        """The map that XORs bit `source` into bit `target`, for each (source, target) at once.

        >>> XorMap.from_pairs([(2, 0), (2, 1)])
        XorMap(images=(1, 2, 7))
        """
        images = [1 << bit for bit in range(MAX_SWIZZLE_BITS)]
        for pair in pairs:
            source, target = (as_integer(bit, "A bit's number") for bit in pair)
            if min(source, target) < 0 or max(source, target) >= MAX_SWIZZLE_BITS:
                raise LabkitError(f"Bits are numbered 0..{MAX_SWIZZLE_BITS - 1}, but got {pair}.")
            images[source] ^= 1 << target
        return cls(images)

    @property
    def source_mask(self) -> int:
        """The bits that cause a change when they are set."""
        return sum(1 << bit for bit, image in enumerate(self.images) if image != 1 << bit)

    @property
    def target_mask(self) -> int:
        """The bits that may change."""
        mask = 0
        for bit, image in enumerate(self.images):
            mask |= image ^ (1 << bit)
        return mask

    def inverse(self) -> "XorMap":
        """The map that undoes this one."""
        return XorMap(gf2.preimages(self.images))

    def __call__(self, offset: Any) -> Any:
        """The mapped offset, of an integer or of each entry of a NumPy array."""
        mapped = offset = _as_offsets(offset)
        for bit, image in enumerate(self.images):
            if change := image ^ (1 << bit):
                mapped = mapped ^ (((offset >> bit) & 1) * change)
        return mapped

    def __str__(self) -> str:
        return f"Xor<{','.join(map(str, self.images))}>"


def _as_offsets(offset: Any) -> Any:
    if isinstance(offset, np.ndarray) and offset.dtype.kind in "iu":
        return offset.astype(np.int64, copy=False)
    return as_integer(offset, "An offset")


NO_SWIZZLE = Swizzle(0, 0, 0)
