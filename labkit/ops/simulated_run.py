"""The rungs that the simulator runs."""

from collections.abc import Sequence

from labkit.cuda import find_rung
from labkit.cuda.record import Rung
from labkit.errors import LabkitError
from labkit.sim import SIMULATED_SM


def portable(ladder: Sequence[Rung]) -> tuple[Rung, ...]:
    """The rungs that the simulator runs."""
    return tuple(rung for rung in ladder if rung.supports(SIMULATED_SM))


def choose_portable(ladder: Sequence[Rung], name: str | None) -> Rung:
    """The rung called `name`, or for None the highest that the simulator runs."""
    usable = portable(ladder)
    rung = usable[-1] if name is None else find_rung(ladder, name)
    if rung not in usable:
        names = ", ".join(f'"{each.name}"' for each in usable)
        raise LabkitError(
            f'The "{name}" kernel needs {rung.needs}, but the simulator runs sm_{SIMULATED_SM}. '
            f"Choose from {names}."
        )
    return rung
