"""The moves of a lab's controls that the redraw benchmarks time, and the figures made of them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from labkit.bench.results import Measurement

Move = tuple[str, Any]  # a control's field, and its new value

# What is typed into each text box, by lab and control.
TYPED: dict[str, dict[str, tuple[str, ...]]] = {
    "algebra": {"a": ("(8,8):(8,1)", "(64,64):(64,1)"), "b": ("6:2", "(2,3):(1,4)")},
    "float_addition": {"numbers": ("1, 0.125", "57344, 57344")},
    "fragments": {"layout": ("((4,8),(32,2,2)):((512,1),(16,8,2048))",)},
    "layouts": {"shape": ("(8,(4,4))", "(64,(8,8))"), "stride": ("(6,(3,1))", "")},
    "neighbours": {"file": (" ",)},
    "packed_bits": {"values": ("1, 2, 3", " ".join("1234567" * 100))},
    "weight_order": {"order": ("0 2 4 6 1 3 5 7",)},
    "workbench": {
        "text": (
            "(32,32):(32,1)",
            "Sw<3,4,3> o smem_ptr[16b](unset) o (_128,_64):(_64,_1)",
            "smem_ptr[16b](0x400) o (_128,_32):(_40,_1)",
        ),
        "values": (" ",),
        "write": ("columns", "((8,16),(8,4)):((512,1),(64,16))"),
        "read": ("rows", "ldmatrix.x2"),
        "tile": ("16,64",),
        "other": ("(64,64):(4096,1)", "(64,64):(1,64)"),
    },
}

# For the labs whose work grows with their menus: all of those at their heaviest at once.
HEAVIEST: dict[str, dict[str, Any]] = {
    "error_growth": {"format": "e5m2", "longest_k": 65536},
    "swizzle_solver": {"rows": 256, "columns": 1024, "write_vector": 1, "read": "columns"},
    "tile_access": {"rows": 256, "columns": 256},
}


def typed_values(name: str, field: str, first: str) -> tuple[str, ...]:
    """For a box that `TYPED` does not list, a space after its first text makes the lab redraw."""
    return TYPED.get(name, {}).get(field, (f"{first} ",))


def redraw_times(
    labs: Mapping[str, ModuleType],
    time_ms: Callable[[str, Sequence[Move]], list[float]],
    rounds: int = 1,
) -> Iterator[Measurement]:
    """`time_ms(name, moves)` times each move, from the named lab's starting values on."""
    sweeps = {name: list(_each_control_in_turn(name, labs[name].lab())) for name in labs}
    heaviest = {name: list(HEAVIEST[name].items()) for name in HEAVIEST if name in labs}
    starts = {name: labs[name].Params() for name in heaviest}
    sweep_ms, heaviest_ms = defaultdict(list), defaultdict(list)
    for _ in range(rounds):
        for name, moves in sweeps.items():
            sweep_ms[name].append(time_ms(name, moves))
        for name, moves in heaviest.items():
            way_back = [(field, getattr(starts[name], field)) for field, _ in reversed(moves)]
            heaviest_ms[name].append(time_ms(name, [*moves, *way_back]))

    for name in sweeps:
        each_move_ms = np.median(sweep_ms[name], axis=0)
        yield Measurement("median", name, "ours", float(np.median(each_move_ms)), "ms")
        yield Measurement("worst", name, "ours", float(each_move_ms.max()), "ms")
    for name in heaviest:
        worst_ms = float(np.median(heaviest_ms[name], axis=0).max())
        yield Measurement("heaviest setting", name, "ours", worst_ms, "ms")


def _each_control_in_turn(name: str, lab: Any) -> Iterator[Move]:
    """Each control with each value to try, and then with its first value again."""
    for field, control in lab.controls.items():
        first = latest = control.value
        if hasattr(control, "options"):
            values = [value for _, value in control.options]
        elif hasattr(control, "max"):
            values = [control.min, (control.min + control.max) // 2, control.max]
        elif isinstance(first, bool):
            values = [not first]
        elif isinstance(first, int):
            values = [first + 1, 2 * first + 8]
        else:
            values = list(typed_values(name, field, first))
        for value in [*values, first]:
            if value != latest:
                yield field, value
            latest = value
