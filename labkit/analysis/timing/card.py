"""A card as the time model knows it: what `labkit bench card` measured, read from its file."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from labkit.errors import LabkitError
from labkit.paths import typed_path

SHIPPED_DIR = Path(__file__).parent / "cards"
SIZES, LAUNCHES, LATENCIES, MEMORY = "sizes", "launches", "latencies", "memory"
PIPE_TABLES = ("cycles of a pipe", "cycles until the result", "cycles of a scheduler")
UNITS = {"": 1, "bytes": 1, "cycles": 1, "MHz": 1e6, "us": 1e-6, "ns": 1e-9, "ps": 1e-12}
_ALWAYS_MEASURED = (
    "FP32",
    "FP64",
    "integer",
    "multiply",
    "barrier",
    "shared load",
    "shared float add",
    "constant load",
    "HMMA",
)
_MAX_FILE_BYTES = 2**20
_HOW_TO_MEASURE = "To describe a card, run `labkit bench card --save .` on it, and pass that file."


def _figure(case: str, name: str, unit: str = "") -> Any:
    return field(metadata={"case": case, "name": name, "unit": unit})


@dataclass(frozen=True, eq=False, repr=False)
class Card:
    """Times are in seconds and hold for the whole card. Cycles hold for one multiprocessor."""

    name: str
    date: str
    # By the kinds in pipes.py: the cycles that one warp's instruction keeps the pipe busy, and the
    # cycles until its result. A kind that the card has no instruction for is left out.
    pipe_cycles: Mapping[str, float]
    pipe_latencies: Mapping[str, float]
    issue_slots: Mapping[str, float]  # of the kinds that may take more than one

    sm: int = _figure(SIZES, "architecture")
    multiprocessors: int = _figure(SIZES, "multiprocessors")
    max_warps: int = _figure(SIZES, "warps on a multiprocessor")
    max_blocks: int = _figure(SIZES, "blocks on a multiprocessor")
    registers: int = _figure(SIZES, "registers on a multiprocessor")
    shared_bytes: int = _figure(SIZES, "shared memory on a multiprocessor", "bytes")
    block_shared_bytes: int = _figure(SIZES, "shared memory for a block", "bytes")
    memory_bytes: int = _figure(SIZES, "DRAM", "bytes")
    l2_bytes: int = _figure(SIZES, "L2", "bytes")
    l2_sweep_bytes: float = _figure(SIZES, "L2 that a repeated sweep can use", "bytes")
    l2_scatter_bytes: float = _figure(SIZES, "L2 that scattered reads can use", "bytes")
    clock: float = _figure(SIZES, "clock", "MHz")

    launch: float = _figure(LAUNCHES, "a launch", "us")
    next_launch: float = _figure(LAUNCHES, "each further launch", "us")
    block_start: float = _figure(LAUNCHES, "starting a block", "ns")
    block_gap: float = _figure(LAUNCHES, "between two blocks in one place", "cycles")

    branch: float = _figure(LATENCIES, "a taken branch", "cycles")
    barrier_warp: float = _figure(LATENCIES, "a barrier, for each further warp", "cycles")
    bank_conflict: float = _figure(LATENCIES, "each turn of a bank conflict", "cycles")
    l1_latency: float = _figure(LATENCIES, "L1", "cycles")
    l2_latency: float = _figure(LATENCIES, "L2", "cycles")
    dram_latency: float = _figure(LATENCIES, "DRAM", "cycles")
    dram_spread: float = _figure(LATENCIES, "DRAM, for each doubling of the lines", "cycles")
    dram_queue: float = _figure(LATENCIES, "DRAM's queue, when it is half busy", "cycles")

    l1_line: float = _figure(MEMORY, "L1 looks up a line", "cycles")
    l1_scattered_line: float = _figure(MEMORY, "L1 looks up a scattered line", "cycles")
    port_read_sector: float = _figure(MEMORY, "a multiprocessor reads a sector", "cycles")
    port_read_line: float = _figure(MEMORY, "a multiprocessor reads from a line", "cycles")
    port_write_sector: float = _figure(MEMORY, "a multiprocessor writes a sector", "cycles")
    port_write_line: float = _figure(MEMORY, "a multiprocessor writes to a line", "cycles")
    l2_read_sector: float = _figure(MEMORY, "L2 gives a sector", "ps")
    l2_read_line: float = _figure(MEMORY, "L2 gives from a line", "ps")
    l2_write_sector: float = _figure(MEMORY, "L2 takes a sector", "ps")
    l2_write_line: float = _figure(MEMORY, "L2 takes into a line", "ps")
    dram_read_sector: float = _figure(MEMORY, "DRAM reads a sector", "ps")
    dram_write_sector: float = _figure(MEMORY, "DRAM writes a sector", "ps")
    dram_copy_sector: float = _figure(MEMORY, "DRAM reads one and writes one", "ps")
    dram_next_line: float = _figure(MEMORY, "DRAM visits the next line", "ps")
    dram_far_line: float = _figure(MEMORY, "DRAM visits a far line", "ps")
    atomic_sector: float = _figure(MEMORY, "an atomic on any sector", "ps")
    atomic_region: float = _figure(MEMORY, "an atomic within the same 512 bytes", "ps")
    atomic_integer: float = _figure(MEMORY, "an atomic on the same integer", "ps")
    atomic_float: float = _figure(MEMORY, "an atomic on the same float", "ps")

    def __repr__(self) -> str:
        return f"<Card {self.name}, measured {self.date}>"


FIGURES = {each.name: each for each in fields(Card) if each.metadata}
CardName = Card | str | os.PathLike[str]


def find_card(card: CardName) -> Card:
    """A card that ships with labkit, by name, or one that was measured, by its file.

    >>> find_card("h100").multiprocessors
    132
    """
    if isinstance(card, Card):
        return card
    if not isinstance(card, str | os.PathLike):
        raise LabkitError(
            f"card is {card!r:.60}, but must be a card's name or the path of its file."
        )
    shipped = {path.stem: _read(path) for path in sorted(SHIPPED_DIR.glob("*.json"))}
    for name, each in shipped.items():
        if " ".join(str(card).casefold().split()) in (name.casefold(), each.name.casefold()):
            return each
    if os.path.isfile(path := typed_path(card)):  # noqa: PTH113, which never raises
        return _read(path)
    raise LabkitError(
        f"{str(card)!r:.200} is neither a file nor a card that labkit has measured "
        f"({', '.join(shipped)}), and one card's figures do not hold for another. {_HOW_TO_MEASURE}"
    )


def _read(path: Path) -> Card:
    try:
        with path.open("rb") as file:
            results = json.loads(file.read(_MAX_FILE_BYTES))
        if (results["format"], results["suite"]) != (1, "card"):
            raise ValueError(
                f"it holds results of {results['suite']}, format {results['format']!r}"
            )
        values = {(each["case"], each["name"]): _value(each) for each in results["measurements"]}
        figures: dict[str, Any] = {}
        for name, each in FIGURES.items():
            if (key := (each.metadata["case"], each.metadata["name"])) not in values:
                raise KeyError(": ".join(key))
            value = values[key]
            if not value and each.metadata["case"] != LATENCIES:
                raise ValueError(f"{each.metadata['name']} is 0")
            figures[name] = math.ceil(value) if each.type is int else value
        cycles, latencies, slots = (
            {name: value for (case, name), value in values.items() if case == wanted}
            for wanted in PIPE_TABLES
        )
        if missing := [kind for kind in _ALWAYS_MEASURED if kind not in cycles.keys() & latencies]:
            raise KeyError(missing[0])
        return Card(
            str(results["machine"]), str(results["date"]), cycles, latencies, slots, **figures
        )
    except OSError as error:
        raise LabkitError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise LabkitError(f"{path} is not a card's file ({reason}). {_HOW_TO_MEASURE}") from error


def _value(measurement: Mapping[str, Any]) -> float:
    value = float(measurement["value"]) * UNITS[measurement["unit"]]
    if not 0 <= value < math.inf:
        raise ValueError(f"{measurement['name']} is {measurement['value']}")
    return value
