"""Reads the texts that `explain` is given: layouts, patterns, tiles and run-time values."""

import re
import reprlib
from collections.abc import Mapping
from dataclasses import replace

from labkit.analysis.explain.accesses import AUTO, NONE, PATTERNS, Pattern, Wish, is_bulk, matrix_op
from labkit.errors import LabkitError
from labkit.layout import AnyLayout, ParseError
from labkit.layout.text.parse import read_layout
from labkit.layout.text.tilings import find_prints, without
from labkit.layout.tiling import TiledCopy

_ASSIGNMENT = re.compile(r"([A-Za-z_][\w.:]*)=([+-]?(?:0[xX][\da-fA-F]{1,32}|\d{1,38}))")
_GIVE_ITS_COPY = "Give the print of the TiledCopy that loads or stores its operand."
_BULK = "A TiledCopy here is a bulk copy, such as TMA's. No lane makes it, so it has no conflicts."


class Reader:
    """Parses several texts, and hands each the run-time values that it asks for."""

    def __init__(self, values: str | Mapping[str, int], swizzle_units: str) -> None:
        self._values = _read_values(values) if isinstance(values, str) else dict(values)
        self._swizzle_units = swizzle_units
        self._used: set[str] = set()

    def layout(
        self, text: str, role: str = "", element_bits: int | None = None, pick: int | None = None
    ) -> AnyLayout:
        units = "bytes" if self._swizzle_units == "bytes" else "elements"
        try:
            layout, used = read_layout(text, self._values, element_bits, units, pick)
        except ParseError as error:
            raise self._reworded(error, text, role) from None
        self._used |= used
        if self._swizzle_units == AUTO:
            return layout
        return layout.with_pasted(replace(layout.pasted, open_swizzle=""))

    def wish(self, role: str, text: str, vector: int | None, tile: str, notes: list[str]) -> Wish:
        """One access. The print of a TiledCopy brings its own tile."""
        prints = list(dict.fromkeys(each.read() for each in find_prints(text)))
        if not prints:
            return Wish(
                self._pattern(text, role), vector, self._shape(tile) if tile.strip() else None
            )
        if len(prints) > 1:
            raise LabkitError(f"The {role} prints {len(prints)} tilings. Give one TiledCopy.")
        if not isinstance(prints[0], TiledCopy):
            raise LabkitError(f"The {role} is a TiledMMA, which moves no memory. {_GIVE_ITS_COPY}")
        if is_bulk(prints[0]):
            notes.append(_BULK)
            return Wish(NONE)
        return Wish(prints[0], vector)

    def take_tiled_copies(
        self, text: str, wishes: tuple[Wish, Wish], notes: list[str]
    ) -> tuple[str, tuple[Wish, Wish]]:
        """A log without its prints of tilings, and the accesses that its TiledCopies make."""
        prints = find_prints(text)
        rest = without(text, prints)
        if prints and not re.search(r"[\d)] *: *[-(_\d]|[<\[(]", rest):
            raise LabkitError(
                "This is no memory layout: it says which thread takes which element. Paste the "
                "tile's layout too, or give this print as the write or the read of one."
            )
        copies = [each.read() for each in prints if "tiler" in each.fields]
        if len(copies) < len(prints):
            notes.append(f"The text's TiledMMA moves no memory, and is not used. {_GIVE_ITS_COPY}")
        by_role: dict[str, list[TiledCopy]] = {"write": [], "read": []}
        for copy in dict.fromkeys(copies):
            assert isinstance(copy, TiledCopy)
            by_role["read" if (matrix_op(copy) or "").startswith("ld") else "write"].append(copy)
        write, read = (
            _with_copy(wish, role, found, notes)
            for wish, (role, found) in zip(wishes, by_role.items(), strict=True)
        )
        return rest, (write, read)

    def _pattern(self, text: str, role: str) -> Pattern:
        word = text.strip().lower() or AUTO
        if word.split(".")[0] in ("ldmatrix", "stmatrix") or word in PATTERNS:
            return word
        if word.isalpha():
            raise LabkitError(
                f"{role} is {reprlib.repr(text)}. Choose from {', '.join(PATTERNS)}, or paste a "
                "thread-value layout."
            )
        return self.layout(text, f"The {role}'s thread-value layout").plain

    def _shape(self, text: str) -> tuple[int, ...]:
        """A tile as people write one: 16,64 or 16x64 or (_16,_64)."""
        listed = re.sub(r"(?<=\d)\s*[xX]\s*(?=\d)", ",", text.strip())
        listed = f"({listed})" if listed[0].isdigit() else listed
        return tuple(mode.size for mode in self.layout(listed, "The tile"))

    def check_all_used(self) -> None:
        if unused := sorted(self._values.keys() - self._used):
            raise LabkitError(f"No layout here leaves out a value called {unused[0]}. Remove it.")

    def _reworded(self, error: ParseError, text: str, role: str) -> ParseError:
        if error.missing:
            example = ", ".join(f"{name}=..." for name in error.missing)
            message = f"The text leaves out run-time values. Write them in, or give {example}."
            error = ParseError(message, error.position, error.missing).pointing_into(text)
        return ParseError(f"{role}: {error}", error.position, error.missing) if role else error


def _with_copy(wish: Wish, role: str, copies: list[TiledCopy], notes: list[str]) -> Wish:
    """`wish`, made by the TiledCopy that the text prints unless the user has named another."""
    if not copies:
        return wish
    if wish.pattern != AUTO:
        notes.append(f"The {role} is named, so the text's TiledCopy is not used for it.")
        return wish
    if len(copies) > 1:
        raise LabkitError(
            f"The text prints {len(copies)} TiledCopies that could be the tile's {role}. "
            "Give the ones that use this tile as its write and its read."
        )
    if is_bulk(copies[0]):
        notes.append(_BULK)
        return Wish(NONE)
    notes.append(f"The text's TiledCopy is taken as the tile's {role}.")
    return Wish(copies[0], wish.vector)


def _read_values(text: str) -> dict[str, int]:
    """
    >>> _read_values("ld = 72, shape0=0x10")
    {'ld': 72, 'shape0': 16}
    """
    values: dict[str, int] = {}
    joined = "=".join(part.strip() for part in text.split("="))
    for entry in joined.replace(",", " ").replace(";", " ").split():
        match = _ASSIGNMENT.fullmatch(entry)
        if match is None:
            raise LabkitError(
                f"The values hold {reprlib.repr(entry)}, but each must be a name and a whole "
                "number, such as ld=72, shape0=1000."
            )
        number = int(match[2], 16 if "x" in match[2].lower() else 10)
        if values.setdefault(match[1], number) != number:
            raise LabkitError(f"{match[1]} is given as {values[match[1]]} and {number}. Keep one.")
    return values
