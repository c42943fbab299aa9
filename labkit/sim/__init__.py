"""Runs a kernel's PTX on the CPU, and traces its memory accesses. Use it through `Kernel.simulate`.

To read it, start at run.py. Text becomes a program in parser.py, executor.py runs that with the
table in instructions/, access.py checks and traces memory, and ordering/ and costs/ judge the
trace.
"""

from labkit.sim.costs.sites import Site
from labkit.sim.launch import Launch, Pointer
from labkit.sim.loading import load
from labkit.sim.problems import KernelFault, Problem, UnsupportedError
from labkit.sim.report import LineCost, Simulation
from labkit.sim.run import DEFAULT_BUDGET, SIMULATED_SM, Simulator
from labkit.sim.unset import MarkedBuild

__all__ = [
    "DEFAULT_BUDGET",
    "SIMULATED_SM",
    "KernelFault",
    "Launch",
    "LineCost",
    "MarkedBuild",
    "Pointer",
    "Problem",
    "Simulation",
    "Simulator",
    "Site",
    "UnsupportedError",
    "load",
]
