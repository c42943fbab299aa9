"""`Attempt`: the tools with which an exercise's judge tries an answer."""

import copy
import inspect
import re
import reprlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from labkit.cuda.gpu.loaded_kernel import Dimensions
from labkit.errors import CompileError, LabkitError
from labkit.exercises.full_size import FULL_SIZES, estimate_of_answer
from labkit.exercises.pictures import draw_difference, spell
from labkit.exercises.verdict import Status, Verdict
from labkit.layout import AnyLayout
from labkit.magic import in_cell_terms
from labkit.short_errors import described, is_cell, places
from labkit.sim import SIMULATED_SM, KernelFault, Simulation, Timeline
from labkit.viz import Picture, show

_SEED = 0
_POISON_BYTE = 0xA5
BUDGET_INSTRUCTIONS = 20_000  # a thread; an endless loop should not keep a learner waiting
MAX_SECONDS = 5  # for one call of a Python answer

# A thread may move this many times the bytes of the solution's busiest, and a few vectors more.
_BUSIEST_FACTOR, _BUSIEST_SPARE_BYTES = 4, 64


class Stop(Exception):
    """Ends a check early, with its verdict."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class _TooSlow(BaseException):
    """Not an `Exception`, which the answer might catch."""


def blank(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """An output for a kernel, filled with bytes of 0xa5 so that an unwritten element shows."""
    array = np.empty(shape, dtype)
    array.view(np.uint8)[...] = _POISON_BYTE
    return array


def busiest_thread_bytes(run: Simulation) -> int:
    """The most bytes that any one thread moved, in global and shared memory together."""
    warps = max((int(site.warps.max()) + 1 for site in run.trace), default=1)
    moved = np.zeros((warps, 32), np.int64)  # by warp and lane
    for site in run.trace:
        np.add.at(moved, site.warps, site.width * (site.addresses >= 0))
    return int(moved.max())


class Attempt:
    """A judge runs cases from the smallest up, so the first to fail is the smallest counterexample.

    A wrong result ends the check. Too high a cost is told only if every result is right.
    """

    def __init__(self, name: str, answer: Any, without: Sequence[Callable[..., Any]] = ()) -> None:
        self.rng = np.random.default_rng(_SEED)
        self.cases = 0
        self.overspent: Verdict | None = None
        self.runs: list[tuple[str, Simulation]] = []  # each with its case
        self._name = name
        self._without = without
        self._advice = ""  # for a wrong result in this case
        self._answer = answer
        self._case = name

    def call(self, **arguments: Any) -> Any:
        """Start a case: what a Python answer returns. It gets copies, which it may change."""
        listed = ", ".join(f"{name}={_brief(value)}" for name, value in arguments.items())
        self._start(f"{self._name}({listed})")
        copies = copy.deepcopy(list(arguments.values()))
        self._expect_parameters(list(arguments))
        try:
            with _calls_among(self._without) as borrowed, _time_limit():
                result = self._answer(*copies)
        except _TooSlow as error:
            complaint = f"is still running after {MAX_SECONDS} seconds. Does a loop never end?"
            self.fail("\n".join([complaint, *self._places(error)]))
        except (Exception, SystemExit) as error:
            self.fail("\n".join([f"raises {described(error)}", *self._places(error)]))
        if borrowed:
            self.fail(f"calls `{borrowed[0]}`, but the task is to do without it.")
        if result is ...:
            message = "Replace the `...` with your answer, and run the cell again."
            raise Stop(Verdict("unattempted", message))
        if result is None:
            self.fail("returns nothing. Is a `return` missing?")
        return result

    def layout(self, **arguments: Any) -> Any:
        """As `call`, for an answer that must be a layout."""
        result = self.call(**arguments)
        if not isinstance(result, AnyLayout):
            self.fail(
                f"gives {_brief(result)}, but should give a layout: lk.Layout(shape, stride)."
            )
        return result

    def simulate(
        self,
        case: str,
        grid: Dimensions,
        block: Dimensions,
        args: Sequence[Any],
        shared_bytes: int = 0,
    ) -> Simulation:
        """Start a case, described as in "n = 33". A fault or a race in the kernel fails it."""
        self._start(f"With {case}, {self._name}")
        has_blank = any(isinstance(arg, np.ndarray) and _is_blank(arg) for arg in args)
        try:
            run = self._answer.simulate(grid, block, args, shared_bytes, budget=BUDGET_INSTRUCTIONS)
        except CompileError as error:
            raise Stop(Verdict("wrong", in_cell_terms(error))) from None
        except KernelFault as fault:
            self.fail(f"stops. {_in_check_terms(fault)}", *_where_it_failed(fault.timeline))
        except LabkitError as error:
            self.fail(f"stops. {_in_check_terms(error)}")
        if run.problems:
            drawn: Sequence[object] = _where_it_failed(run.timeline()) or [run]
            self.fail(f"is not safe. {in_cell_terms(run.problems[0])}", *drawn)
        if has_blank and run.sites(space="global", op="atomic"):
            self._advice = " The output starts as rubbish: set it before an atomic updates it."
        self.runs.append((self._case, run))
        return run

    def expect(
        self,
        got: Any,
        wanted: Any,
        what: str = "",
        *,
        in_hex: bool = False,
        drawn: object = None,
        tolerance: float = 0,
    ) -> None:
        """Fail unless the numbers or arrays are equal. NaN equals NaN.

        A failure shows two arrays side by side, and then `drawn`, if that explains it further.
        """
        wanted = np.asarray(wanted)
        numbers = as_numbers(got)
        if numbers is None or numbers.shape != wanted.shape:
            kind = f"numbers in the shape {wanted.shape}" if wanted.ndim else "one number"
            self.fail(f"gives {_brief(got)}, but should give {kind}.")
        if wanted.dtype.kind == "f":
            wrong = ~np.isclose(numbers, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)
        else:
            wrong = np.asarray(numbers != wanted)
        if not wrong.any():
            return
        index = tuple(np.argwhere(wrong)[0].tolist())
        place = f"{what or 'result'}{list(index)} = " if index else ""
        yours, right = spell(numbers[index], in_hex), spell(wanted[index], in_hex)
        unwritten = (numbers == blank(1, numbers.dtype)[0]) & wrong & (numbers.itemsize > 1)
        if unwritten[index]:
            yours = "nothing (it is never written)"
        pictures: list[object] = [] if drawn is None else [drawn]
        if (wanted.ndim or not pictures) and not unwritten.all():
            pictures.insert(0, draw_difference(numbers, wanted, wrong, in_hex, unwritten))
        self.fail(f"gives {place}{yours}, but should give {right}.{self._advice}", *pictures)

    def expect_layout(self, got: AnyLayout, wanted: Any) -> None:
        """Fail unless `got` has these offsets: an array with an axis for each of its modes."""
        wanted = np.asarray(wanted)
        extents = tuple(mode.size for mode in got)
        if extents != wanted.shape and (wanted.ndim > 1 or got.size != wanted.size):
            self.fail(f"gives {got}, whose modes have the sizes {extents}, not {wanted.shape}.")
        try:
            offsets = got.offsets()
        except LabkitError:
            self.fail(f"gives {got}, whose offsets are far too large.")
        self.expect(offsets.reshape(wanted.shape, order="F"), wanted, "offset")

    def fail(self, complaint: str, *drawn: object) -> NoReturn:
        """The result is wrong. `complaint` goes on from the case, as in "gives 3"."""
        raise Stop(self._verdict("wrong", complaint, drawn))

    def overspend(self, complaint: str, *drawn: object) -> None:
        """The cost is too high. Only the first such case is kept."""
        if self.overspent is None:
            self.overspent = self._verdict("costly", complaint, drawn)

    def expect_no_conflicts(self, run: Simulation) -> None:
        """The kernel must use shared memory, and each request take its ideal wavefronts."""
        if not run.sites(space="shared"):
            self.overspend("does not use shared memory, but the task asks for it.", run)
        elif run.shared_wavefronts > run.ideal_wavefronts:
            costs = f"{run.shared_wavefronts} wavefronts, where {run.ideal_wavefronts} would do"
            self.overspend(f"takes {costs}.", run, run.request(space="shared"))

    def expect_sectors(self, run: Simulation, most: int, op: str | None = None) -> None:
        """Of all global accesses, or of only each "load" or "store"."""
        sectors = sum(site.cost for site in run.sites(space="global", op=op))
        if sectors > most:
            costs = f"{sectors} sectors of global memory, where {most} would do"
            verb = f"{op}s" if op else "touches"
            self.overspend(f"{verb} {costs}.", run, run.request(space="global", op=op))

    def expect_shared_work(self, busiest_bytes_of_solution: Sequence[int]) -> None:
        """In no case so far may one thread do what the solution shares among many."""
        for (case, run), enough in zip(self.runs, busiest_bytes_of_solution, strict=True):
            busiest = busiest_thread_bytes(run)
            if busiest > _BUSIEST_FACTOR * enough + _BUSIEST_SPARE_BYTES:
                self._case = case
                costs = f"one thread move {busiest:,} bytes, where {enough:,} would do"
                self.overspend(f"has {costs}. Share the work among the threads.", run)
                return

    def expect_width(
        self, run: Simulation, op: str, width_bytes: int, spare_bytes: int = 0
    ) -> None:
        """Each global "load" or "store" must be this wide, but for `spare_bytes` in all."""
        narrow = [site for site in run.sites(space="global", op=op) if site.width < width_bytes]
        if sum(site.width * (site.addresses >= 0).sum() for site in narrow) > spare_bytes:
            site = max(narrow, key=lambda site: site.requests)
            widths = f"{8 * site.width} bits at a time, where it could {op} {8 * width_bytes}"
            self.overspend(f"{op}s {widths}, at line {site.line}.", run)

    def expect_time(self, most_microseconds: float) -> None:
        """By the kernel's estimate at the exercise's full size."""
        row, problem = estimate_of_answer(self._name, self._answer), FULL_SIZES[self._name].problem
        self._case = f"On {problem}, {self._name}"
        if row.estimate is None:
            self.overspend(f"could not be estimated. {row.failure}")
        elif problems := row.launches[0].problems:
            self.fail(f"is not safe. {in_cell_terms(problems[0])}")
        elif row.estimate.seconds > most_microseconds * 1e-6 or row.launches[0].is_lower_bound:
            time = f"{row.estimate_text} by the estimate, limited by {row.estimate.limit}"
            self.overspend(f"takes {time}. The aim is {most_microseconds:g} us.")

    def expect_instruction(self, opcode: str, instead_of: str = "") -> None:
        """The kernel's PTX must hold this instruction, such as "mma.sync"."""
        ptx = self._answer.ptx(SIMULATED_SM)
        if instead_of and instead_of in ptx:
            self.overspend(f"uses {instead_of}, but the task asks for {opcode}.")
        elif opcode not in ptx:
            self.overspend(f"does not use {opcode}, but the task asks for it.")

    def _expect_parameters(self, names: list[str]) -> None:
        try:
            signature = inspect.signature(self._answer)
            signature.bind(*names)
        except ValueError:  # a built-in function may not tell its signature
            pass
        except TypeError:
            own = ", ".join(signature.parameters)
            self.fail(
                f"raises TypeError: yours takes ({own}), but must take ({', '.join(names)}). "
                "Keep the `def` line as it was given."
            )

    def _places(self, error: BaseException) -> list[str]:
        return places(error, lambda file: is_cell(file) or file == _file_of(self._answer))

    def _start(self, case: str) -> None:
        self._case, self._advice = case, ""
        self.cases += 1

    def _verdict(self, status: Status, complaint: str, drawn: Sequence[object]) -> Verdict:
        return Verdict(status, f"{self._case} {complaint}", tuple(map(show, drawn)))


@contextmanager
def _calls_among(functions: Sequence[Callable[..., Any]]) -> Iterator[list[str]]:
    """Lists those of the functions that get called, under whatever name."""
    codes = {inspect.unwrap(function).__code__ for function in functions}
    called: list[str] = []

    def note(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and frame.f_code in codes:
            called.append(frame.f_code.co_qualname.removesuffix(".__call__"))

    if not codes:
        yield called
        return
    before = sys.getprofile()
    sys.setprofile(note)
    try:
        yield called
    finally:
        sys.setprofile(before)


def _file_of(answer: Any) -> str | None:
    code = getattr(inspect.unwrap(answer), "__code__", None)
    return code.co_filename if code else None


@contextmanager
def _time_limit() -> Iterator[None]:
    """In CPU time, so that neither a busy machine nor a pause in a debugger fails an answer."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield  # no such signal can come, which leaves Jupyter's stop button
        return

    def stop(*_: object) -> None:
        raise _TooSlow

    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_SECONDS, 1)  # and again, if the answer catches it
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def _in_check_terms(error: LabkitError) -> str:
    """The simulator's advice is for whoever chose the arguments, which here the learner did not."""
    message = re.sub(
        r"If this loop does end, pass .*", "Does a loop never end?", in_cell_terms(error)
    )
    if re.match(r"args\[\d+\] of |\w+ takes \d+ argument", message):
        return f"{message.partition('. ')[0].rstrip('.')}. Keep the kernel's parameters as given."
    return message


def _where_it_failed(timeline: Timeline | None) -> list[Picture]:
    if timeline is None or not any(event.problem for event in timeline.events):
        return []
    return [show(timeline, details=False)]


def _is_blank(values: np.ndarray) -> bool:
    return set(values.tobytes()) == {_POISON_BYTE}


def as_numbers(value: Any) -> np.ndarray | None:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        return None
    return array if array.dtype.kind in "biuf" else None


def _brief(value: Any) -> str:
    if isinstance(value, AnyLayout):
        return str(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return reprlib.repr(value)
