"""A source through clang: to LLVM's IR, through the optimiser, and to PTX, with edits between."""

import re
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from labkit.cuda.compile.cache import Files, cached, digest, file_digest
from labkit.cuda.compile.clang import llvm
from labkit.cuda.compile.clang.diagnostics import FORMAT_OPTIONS, HEADERS, WARNING_OPTIONS, reworded
from labkit.cuda.compile.clang.dialect import for_clang
from labkit.cuda.compile.clang.places import number_places, spell_places, tag_accesses
from labkit.cuda.compile.compiler import NVRTC_FIX, Compiled, target_name
from labkit.cuda.compile.messages import read_messages
from labkit.cuda.compile.names import demangled
from labkit.cuda.compile.nvcc.tools import run_tool, stamp, standard_library_options, zig_program
from labkit.cuda.compile.source import Source, named
from labkit.errors import CompileError, LabkitError
from labkit.progress import stage

MAX_STATIC_SHARED_BYTES = 48 * 2**10

_HOST = "x86_64"  # Linux's types and headers serve on every system, since no host code runs
_PTX_VERSION = "+ptx85"
# A mistake must reach the simulator, and not be taken for something that cannot happen.
_KEEP_MISTAKES = (
    "-fno-strict-aliasing",
    "-fno-strict-return",
    "-fno-delete-null-pointer-checks",
    "-fno-finite-loops",
    *("-Xclang", "-no-enable-noundef-analysis"),
)
# Inlining lets each call keep its own line. Unrolling keeps an array such as a wgmma's sums in
# registers, even if only the loop that `= {}` stands for would index it.
_AS_EAGER_AS_NVIDIA = (
    *("-mllvm", "-inline-threshold=100000"),
    *("-mllvm", "-unroll-threshold=1200"),
    *("-mllvm", "-pragma-unroll-threshold=1000000"),
)
# nvcc's options, and clang's for the same. Those with none only steer the assembler or the host.
_OPTIONS = {
    r"-?-std=(c\+\+\d\d)": r"-std=\1",
    r"-?-use_fast_math": "-fgpu-flush-denormals-to-zero -freciprocal-math -fapprox-func",
    r"-?-ftz=true": "-fgpu-flush-denormals-to-zero",
    r"-?-fmad=false": "-ffp-contract=off",
    r"-w|--disable-warnings": "-w",
    r"-U=?(\w+)": r"-U\1",
    r"-O=?\d|-g|-?-lineinfo|--generate-line-info|-?-expt-[\w-]+|-?-extended-lambda|-l\w+|-L.*"
    r"|-(?:Xptxas|Xcompiler|maxrregcount|ccbin)=.*|-?-(?:fmad=true|ftz=false)": "",
}
_USUAL_HEADERS = ("assert.h", "float.h", "limits.h", "math.h", "stdint.h")
_WANTED = re.compile(r"^@labkit_wanted = .*?@([\w$]+).*\n", re.MULTILINE)
_UNDEFINED = re.compile(r"^\.extern \.func\s*(?:\([^)]*\))?\s*([\w$]+)", re.MULTILINE)
_SUPPLIED_BY_CUDA = ("vprintf", "__assertfail", "malloc", "free")

_ONLY_NVIDIA_HAS = re.compile(
    r"'(?:cuda/|cub/|thrust/|cute/|cutlass/|torch/|ATen/|c10/|cooperative_groups/|cu[a-z]+\w*\.h)"
    r"[^']*' file not found|undeclared identifier '(?:__|cuda[A-Z]|tex\dD|atomic)\w*'"
    r"|no (?:member|type|template) named '\w+' in namespace '(?:cooperative_groups|nvcuda::wmma)'"
    r"|ziglang.*: note: .*__host__ function"  # of the C library
)
_WITHOUT_CUDA = (
    "This machine has no NVRTC, so labkit compiles with clang and its own headers. They have the "
    "usual parts of CUDA, but not its libraries or its rarer functions. For those: " + NVRTC_FIX
)


def compile_with_clang(source: Source, sm: int, wanted: str = "") -> Compiled:
    """The PTX of all its kernels, with no machine code.

    `wanted`, such as `ops::scale<float>`, is a kernel to instantiate and find the symbol of.
    """
    target = target_name(sm)
    options = [*_translated(source.options), *source.early_macros()]
    fingerprint = source.fingerprint()
    is_cacheable = not (source.hides_includes() or source.hides_a_test_for_a_header())

    def build() -> Files:
        with (
            stage(f"compiling {source.filename}"),
            source.with_plain_headers(for_nvrtc=False) as plain,
            tempfile.TemporaryDirectory() as folder,
        ):
            ir, log = _front_end(plain, target, wanted, options, Path(folder))
            symbol = "".join(_WANTED.findall(ir))
            ptx = _back_end(ir, target, source.filename, Path(folder))
        _check_as_the_assembler_would(ptx, source.filename)
        made = {"PTX": ptx, "log": log, "symbol": symbol, "version": uuid.uuid4().hex}
        return {name: text.encode() for name, text in made.items()}

    key = digest("clang", _own_stamp(), fingerprint, target, wanted, options)
    files = cached(key, build, lambda _: is_cacheable and source.fingerprint() == fingerprint)
    ptx, log, symbol, version = (files[n].decode() for n in ("PTX", "log", "symbol", "version"))
    warnings = tuple(warning.text for warning in read_messages(log, "warning"))
    return Compiled(ptx, b"", log, symbol, version, wanted, warnings)


def _own_stamp() -> list[object]:
    """It changes with the compiler, the headers, and the code that edits what it makes."""
    own = (path for path in HEADERS.parent.rglob("*") if path.suffix in (".h", ".py"))
    return [stamp(zig_program()), *map(file_digest, sorted(own))]


def _translated(options: tuple[str, ...]) -> list[str]:
    words = []
    for option in options:
        matches = ((re.fullmatch(pattern, option), own) for pattern, own in _OPTIONS.items())
        found = [match.expand(own) for match, own in matches if match]
        if not found:
            raise LabkitError(
                f"{option} is an option of nvcc, but this machine compiles with clang, which has "
                "none like it. Leave it out."
            )
        words += found[0].split()
    return words


def _respelled_headers(source: Source, scratch: Path) -> Iterator[str]:
    """Options that have clang read an edited copy of a header, under the header's own name."""
    for number, (path, text) in enumerate(source.headers().items()):
        if (edited := for_clang(text)) != text:
            (scratch / f"labkit header {number}").write_text(edited, encoding="utf-8")
            yield from ("-Xclang", "-remap-file", "-Xclang", f"{path};labkit header {number}")


def _front_end(
    source: Source, target: str, wanted: str, options: list[str], scratch: Path
) -> tuple[str, str]:
    """The IR as it is before any optimisation, and the warnings."""
    request = named(f"__device__ auto labkit_wanted = &{wanted};\n", "the name") if wanted else ""
    text = f"{for_clang(source.with_macros())}\n\n{request}"
    (scratch / "labkit source").write_text(text, encoding="utf-8")
    command: list[str | Path] = [
        *(zig_program(), "clang", "-x", "cuda", "labkit source", "-S", "-emit-llvm", "-o", "ir.ll"),
        *("--cuda-device-only", f"--cuda-gpu-arch={target}", f"--cuda-feature={_PTX_VERSION}"),
        *("-nocudainc", "-nocudalib", f"--cuda-path={scratch}"),  # whatever else is installed
        *("-std=c++17", "-O3", "-gline-tables-only", "-fdebug-compilation-dir=."),
        *("-Xclang", "-disable-llvm-passes"),
        *(*_KEEP_MISTAKES, *WARNING_OPTIONS, *FORMAT_OPTIONS, *options),
        *("-include", HEADERS / "prelude.h", f"-iquote{source.folder.resolve()}"),
        *_respelled_headers(source, scratch),
        *(f"-I{folder}" for folder in source.include_dirs),
        *(f"-isystem{HEADERS}", *standard_library_options(_HOST)),
    ]
    # NVRTC lets a source define its own uint64_t, and nvcc lets it take the header for granted.
    failures = []
    for headers in ((), _USUAL_HEADERS):
        try:
            included = [word for header in headers for word in ("-include", header)]
            log = run_tool([*command, *included], scratch, source.filename)
            return (scratch / "ir.ll").read_text(encoding="utf-8"), reworded(log)
        except CompileError as error:
            failures.append(reworded(str(error)) or str(error))
    reason = min(reversed(failures), key=lambda log: len(read_messages(log, "error")))
    advice = f"\n\n{_WITHOUT_CUDA}" if _ONLY_NVIDIA_HAS.search(reason) else ""
    raise CompileError(f"{source.filename} did not compile:\n{reason}{advice}")


def _back_end(ir: str, target: str, filename: str, scratch: Path) -> str:
    def run(ir: str, *options: str) -> str:
        (scratch / "ir.ll").write_text(ir, encoding="utf-8")
        machine = "-triple", "nvptx64-nvidia-cuda", "-target-cpu", target
        command = zig_program(), "-cc1", *machine, "-target-feature", _PTX_VERSION, "-O3"
        try:
            run_tool([*command, *options, "ir.ll", "-o", "made"], scratch, filename)
        except CompileError as error:
            # The places that it names are in the IR, and would only mislead.
            reasons = re.findall(r"error: (.*)", str(error)) or [str(error)]
            reason = "\n".join(f"{filename}: error: {each}" for each in dict.fromkeys(reasons))
            raise CompileError(f"{filename} did not compile:\n{reason}") from None
        return (scratch / "made").read_text(encoding="utf-8")

    ir, clusters = llvm.take_clusters(_WANTED.sub("", ir))
    ir = llvm.before_optimising(tag_accesses(llvm.with_grid_constants(ir)))
    ir = run(ir, "-emit-llvm", *_AS_EAGER_AS_NVIDIA)
    ir, locations = number_places(llvm.with_wide_copies(llvm.without_unused_functions(ir)))
    ptx = run(ir, "-S", "-disable-llvm-passes", "-fno-dwarf-directory-asm", "-fno-verbose-asm")
    return llvm.with_clusters(spell_places(ptx, locations), clusters)


def _check_as_the_assembler_would(ptx: str, filename: str) -> None:
    for symbol in _UNDEFINED.findall(ptx):
        if symbol not in _SUPPLIED_BY_CUDA:
            raise CompileError(
                f"{filename} did not compile:\nUnresolved extern function '{demangled(symbol)}'"
            )
    for symbol, body in re.findall(r"\.entry ([\w$]+)(.*?)^\}", ptx, re.DOTALL | re.MULTILINE):
        size_bytes = sum(map(int, re.findall(r"^\t\.shared .*\[(\d+)\];", body, re.MULTILINE)))
        if size_bytes > MAX_STATIC_SHARED_BYTES:
            raise CompileError(
                f"{filename} did not compile:\n{demangled(symbol)} uses too much shared data: "
                f"{size_bytes:,} bytes, where at most {MAX_STATIC_SHARED_BYTES:,} may be static. "
                "For more, declare it `extern __shared__`, and launch with shared_bytes."
            )
