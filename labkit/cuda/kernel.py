"""`Kernel`: one CUDA function, compiled on first use."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labkit.cuda.border.crossing import gpu_backend
from labkit.cuda.compile.build import compile_kernel, list_kernels
from labkit.cuda.compile.compiler import (
    Compiled,
    nvrtc_architectures,
    parse_arch,
    require_machine_code,
)
from labkit.cuda.compile.machine_code import Resources, disassemble, read_resources
from labkit.cuda.compile.names import KernelName
from labkit.cuda.compile.signature import Parameter, Signature
from labkit.cuda.compile.source import Folders, Source
from labkit.cuda.compile.variables import as_values
from labkit.cuda.device import cupy, current_gpu, gpu_available
from labkit.cuda.gpu.loaded_kernel import MAX_BLOCK, Dimensions, LoadedKernel, dimensions
from labkit.cuda.user_arguments import leaves, spelled_out
from labkit.errors import CompileWarning, LabkitError

if TYPE_CHECKING:
    from labkit.analysis.timing.card import CardName
    from labkit.analysis.timing.report import Estimate
    from labkit.cuda.simulator.loaded_kernel import SimulatedKernel
    from labkit.sim import Simulation

DEFAULT_BUDGET = 100_000  # instructions for each simulated thread
_SM_WITHOUT_A_GPU = 90


class Kernel:
    """The `__global__` function `name` in `source`, which is CUDA or PTX, as text or a file's path.

    The source may be a whole program, with host code. `name` may be as brief as tells the kernel
    apart, such as `"scale"`, or in full, such as `"ops::scale<float>"`. `defines`, `include_dirs`
    and `options` are nvcc's `-D`, `-I` and other options. The source can include labkit's headers,
    as in `#include "common/types.cuh"`, and its neighbours: for text, files in the current folder.
    `variables` gives NumPy values to `__constant__` and `__device__` variables, by name.
    Where a method takes `arch`, the default is the GPU at hand, or sm_90 if there is none.
    """

    def __init__(
        self,
        source: str | Path,
        name: str,
        defines: Mapping[str, float | str] | None = None,
        *,
        include_dirs: Folders = (),
        options: str | Sequence[str] = (),
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        self.source = Source.of(source, defines or {}, include_dirs, options)
        if variables:
            self.source = replace(self.source, variables=as_values(variables))
        if not isinstance(name, str):
            raise LabkitError(f"name is {name!r:.60}, but must be the name of a kernel, as text.")
        self._warned: set[str] = set()
        self._latest: Signature | None = None
        self._is_plain = False  # known to need none of `_spelled_out`, which a launch can then skip
        self.name = name.strip()
        self._compiled: dict[int, tuple[Compiled, Signature]] = {}
        self._loaded: dict[int, LoadedKernel] = {}
        self._simulated: SimulatedKernel | None = None

    def __repr__(self) -> str:
        return f"<Kernel {self.name} from {self.source.filename}>"

    def named(self, name: str) -> "Kernel":
        """Another kernel of the same source and options, such as an instance of a template."""
        other = Kernel("", name)
        other.source = self.source
        return other

    def ptx(self, arch: str | int | None = None) -> str:
        """The compiler's portable assembly for the whole source. Needs no GPU."""
        compiled, _ = self._compile(arch)
        return compiled.ptx

    def sass(self, arch: str | int | None = None) -> str:
        """The machine instructions that the GPU runs. Needs no GPU."""
        compiled, signature = self._compile(arch)
        return disassemble(require_machine_code(compiled).cubin, signature.symbol)

    def resources(self, arch: str | int | None = None) -> Resources:
        """Registers, stack, spills and static shared memory. Needs no GPU."""
        compiled, signature = self._compile(arch)
        return read_resources(require_machine_code(compiled).log, signature.symbol)

    def parameters(self, arch: str | int | None = None) -> tuple[Parameter, ...]:
        """The kind, the size and the C++ type of each parameter. Needs no GPU."""
        _, signature = self._compile(arch)
        return signature.parameters

    def warnings(self, arch: str | int | None = None) -> tuple[str, ...]:
        """The compiler's warnings, which are also shown when it first compiles. Needs no GPU."""
        compiled, _ = self._compile(arch)
        return compiled.all_warnings

    def launch(
        self,
        grid: Dimensions,
        block: Dimensions,
        args: Sequence[Any],
        shared_bytes: int = 0,
        *,
        early: bool = False,
    ) -> None:
        """Queue the kernel on the current stream of the library that owns its arrays.

        Numbers are converted to the parameters' types, and None is a null pointer. A GPU array is
        passed as the address of its first element. A NumPy array is copied to the GPU and back,
        which waits for the kernel.

        With `early` (sm_90 on), it may start before the stream's previous kernel has ended, and
        must run `griddepcontrol.wait` before it touches what that one writes.
        """
        with gpu_backend(*(args if self._is_plain else leaves(args))) as backend:
            loaded = self._on_current_gpu()
            if not self._is_plain:
                args = self._spelled_out(block, args)
            loaded.launch(backend, grid, block, args, shared_bytes, early)

    def simulate(
        self,
        grid: Dimensions,
        block: Dimensions,
        args: Sequence[Any],
        shared_bytes: int = 0,
        *,
        budget: int = DEFAULT_BUDGET,
        cluster: Dimensions | None = None,
        sample: int | None = None,
    ) -> "Simulation":
        """Run the kernel on the CPU, and trace its memory accesses. Needs no GPU.

        The arguments are those of `launch`, with NumPy arrays, which are updated in place. Races
        and reads of what was never set are reported in the result. An access out of bounds or
        misaligned raises `KernelFault`, and so does a thread that runs over `budget` instructions.
        `__device__` variables keep their values from one run to the next. `cluster` is the size of
        a cluster, for a kernel that leaves it to the launch. With `sample`, only that many blocks
        run, half from each end of the grid.
        """
        simulated = self._on_simulator()
        args = self._spelled_out(block, args)
        run = simulated.run(grid, block, args, shared_bytes, budget, cluster, sample)
        return replace(run, kernel=self)

    def estimate(
        self,
        grid: Dimensions,
        block: Dimensions,
        args: Sequence[Any],
        shared_bytes: int = 0,
        card: "CardName" = "H100",
        *,
        cluster: Dimensions | None = None,
    ) -> "Estimate":
        """How long the launch would take on a card with a cold cache, and why. Needs no GPU.

        The arguments are those of `simulate`, at their real size, and are left unchanged. `card` is
        "H100", or the file that `labkit bench card --save FOLDER` wrote on another card. A few
        blocks are also checked: races are reported in the result, and a fault raises `KernelFault`.
        """
        from labkit.analysis.timing.card import find_card  # all large, so on first use
        from labkit.cuda.estimator.launch import estimate_launch
        from labkit.cuda.simulator.loaded_kernel import simulated_launch

        launch, card = simulated_launch(grid, block, shared_bytes, cluster), find_card(card)
        build = self._compile(card.sm)
        args = self._spelled_out(block, args)
        return estimate_launch(self.name, self.source, build, launch, args, card)

    def _spelled_out(self, block: Dimensions, args: Sequence[Any]) -> Sequence[Any]:
        signature = self._latest
        assert signature is not None
        if signature.block and dimensions("block", block, MAX_BLOCK) != signature.block:
            raise LabkitError(
                f"{self.name} was compiled for a block of {signature.block}, but was given {block}."
            )
        self._refuse_a_barrier_over_the_grid()
        return spelled_out(self.name, signature, args)

    def _refuse_a_barrier_over_the_grid(self) -> None:
        if self._latest and self._latest.reads_grid_state and self.source.mentions("this_grid"):
            raise LabkitError(
                f"{self.name} synchronises its whole grid, which needs a cooperative launch. "
                "labkit has none, so split the kernel in two at its grid.sync()."
            ) from None

    def _on_simulator(self) -> "SimulatedKernel":
        from labkit.cuda.simulator.loaded_kernel import SimulatedKernel  # large, so on first use

        if self._simulated is None:
            try:
                self._simulated = SimulatedKernel(self.name, self.source, self._compile)
            except LabkitError:
                self._refuse_a_barrier_over_the_grid()  # which a GPU would not help with
                raise
        return self._simulated

    def _on_current_gpu(self) -> LoadedKernel:
        device_id = cupy().cuda.runtime.getDevice()
        if device_id not in self._loaded:
            self._loaded[device_id] = self._load()
        return self._loaded[device_id]

    def _load(self) -> LoadedKernel:
        sm = default_sm()
        if sm == current_gpu().sm:
            compiled, signature = self._compile(sm)
            return LoadedKernel(self.name, compiled.cubin, signature)
        # The card is newer than the compiler, so its driver has to make the machine code.
        compiled, signature = self._build(sm, portable=True)
        return LoadedKernel(self.name, compiled.ptx.encode() + b"\0", signature)

    def _compile(self, arch: str | int | None) -> tuple[Compiled, Signature]:
        sm = default_sm() if arch is None else parse_arch(arch)
        if sm not in self._compiled:
            self._compiled[sm] = self._build(sm)
        return self._compiled[sm]

    def _build(self, sm: int, portable: bool = False) -> tuple[Compiled, Signature]:
        compiled, signature = compile_kernel(self.source, self.name, sm, portable=portable)
        has_struct = any(parameter.kind == "struct" for parameter in signature.parameters)
        self._latest, self._is_plain = (
            signature,
            not (has_struct or signature.block or signature.reads_grid_state),
        )
        for text in () if self.source.is_shipped else compiled.all_warnings:
            if text not in self._warned:
                self._warned.add(text)
                # The text names its place in the CUDA source, so no line of Python is shown.
                warnings.warn_explicit(text, CompileWarning, "labkit", 0)
        return compiled, signature


def kernels_in(
    source: str | Path,
    defines: Mapping[str, float | str] | None = None,
    *,
    include_dirs: Folders = (),
    options: str | Sequence[str] = (),
    arch: str | int | None = None,
) -> list[KernelName]:
    """The kernels that the compiler finds in a source, with the names that `Kernel` takes."""
    sm = default_sm() if arch is None else parse_arch(arch)
    return list_kernels(Source.of(source, defines or {}, include_dirs, options), sm)


def default_sm() -> int:
    """The architecture of the GPU at hand, or if NVRTC does not know it yet, the one before."""
    if not gpu_available():
        return _SM_WITHOUT_A_GPU
    return max(sm for sm in nvrtc_architectures() if sm <= current_gpu().sm)
