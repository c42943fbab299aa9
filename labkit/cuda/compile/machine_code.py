"""What the compiler made of a kernel: its SASS, its registers and its spills."""

import hashlib
import re
import shutil
import subprocess
import tempfile
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from labkit.analysis.timing.work import Step
from labkit.cuda.compile.cache import cached, digest
from labkit.cuda.compile.compiler import NVRTC_FIX
from labkit.cuda.compile.nvcc.tools import package_folder
from labkit.errors import UnavailableError
from labkit.progress import stage

_OPCODE = re.compile(r"^\s*/\*[0-9a-f]+\*/\s+(?:@!?\w+\s+)?([A-Z][\w.]*)", re.MULTILINE)
_PTX_LINE = re.compile(r'^\s*//## File "[^"]*", line (\d+).*\n', re.MULTILINE)
_ENCODING = re.compile(r"\s*/\* 0x[0-9a-f]{16} \*/")
_ITEM = re.compile(
    r'^\s*//## File "[^"]*", line (?P<line>\d+)|^(?P<label>[.$][\w$.]*):'
    r"|^\s*/\*[0-9a-f]+\*/\s+(?P<guard>@!?\w+\s+)?(?P<opcode>[A-Z][\w.]*)(?P<operands>[^;]*);"
    r"\s*/\* 0x\w+ \*/\s*/\* 0x(?P<high_word>\w+) \*/",
    re.MULTILINE,
)
# From sm_70 on, these bits of an instruction's high word say when the next may be issued.
_STALL_BIT, _SETS_BIT, _WAITS_BIT = 41, 46, 52
_SCOREBOARDS = 6
_WIDTH_IN_OPCODE = re.compile(r"\.[US]?(8|16|64|128)\b")


@dataclass(frozen=True)
class Resources:
    """What one thread (registers, stack, spills) and one block (shared memory) take."""

    registers: int
    stack_bytes: int
    spill_bytes: int
    static_shared_bytes: int


def read_resources(log: str, symbol: str) -> Resources:
    """One kernel's figures from the assembler's report."""
    report = log.split(f"Compiling entry function '{symbol}'")[1].split("Compiling entry")[0]

    def figure(label: str) -> int:
        match = re.search(rf"(\d+) {label}", report)
        return int(match[1]) if match else 0

    return Resources(
        registers=figure("registers"),
        stack_bytes=figure("bytes stack frame"),
        spill_bytes=figure("bytes spill stores"),
        static_shared_bytes=figure("bytes smem"),
    )


def find_nvdisasm() -> str:
    path = None
    with suppress(ImportError):
        from cuda.pathfinder import find_nvidia_binary_utility

        path = find_nvidia_binary_utility("nvdisasm")
    if path is None and (wheels := package_folder("nvidia")):  # Colab's finder predates this wheel
        path = shutil.which("nvdisasm", path=wheels / "cu13" / "bin")
    if path is None:
        raise UnavailableError(f"nvdisasm, which prints SASS, is missing. {NVRTC_FIX}")
    return path


def disassemble(cubin: bytes, symbol: str) -> str:
    """One kernel's instructions and labels."""
    section = _ENCODING.sub("", _PTX_LINE.sub("", _listing(cubin, symbol)))
    return re.sub(r"(?m)^ +(/\*\w+\*/) +", r"  \1  ", section).rstrip() + "\n"


def opcodes_by_ptx_line(cubin: bytes, symbol: str) -> dict[int, list[str]]:
    """The machine instructions that the assembler made of each line of a kernel's PTX."""
    _, *pieces = _PTX_LINE.split(_listing(cubin, symbol))
    opcodes: dict[int, list[str]] = defaultdict(list)
    for line, instructions in zip(pieces[::2], pieces[1::2], strict=True):
        opcodes[int(line)] += _OPCODE.findall(instructions)
    return dict(opcodes)


def read_steps(cubin: bytes, symbol: str) -> tuple[Step, ...]:
    """A kernel's instructions, each with its line of PTX and its planned timing."""
    labels, line = {}, 0
    found: list[tuple[re.Match[str], int]] = []
    for item in _ITEM.finditer(_listing(cubin, symbol)):
        if item["label"]:
            labels[item["label"]] = len(found)
        elif item["line"]:
            line = int(item["line"])
        else:
            found.append((item, line))
    return tuple(_step(item, line, labels) for item, line in found)


def _step(item: re.Match[str], line: int, labels: dict[str, int]) -> Step:
    control, operands = int(item["high_word"], 16), item["operands"].strip()
    sets = control >> _SETS_BIT & 7
    named = re.findall(r"[.$][\w$.]+", operands)
    has_own_guard = item["opcode"].startswith("BRA") and not operands.startswith("`")
    return Step(
        item["opcode"],
        line,
        stall=control >> _STALL_BIT & 15,
        sets=sets if sets < _SCOREBOARDS else None,
        waits=tuple(each for each in range(_SCOREBOARDS) if control >> _WAITS_BIT + each & 1),
        is_guarded=bool(item["guard"]) or has_own_guard,
        targets=tuple(labels[name] for name in named if labels.get(name, -1) >= 0),
        operands=operands,
    )


def _listing(cubin: bytes, symbol: str) -> str:
    def run_nvdisasm() -> dict[str, bytes]:
        with tempfile.TemporaryDirectory() as folder, stage("reading the SASS"):
            path = Path(folder) / "kernel.cubin"
            path.write_bytes(cubin)
            options = ["--print-code", "--print-line-info-ptx", "--print-instruction-encoding"]
            command = [find_nvdisasm(), *options, str(path)]
            # It warns of the format of CUDA 12's files, which it reads well enough.
            return {"sass": subprocess.check_output(command, stderr=subprocess.PIPE)}

    key = digest("sass with PTX lines and bits", hashlib.sha256(cubin).hexdigest())
    listing = cached(key, run_nvdisasm)["sass"].decode()
    return listing.split(f"\n.text.{symbol}:\n")[1].split("\n//-----")[0]


def count_opcodes(sass: str) -> Counter[str]:
    """How often each instruction appears in a listing (not how often it runs).

    >>> count_opcodes("/*0010*/ @!P0 LDG.E.128 R4, [R2] ;\\n/*0020*/ EXIT ;")
    Counter({'LDG.E.128': 1, 'EXIT': 1})
    """
    return Counter(_OPCODE.findall(sass))


def global_accesses(sass: str) -> dict[str, int]:
    """Each opcode in a listing that touches global memory, with the bits that it moves.

    >>> global_accesses("/*00*/ LDG.E.U16 R0, [R2] ;\\n/*10*/ STG.E [R4], R0 ;")
    {'LDG.E.U16': 16, 'STG.E': 32}
    """
    found = {}
    for opcode in count_opcodes(sass):
        if opcode.split(".")[0].removesuffix("G") in ("LD", "ST", "RED", "ATOM"):
            width = _WIDTH_IN_OPCODE.search(opcode)
            found[opcode] = int(width[1]) if width else 32
    return found
