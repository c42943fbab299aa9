"""CUDA source to PTX and machine code, through NVRTC. No GPU or driver is needed."""

import json
import re
import tempfile
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labkit.cuda.compile.cache import Files, cached, digest, file_digest
from labkit.cuda.compile.messages import (
    assembler_errors_in_source,
    assembler_warnings,
    read_messages,
    without_assembler_report,
)
from labkit.cuda.compile.nvcc import tools
from labkit.cuda.compile.nvrtc_process import OUT_OF_TIME, compile_elsewhere, compile_here
from labkit.cuda.compile.source import Source
from labkit.errors import CompileError, LabkitError, UnavailableError
from labkit.progress import stage

if TYPE_CHECKING:
    from labkit.cuda.compile.nvcc.build import Unit

NVRTC_FIX = (
    'Install labkit again with its CUDA extra, as in `pip install ".[cuda13]"` in a checkout '
    "(`[cuda12]` for a CUDA 12 driver). NVIDIA makes none of these tools for macOS."
)
CLANG_ARCHITECTURES: tuple[int, ...] = (75, 80, 86, 87, 89, 90)

_FRONT_END_ONLY = "--fdevice-syntax-only"
_FIRST_WITH_A_CACHE = (12, 9)


@dataclass(frozen=True)
class Compiled:
    ptx: str
    cubin: bytes
    log: str
    symbol: str  # of the function that was asked for by its full name, if one was
    version: str = field(compare=False)  # of this build: a key for caching what follows from it
    wanted: str = ""  # the full name that it was asked for
    warnings: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()  # the errors in host code that nvcc was helped past
    unit: "Unit | None" = field(default=None, compare=False, repr=False)  # if nvcc made it

    @property
    def all_warnings(self) -> tuple[str, ...]:
        return (*self.warnings, *([self.left_out_note] if self.left_out else []))

    @property
    def left_out_note(self) -> str:
        shown = [*self.left_out[:3], *(["..."] if self.left_out[3:] else [])]
        return (
            "Host code that does not compile here was left out. The kernels are not affected, but "
            "a template that only this code instantiates must be named in full."
        ) + "".join(f"\n  {error}" for error in shown)


@cache
def _find_nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        return None
    return nvrtc


def _nvrtc() -> Any:
    if not nvrtc_available():
        raise UnavailableError(f"NVRTC, NVIDIA's compiler, is missing. {NVRTC_FIX}")
    return _find_nvrtc()


def nvrtc_version() -> tuple[int, int]:
    _, major, minor = _nvrtc().nvrtcVersion()
    return major, minor


@cache
def nvrtc_architectures() -> tuple[int, ...]:
    """The compute capabilities that this NVRTC compiles for, oldest first."""
    _, architectures = _nvrtc().nvrtcGetSupportedArchs()
    return tuple(architectures)


def nvrtc_available() -> bool:
    """Whether NVIDIA's compiler is here. If not, clang makes the PTX, and there is no SASS."""
    return _find_nvrtc() is not None


def require_machine_code(compiled: Compiled) -> Compiled:
    if not compiled.cubin:
        raise UnavailableError(
            "Machine code (SASS) and register counts come from NVIDIA's compiler, which this "
            f"machine lacks. `ptx()` and `simulate()` work without it. {NVRTC_FIX}"
        )
    return compiled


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
    source: Source, sm: int, full_name: str = "", *, portable: bool = False, ptx_only: bool = False
) -> Compiled:
    """Compile for one architecture, or fetch the result of doing so from the disk cache.

    `full_name`, such as `ops::scale<float>`, is a kernel to instantiate and find the symbol of.
    With `portable` there is no machine code, only PTX that a driver can finish for any later card.
    """
    options = [*_options(source, sm, portable), "-lineinfo", "--ptxas-options=-v"]
    if ptx_only:  # with all that this one architecture has
        options[0] = options[0].replace("sm_", "compute_")
    toolkit = nvrtc_version(), _toolkit_stamp()
    fingerprint = source.fingerprint()
    key = digest(fingerprint, full_name, options, toolkit)

    def build() -> Files:
        with stage(f"compiling {source.filename}"), source.with_plain_headers() as plain:
            hidden = _hidden_headers(source, plain, sm)
            files = _run_nvrtc(plain, options, [full_name] if full_name else [], ["PTX", "CUBIN"])
        if source.fingerprint() != fingerprint:  # a header was saved while the compiler ran
            hidden = None
        version = uuid.uuid4().hex.encode()
        return files | {"hidden": json.dumps(hidden).encode(), "version": version}

    def unassembled() -> str:
        return "" if ptx_only else compile_source(source, sm, full_name, ptx_only=True).ptx

    with assembler_errors_in_source(unassembled):
        files = cached(key, build, _hidden_headers_are_unchanged)
    log = files["log"].decode(errors="replace")
    warnings = [warning.text for warning in read_messages(log, "warning") if not warning.is_noise]
    return Compiled(
        ptx=files["PTX"].rstrip(b"\0").decode(),
        cubin=files["CUBIN"],
        log=log,
        symbol=files["symbols"].decode(),
        version=files["version"].decode(),
        wanted=full_name,
        warnings=(*warnings, *assembler_warnings(log)),
    )


def mangled_names(source: Source, sm: int, expressions: Sequence[str]) -> list[str]:
    """The symbol of each expression, such as `&table<float>`. No code is generated."""
    with source.with_plain_headers() as plain:
        files = _run_nvrtc(plain, [*_options(source, sm), _FRONT_END_ONLY], expressions)
    return files["symbols"].decode().split()


def qualified_names(source: Source, sm: int, name: str) -> list[str]:
    """The functions called `name` that the source defines in namespaces, such as `ops::name`."""
    with source.with_plain_headers() as plain:
        functions = "\n".join(_trace(plain, sm, "Scanning Function Body"))
    visible = functions.replace("<unnamed>::", "")
    return re.findall(rf"^((?:\w+::)+{re.escape(name)})\(", visible, re.MULTILINE)


def target_name(sm: int, portable: bool = False) -> str:
    compiler, architectures = "clang", CLANG_ARCHITECTURES
    if nvrtc_available():
        compiler, architectures = "NVRTC", nvrtc_architectures()
    if sm not in architectures:
        names = ", ".join(f"sm_{known}" for known in architectures)
        raise LabkitError(f"This {compiler} cannot compile for sm_{sm}. Choose one of {names}.")
    # The "a" targets add what one generation alone has, such as Hopper's wgmma.
    exact_target = f"sm_{sm}a" if sm >= 90 else f"sm_{sm}"
    return f"compute_{sm}" if portable else exact_target


def _options(source: Source, sm: int, portable: bool = False) -> list[str]:
    return [
        f"-arch={target_name(sm, portable)}",
        "-std=c++17",
        # The assembler reports registers and spills only when it really runs.
        *(["--no-cache"] if nvrtc_version() >= _FIRST_WITH_A_CACHE else []),
        *source.early_macros(),
        *(f"-I{folder}" for folder in (*source.include_dirs, *_toolkit_headers())),
    ]


def _hidden_headers(source: Source, plain: Source, sm: int) -> dict[str, str | None] | None:
    """The hash of each header that the cache's key misses, as it does for `#include MACRO`.

    None if there is no telling which they are. The source is then compiled every time.
    """
    if source.hides_a_test_for_a_header():
        return None
    if not source.hides_includes():
        return {}
    opened = [Path(name) for name in _trace(plain, sm, "Processing Header File")]
    if not opened:  # NVRTC 12 lists none, where 13 lists at least its built-in one
        return None
    own = [path for path in opened if not any(map(path.is_relative_to, _toolkit_headers()))]
    return {str(path): file_digest(path) for path in source.hidden_files(own)}


def _hidden_headers_are_unchanged(files: Files) -> bool:
    hidden = json.loads(files["hidden"])
    if hidden is None:
        return False
    return all(file_digest(Path(path)) == known for path, known in hidden.items())


@cache
def _toolkit_headers() -> list[str]:
    from cuda.pathfinder import find_nvidia_header_directory

    folders = (find_nvidia_header_directory(name) for name in ("cudart", "cccl"))
    return [folder for folder in folders if folder]


@cache
def _toolkit_stamp() -> list[int]:
    """It changes when CUDA's headers are installed again. They are too many to read each time."""
    return [Path(folder).stat().st_mtime_ns for folder in _toolkit_headers()]


def _trace(source: Source, sm: int, activity: str) -> list[str]:
    """What the compiler did `activity` to. It has no -M, so only its time trace tells."""
    with tempfile.TemporaryDirectory() as folder:
        options = [*_options(source, sm), _FRONT_END_ONLY, f"--fdevice-time-trace={folder}/trace"]
        request = *_text_and_path(source), options, (), ()
        # A process that asks for traces again and again crashes (NVRTC 12.9 and 13.0).
        failure, _ = compile_elsewhere(tools.MAX_COMPILE_SECONDS, *request, reuse=False)
        if failure == OUT_OF_TIME:
            raise tools.took_too_long(source.filename)
        try:
            trace = {} if failure else json.loads(Path(folder, "trace.json").read_bytes())
        except (OSError, ValueError):
            return []
    events = trace.get("traceEvents", [])
    return [event["args"]["detail"] for event in events if event.get("name") == activity]


def _text_and_path(source: Source) -> tuple[str, str]:
    path = str(source.folder / source.filename)  # NVRTC looks for headers beside it
    return source.with_macros(), path


def _run_nvrtc(
    source: Source, options: list[str], expressions: Sequence[str] = (), outputs: Sequence[str] = ()
) -> Files:
    """The log, the symbols of `expressions`, and `outputs`, which are "PTX" or "CUBIN"."""
    text, path = _text_and_path(source)
    request = text, path, options, expressions, outputs
    if source.is_shipped:  # known to end, so it need not wait for a process to start
        failure, files = compile_here(*request)
    else:
        failure, files = compile_elsewhere(tools.MAX_COMPILE_SECONDS, *request)
    if failure == OUT_OF_TIME:
        raise tools.took_too_long(source.filename)
    if failure:
        reason = without_assembler_report(files["log"].decode(errors="replace")) or failure
        reason = reason.replace(f'"{path}"', f'"{source.filename}"')
        raise CompileError(f"{source.filename} did not compile:\n{reason}")
    return files
