"""CUDA source to PTX and machine code, through NVRTC. No GPU or driver is needed."""

import os
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from labkit.cuda.cache import cached, digest
from labkit.cuda.source import Source, named
from labkit.errors import CompileError, LabkitError, UnavailableError
from labkit.progress import stage

NVRTC_FIX = (
    'Install labkit again with its CUDA extra, as in `pip install ".[cuda13]"` in a checkout '
    "(`[cuda12]` for a CUDA 12 driver). It has no macOS wheels."
)

# Lines about registers and spills, which would bury an error.
_ASSEMBLER_REPORT = re.compile(r"^ptxas +(?:info|\.) .*\n?", re.MULTILINE)


@dataclass(frozen=True)
class Compiled:
    ptx: str
    cubin: bytes
    log: str
    symbol: str  # of the function that was asked for by its full name, if one was


@cache
def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise UnavailableError(f"NVRTC, the kernel compiler, is missing. {NVRTC_FIX}") from error
    return nvrtc


def nvrtc_version() -> tuple[int, int]:
    _, major, minor = _nvrtc().nvrtcVersion()
    return major, minor


@cache
def nvrtc_architectures() -> tuple[int, ...]:
    """The compute capabilities that this NVRTC compiles for, oldest first."""
    _, architectures = _nvrtc().nvrtcGetSupportedArchs()
    return tuple(architectures)


def nvrtc_available() -> bool:
    try:
        _nvrtc()
    except UnavailableError:
        return False
    return True


def parse_arch(arch: str | int) -> int:
    """The compute capability as one number, however it is spelled.

    >>> [parse_arch(arch) for arch in ("sm_90a", "SM90", "9.0", "compute_120", 75)]
    [90, 90, 90, 120, 75]
    """
    match = re.fullmatch(r"(?:sm|compute)?_?(\d{1,2})\.?(\d)[af]?", str(arch).strip().lower())
    if match is None:
        raise LabkitError(f'{arch!r} is no GPU architecture. Write it like "sm_80" or "sm_90".')
    return int(match[1] + match[2])


def compile_source(
    source: Source, sm: int, full_name: str = "", *, portable: bool = False
) -> Compiled:
    """Compile for one architecture, or fetch the result of doing so from the disk cache.

    `full_name`, such as `ops::scale<float>`, is a kernel to instantiate and find the symbol of.
    With `portable` there is no machine code, only PTX that a driver can finish for any later card.
    """
    if sm not in nvrtc_architectures():
        names = ", ".join(f"sm_{known}" for known in nvrtc_architectures())
        raise LabkitError(f"This NVRTC cannot compile for sm_{sm}. Choose one of {names}.")

    # The "a" targets add what one generation alone has, such as Hopper's wgmma.
    exact_target = f"sm_{sm}a" if sm >= 90 else f"sm_{sm}"
    options = [
        f"-arch=compute_{sm}" if portable else f"-arch={exact_target}",
        "-std=c++17",
        "-lineinfo",
        # The assembler reports registers and spills only when it really runs.
        "--ptxas-options=-v",
        "--no-cache",
        *(f"-D{name}={value}" for name, value in source.defines),
        *(f"-I{folder}" for folder in (*source.include_dirs, *_toolkit_headers())),
    ]
    key = digest(source.digest(), source.filename, full_name, options, nvrtc_version())

    def build() -> dict[str, bytes]:
        with source.with_plain_headers() as plain:
            return _run_nvrtc(plain, options, full_name)

    files = cached(key, build)
    log = files["log"].decode(errors="replace")
    return Compiled(files["ptx"].decode(), files["cubin"], log, files["symbol"].decode())


@cache
def _toolkit_headers() -> list[str]:
    from cuda.pathfinder import find_nvidia_header_directory

    folders = (find_nvidia_header_directory(name) for name in ("cudart", "cccl"))
    return [folder for folder in folders if folder]


def _run_nvrtc(source: Source, options: list[str], full_name: str) -> dict[str, bytes]:
    nvrtc = _nvrtc()
    path = str(source.folder / source.filename)  # NVRTC looks for headers beside it
    text = named(source.text, source.filename)
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), os.fsencode(path), 0, [], [])

    def fetch(what: str) -> bytes:
        _, size = getattr(nvrtc, f"nvrtcGet{what}Size")(program)
        buffer = bytearray(size)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return bytes(buffer)

    try:
        if full_name:
            nvrtc.nvrtcAddNameExpression(program, full_name.encode())
        encoded = [option.encode() for option in options]
        with stage(f"compiling {source.filename}"):
            (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        log = fetch("ProgramLog").replace(b"\0", b"")  # one ends each tool's part
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            reason = _ASSEMBLER_REPORT.sub("", log.decode(errors="replace")) or status.name
            reason = reason.replace(f'"{path}"', f'"{source.filename}"')
            raise CompileError(f"{source.filename} did not compile:\n{reason}")
        symbol = nvrtc.nvrtcGetLoweredName(program, full_name.encode())[1] if full_name else b""
        ptx = fetch("PTX").rstrip(b"\0")
        return {"ptx": ptx, "cubin": fetch("CUBIN"), "log": log, "symbol": symbol}
    finally:
        nvrtc.nvrtcDestroyProgram(program)
