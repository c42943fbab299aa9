"""The command line of `labkit check`."""

import argparse
import re
from collections.abc import Callable
from typing import NoReturn, TypeVar

from labkit.cli.check.values import read_number, read_sizes, rejoined
from labkit.cuda.kernel import DEFAULT_BUDGET
from labkit.errors import LabkitError

T = TypeVar("T")

DEFAULT_SECONDS = 60

_NEGATIVE_NUMBER = re.compile(r"-(?:\.?\d|inf)")
_USUAL_NVCC_OPTION = re.compile(
    r"-O\d|--?std=.*|--?use_fast_math|--?expt-[\w-]+|--?extended-lambda"
)
_EXAMPLES = """\
arguments, in the kernel's order or as NAME=VALUE:
  64  0.5  true  null        a number, or a null pointer
  f32:64x64  'f32[64,64]'    an array: f16 bf16 f32 f64 e4m3 e5m2, i8 to u64, uint1, int4, ...
  i32:256:random:0:10        with a fill: zeros, ones, range, random (the default), normal, 7
  x.npy  x.npy:bf16          a NumPy file, which is only read; the same, converted
  f16:256x64:box=64x64:swizzle=128    a tensor map
  '(f32:64x64, 64:i32)'      a struct, field by field

exit status: 0 if nothing is wrong, 1 for a problem or a fault, 2 if it could not be checked

With FILE alone, it shows the kernel's parameters and a command to start from."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise LabkitError(
            f"{message[:1].upper()}{message[1:300].rstrip('.')}. See `labkit check --help`."
        )


def parse(words: list[str]) -> argparse.Namespace:
    """Options and arguments may be mixed."""
    plain: list[str] = []
    for word in words:
        if plain[-1:] == ["--options"]:  # whose value looks like an option itself
            plain[-1] += f"={word}"
        elif _USUAL_NVCC_OPTION.fullmatch(word):
            plain.append(f"--options={word}")
        else:
            plain.append(f" {word}" if _NEGATIVE_NUMBER.match(word) else word)
    args, others = _parser().parse_known_intermixed_args(plain)
    if others:
        raise LabkitError(
            f"There is no option {others[0][:40]}. See `labkit check --help`, or if it is for the "
            "compiler, put --options before it."
        )
    if args.file is None:
        raise LabkitError("Name a .cu, .cuh or .ptx file, as in: labkit check transpose.cu")
    args.arguments = rejoined([word.strip() for word in args.arguments])
    return args


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="labkit check",
        usage="%(prog)s FILE [ARGUMENT ...] --grid SIZES --block SIZES [options]",
        description="Simulate a kernel on the CPU: its problems, its costs, the cure of its "
        "bank conflicts, and an estimate of its time.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("file", nargs="?", metavar="FILE", help="a .cu, .cuh or .ptx file")
    parser.add_argument("arguments", nargs="*", metavar="ARGUMENT", help="see below")

    add = parser.add_argument_group("the launch").add_argument
    add("-k", "--kernel", metavar="NAME", help="if the file has several; a template as 'name<8>'")
    add("-g", "--grid", type=_sizes, metavar="SIZES", help="in blocks: 16, 4x4 or 4,4")
    add("-b", "--block", "--threads", type=_sizes, metavar="SIZES", help="in threads")
    add("--cluster", type=_sizes, metavar="SIZES", help="if the kernel leaves it to the launch")
    add(
        "--shared-bytes",
        "--shared",
        "--smem",
        type=_bytes,
        metavar="N",
        help="dynamic shared memory",
    )
    add(
        "--variable",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a __constant__ or __device__ one",
    )
    add("--seed", type=_whole(0), default=0, metavar="N", help="of the random fills (0)")

    add = parser.add_argument_group("compiling").add_argument
    add("-D", "--define", action="append", default=[], metavar="NAME=VALUE", help="a macro")
    add("-I", "--include-dir", action="append", default=[], metavar="FOLDER", help="for headers")
    add("--options", action="append", default=[], metavar="TEXT", help="nvcc's other options")

    add = parser.add_argument_group("how much to simulate").add_argument
    add("--sample", type=_sample, metavar="BLOCKS", help="a number or `all` (as many as are quick)")
    add(
        "--budget",
        type=_whole(1),
        default=DEFAULT_BUDGET,
        metavar="N",
        help=f"instructions a thread ({DEFAULT_BUDGET:,})",
    )
    add(
        "--seconds",
        type=_whole(1),
        default=DEFAULT_SECONDS,
        metavar="N",
        help=f"of CPU time ({DEFAULT_SECONDS})",
    )

    add = parser.add_argument_group("the outcome").add_argument
    add("--fail-on-conflicts", action="store_true", help="count a bank conflict as a problem")
    add("--no-cures", action="store_true", help="do not look for cures")
    add("--card", metavar="NAME", help="to estimate the time for: H100, or a card's file (H100)")
    add("--no-estimate", action="store_true", help="do not estimate the time")
    add("--json", action="store_true", help="print JSON, whatever happens")
    add("--save", metavar="FOLDER", help="write the arrays there after the run, as NAME.npy")
    add("--save-cured", metavar="FILE", help="write the source there, with the cures")
    add("--overwrite", action="store_true", help="let those two replace files")
    return parser


def _for_argparse(read: Callable[[str], T]) -> Callable[[str], T]:
    def convert(text: str) -> T:
        try:
            return read(text)
        except LabkitError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


@_for_argparse
def _sizes(text: str) -> tuple[int, ...]:
    return read_sizes(text, "it")


def _whole(least: int) -> Callable[[str], int]:
    @_for_argparse
    def read(text: str) -> int:
        number = read_number(re.sub(r",(?=\d{3}\b)", "", text))
        if not isinstance(number, int) or not least <= number < 2**62:
            raise LabkitError(f"it must be a whole number from {least}, but is {text[:40]!r}")
        return number

    return read


def _bytes(text: str) -> int:
    in_kib = re.fullmatch(r"(\d+)\s*k(?:i?b)?", text.strip().lower())
    return 1024 * _whole(0)(in_kib[1]) if in_kib else _whole(0)(text)


def _sample(text: str) -> int:
    return 2**62 if text.strip().lower() == "all" else _whole(1)(text)
