"""`labkit doctor`: what this machine has, what it can run, and the fix for what is missing."""

import argparse
import platform
from collections.abc import Callable, Iterator
from importlib import metadata

import numpy as np

from labkit.cli.folders import require_jupyter_folders, require_writable
from labkit.cuda import Gpu, Kernel, current_gpu
from labkit.cuda.compile.clang.build import compile_with_clang
from labkit.cuda.compile.compiler import NVRTC_FIX, nvrtc_version
from labkit.cuda.compile.machine_code import find_nvdisasm
from labkit.cuda.compile.nvcc.tools import find_tool, zig_program
from labkit.cuda.compile.source import Source
from labkit.cuda.device import driver_name
from labkit.errors import CompileError, LabkitError
from labkit.ops.catalog import kernels_by_topic
from labkit.ops.gemm.b1 import gemm_b1
from labkit.packed import pack
from labkit.paths import cache_dir


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Checks each piece that labkit needs, and runs a small kernel."


def run(args: argparse.Namespace) -> None:
    print(diagnosis())


def diagnosis() -> str:
    checks: dict[str, Callable[[], str]] = {
        "Python": lambda: f"{platform.python_version()} on {platform.system()}",
        "Jupyter": lambda: f"keeps its own files in {require_jupyter_folders()}",
        "cache": _cache,
        "clang": _clang,
        "NVRTC": lambda: "{}.{}: kernels compile to PTX and SASS".format(*nvrtc_version()),
        "nvdisasm": find_nvdisasm,
        "nvcc": _whole_files,
        "CuPy": _cupy_wheel,
        "GPU": _gpu,
    }
    lines, missing = [], set()
    for name, check in checks.items():
        try:
            lines.append(f"ok       {name:9} {check()}")
        except LabkitError as error:
            lines.append(f"MISSING  {name:9} {error}")
            missing.add(name)
    lines.append("")
    if "NVRTC" in missing and "clang" not in missing:
        lines.append(
            "Kernels compile with clang here, so you can simulate them and check every exercise.\n"
            "Only their machine code (SASS) cannot be shown."
        )
    if "GPU" in missing:
        lines.append(
            "No kernel can run on a GPU here. The course still works: NumPy input computes on the "
            "CPU, and\nspeeds come from recorded results."
        )
    else:
        lines += kernel_support(current_gpu())
    return "\n".join(lines)


def kernel_support(gpu: Gpu) -> Iterator[str]:
    """A line for each folder of kernels/: what the card runs, and what it lacks."""
    yield f"Kernels on this sm_{gpu.sm} card:"
    for topic, records in kernels_by_topic().items():
        runs, lacks = [], []
        for record in records:
            if record.supports(gpu.sm):
                runs.append(record.name)
            else:
                lacks.append(f"{record.name} (needs {record.needs})")
        yield f"  {topic:10} runs {', '.join(runs) or 'none'}"
        if lacks:
            yield f"  {'':10} not  {', '.join(lacks)}"


def _cache() -> str:
    way_out = "Set LABKIT_CACHE_DIR to a folder that you can write to."
    folder = require_writable(cache_dir(), "compiled kernels", way_out, mode=0o700)
    return f"compiled kernels are kept in {folder}"


def _clang() -> str:
    """Names it, once it has really compiled a kernel."""
    compile_with_clang(Source("__global__ void k() {}"), 89)
    return f"{zig_program()}: kernels compile to PTX even with no NVRTC"


def _whole_files() -> str:
    """Names nvcc, once it has really compiled a file with host code."""
    nvcc = find_tool("nvcc")
    nvrtc_version()
    try:
        Kernel("#include <cstddef>\n__global__ void k() {}\nint main() {}", "k").resources(80)
    except CompileError as error:
        raise LabkitError(f"{nvcc} cannot compile a file with host code. {error}") from None
    return f"{nvcc}: files with host code compile, and so does PTX"


def _cupy_wheel() -> str:
    wheels = sorted(set(metadata.packages_distributions().get("cupy", [])))
    if not wheels:
        raise LabkitError(NVRTC_FIX)
    if len(wheels) > 1:
        raise LabkitError(
            f"{' and '.join(wheels)} overwrite each other. Run `pip uninstall {' '.join(wheels)}`, "
            "then install just one."
        )
    return f"{wheels[0]} {metadata.version(wheels[0])}"


def _gpu() -> str:
    """Describes the card, once a small GEMM has really run on it."""
    gpu = current_gpu()
    bits = pack(np.eye(8), "uint1")
    on_gpu = bits.to("gpu")
    if not np.array_equal(gemm_b1(on_gpu, on_gpu).get(), gemm_b1(bits, bits)):
        raise LabkitError(f"A test kernel gave a wrong result on {gpu.name}. Please report this.")
    return f"{gpu.name}, sm_{gpu.sm}, {gpu.memory_bytes / 2**30:.0f} GiB, driver {driver_name()}"
