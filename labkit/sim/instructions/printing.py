"""printf and assert, which CUDA supplies as functions."""

import re
import struct

import numpy as np

from labkit.arithmetic import round_up
from labkit.sim.instructions.table import defines
from labkit.sim.memory.access import MemoryAccess
from labkit.sim.ptx.program import Instruction, Operand
from labkit.sim.threads import Threads

MAX_PRINTS = 10_000

_CONVERSION = re.compile(
    r"%([-+ #0]*(?:\d+|\*)?(?:\.(?:\d*|\*))?)(hh|h|ll|l|z)?([diuoxXcspfFeEgGaA%])"
)
_INTEGER_BITS = {"hh": 8, "h": 16, None: 32, "l": 64, "ll": 64, "z": 64}


@defines("vprintf")
def print_formatted(threads: Threads, op: Instruction) -> None:
    result, *arguments = op.operands
    templates, values = (_pointers(threads, op, argument) for argument in arguments)
    printed = threads.recorder.printed
    counts = np.zeros((len(threads.ids), 1), np.int32)  # CUDA's printf returns how many it read
    calls = zip(threads.ids.tolist(), templates, values, counts, strict=True)
    for index, template, address, count in calls:
        if len(printed) > MAX_PRINTS:
            break
        reader = _Reader(threads, op, index)
        printed.append(reader.format(template, address))
        count[0] = reader.values_read
        if len(printed) > MAX_PRINTS:
            printed[-1] = f"[Only the first {MAX_PRINTS:,} printf calls are shown.]\n"
        if not (threads.recorder.is_rehearsal or threads.recorder.is_silent):
            print(printed[-1], end="")
    returning = MemoryAccess.of(threads, op, "store", 4, result)
    returning.store(counts.view(np.uint8))
    threads.unset.set_local(returning.addresses, 4)


@defines("__assertfail")
def fail_assertion(threads: Threads, op: Instruction) -> None:
    first = threads.ids[0]
    condition = _Reader(threads, op, first).string(_pointers(threads, op, op.operands[0])[0])
    raise threads.fault("failed assertion", op, first, f"found that `{condition}` is false.")


def _pointers(threads: Threads, op: Instruction, argument: Operand) -> list[int]:
    return MemoryAccess.of(threads, op, "load", 8, argument).load().view(np.int64)[:, 0].tolist()


class _Reader:
    """Memory as one thread sees it."""

    def __init__(self, threads: Threads, op: Instruction, index: int) -> None:
        self._threads, self._op, self._index = threads, op, index
        self.values_read = 0

    def string(self, address: int) -> str:
        return self._rest_of_buffer(address).split(b"\0")[0].decode(errors="replace")

    def format(self, template: int, address: int) -> str:
        """The values lie one after another at `address`, each aligned to its size."""
        values, position = self._rest_of_buffer(address) if address else b"", 0

        def take(code: str) -> int:
            nonlocal position
            size = struct.calcsize(code)
            position = round_up(position, size) + size
            if position > len(values):
                what = "gives printf fewer or narrower values than its format asks for."
                raise self._threads.fault("out of bounds", self._op, self._index, what)
            self.values_read += 1
            self._threads.unset.check_local(self._op, self._index, address + position - size, size)
            return struct.unpack_from(code, values, position - size)[0]

        def convert(match: re.Match[str]) -> str:
            flags, length, letter = match.groups()
            flags = re.sub(r"\*", lambda _: str(take("i")), flags)
            flags = re.sub(r"\.-\d+", "", flags)  # a negative precision is none
            if letter == "%":
                return "%"
            if letter in "aA":
                text = re.sub(r"\.?0*p", "p", float(take("d")).hex())
                return text.upper() if letter == "A" else text
            if letter in "fFeEgG":
                return f"%{flags}{letter}" % take("d")
            if letter in "sp":
                return f"%{flags}s" % (self.string if letter == "s" else hex)(take("q"))
            bits = _INTEGER_BITS[length]
            value = take("Q" if bits == 64 else "I") % 2**bits  # a narrower one arrives as an int
            is_negative = letter in "di" and value >= 2 ** (bits - 1)
            return _format_integer(flags, letter, value - is_negative * 2**bits)

        return _CONVERSION.sub(convert, self.string(template))

    def _rest_of_buffer(self, address: int, most_bytes: int = 4096) -> bytes:
        threads = self._threads
        for space in threads.memory.spaces.values():
            if space.contains(address):
                (offset,), (inside,) = space.locate(np.array([address]), 1)
                if inside:
                    copy = {"shared": threads.block[self._index], "local": self._index}
                    own = space.data.reshape(-1, space.size_bytes)[copy.get(space.name, 0)]
                    return own[offset : offset + most_bytes].tobytes()
        what = f"gives printf the address {address:#x}, which is in no array."
        raise threads.fault("out of bounds", self._op, self._index, what)


def _format_integer(flags: str, letter: str, value: int) -> str:
    """As C does it. Python would sign an unsigned number, and write 0o10 and 0x0 for 010 and 0.

    >>> [_format_integer(*each) for each in [("#", "o", 8), ("#4", "x", 0), ("+", "u", 3)]]
    ['010', '   0', '3']
    """
    if letter not in "di":
        flags = flags.replace("+", "").replace(" ", "")
    if "#" in flags and value == 0:
        flags = flags.replace("#", "")
    if "#" in flags and letter == "o":
        digits = len(f"{value:o}") + 1
        flags = flags.replace("#", "") + ("" if "." in flags else f".{digits}")
    return f"%{flags}{letter}" % (value & 0xFF if letter == "c" else value)
