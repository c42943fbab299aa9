"""What can be wrong with a kernel: faults that stop it, and hazards that are reported."""

from dataclasses import dataclass

from labkit.errors import LabkitError
from labkit.sim.ptx.program import Place


@dataclass(frozen=True, repr=False)
class Problem:
    """The first case of one kind of mistake at one line. A race has an `other` line too."""

    kind: str
    place: Place
    detail: str
    other: Place | None = None

    @property
    def line(self) -> int:
        return self.place.line

    def __repr__(self) -> str:
        return f"{self.kind.capitalize()} at {self.place}: {self.detail}"


class KernelFault(LabkitError):
    """The kernel did something that would crash or hang a GPU, or went past a budget."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem


class UnsupportedError(LabkitError):
    """The kernel uses something that the simulator does not have."""

    @classmethod
    def at(cls, place: Place, what: str, way_out: str = "") -> "UnsupportedError":
        way_out = way_out or "Launch this kernel on a GPU."
        return cls(f"The simulator does not run {what}, used at {place}. {way_out}")
