"""Finds nvcc, the assembler and a preprocessor, and runs them with a limit on their time."""

import os
import platform
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from labkit.errors import CompileError, LabkitError, UnavailableError

MAX_COMPILE_SECONDS = 600
HEADERS = Path(__file__).parent / "headers"

NVCC_FIX = (
    'Install labkit again with its CUDA extra, as in `pip install ".[cuda13]"` in a checkout. '
    "CUDA 12 has no wheel of nvcc, so there install a CUDA toolkit and set CUDA_HOME."
)
# What `zig c++` would set. It cannot be used itself, as it takes nvcc's options for its own.
_LIBRARY_SETTINGS = (
    "__GLIBC_MINOR__=28",
    "_LIBCPP_ABI_NAMESPACE=__1",
    "_LIBCPP_ABI_VERSION=1",
    "_LIBCPP_DISABLE_VISIBILITY_ANNOTATIONS",
    "_LIBCPP_ENABLE_CXX17_REMOVED_RANDOM_SHUFFLE",  # which g++ has kept
    "_LIBCPP_ENABLE_CXX17_REMOVED_UNARY_BINARY_FUNCTION",
    "_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    "_LIBCPP_HAS_NO_VENDOR_AVAILABILITY_ANNOTATIONS",
    "_LIBCPP_PSTL_BACKEND_SERIAL",
)


def find_tool(name: str) -> Path:
    """One of NVIDIA's programs, from its wheel or else from an installed toolkit."""
    with suppress(ImportError):
        from cuda.pathfinder import find_nvidia_binary_utility

        if path := find_nvidia_binary_utility(name):
            return Path(path)
    raise UnavailableError(f"{name}, a part of CUDA's compiler, is missing. {NVCC_FIX}")


def stamp(tool: Path) -> tuple[str, int]:
    """It changes when the tool is installed again."""
    return str(tool), tool.stat().st_mtime_ns


@cache
def package_folder(name: str) -> Path | None:
    """Where a Python package lies, without the cost of importing it."""
    spec = find_spec(name)
    folders = spec and spec.submodule_search_locations
    return Path(next(iter(folders))) if folders else None


def zig_program() -> Path:
    """The program in the `ziglang` wheel, which is also a clang."""
    folder = package_folder("ziglang")
    if folder is None:
        raise UnavailableError(
            "ziglang, whose clang labkit needs, is missing. Install labkit again."
        )
    return folder / ("zig.exe" if sys.platform == "win32" else "zig")


def standard_library_options(machine: str) -> list[str]:
    """For that clang to use the wheel's own headers of C and C++ for Linux. They go last."""
    libc = (f"{machine}-linux-gnu", "generic-glibc", f"{machine.removesuffix('_64')}-linux-any")
    folders = [
        "libcxx/include",
        "libcxxabi/include",
        "include",
        *(f"libc/include/{name}" for name in (*libc, "any-linux-any")),
    ]
    return [
        *("-target", f"{machine}-linux-gnu", "-nostdinc"),
        *(f"-D{setting}" for setting in _LIBRARY_SETTINGS),
        *(f"-isystem{zig_program().parent / 'lib' / folder}" for folder in folders),
    ]


def host_compiler_options(scratch: Path) -> list[str]:
    """nvcc needs a host compiler, though here only to preprocess and for its standard headers.

    The nvcc of a wheel gets the clang of one. That of an installed toolkit looks for g++ as usual.
    """
    if sys.platform != "linux" or "nvidia" not in find_tool("nvcc").parts:
        return []
    before = [str(zig_program()), "clang", "-include", str(HEADERS / "cuda_with_libcxx.h")]
    after = standard_library_options(platform.machine())
    script = scratch / "clang++"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(before)} "$@" {shlex.join(after)}\n')
    script.chmod(0o700)
    return ["-ccbin", str(script)]


def run_tool(command: Sequence[str | Path], scratch: Path, filename: str) -> str:
    """What the tool printed. If it failed, that is the message of a `CompileError`."""
    with subprocess.Popen(
        command,
        cwd=scratch,
        env=os.environ | {"TMPDIR": str(scratch)},  # so that a stopped run leaves nothing behind
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=MAX_COMPILE_SECONDS)
        except subprocess.TimeoutExpired:
            raise took_too_long(filename) from None
        finally:
            if process.poll() is None:
                _stop_with_its_children(process)
    log = output.decode(errors="replace")
    if process.returncode:
        raise CompileError(log or f"{Path(command[0]).name} ended with code {process.returncode}.")
    return log


def took_too_long(filename: str) -> LabkitError:
    return LabkitError(
        f"The compiler was stopped after {MAX_COMPILE_SECONDS} seconds on {filename}. Look for a "
        "template or an unrolled loop that grows out of hand, or compile fewer instances."
    )


def _stop_with_its_children(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGKILL)
