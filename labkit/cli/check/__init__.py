"""`labkit check FILE`: simulate a kernel, show its costs and problems, and cure its conflicts.

options.py reads the command line, and request.py turns it into a kernel with arguments, which
values.py reads, parameters.py checks and arrays.py makes. running.py simulates it,
times.py estimates it, and report.py prints the outcome.
"""

import json
import sys
import traceback
import warnings

from labkit.analysis.timing.card import find_card
from labkit.cli.check.options import parse
from labkit.cli.check.report import Report
from labkit.cli.check.request import IncompleteError, open_kernel, read_request
from labkit.cli.check.running import TooLargeError, cures_of, simulate
from labkit.cli.check.saving import refuse_to_replace, save
from labkit.cli.check.times import estimate_times
from labkit.errors import CompileError, CompileWarning, LabkitError, UnavailableError
from labkit.sim import KernelFault, UnsupportedError

_FAILURES = (
    (CompileError, "compile error"),
    (UnsupportedError | UnavailableError, "unsupported"),
    (TooLargeError | MemoryError, "too large"),
    (LabkitError, "usage error"),
    (Exception, "internal error"),
)


def main(words: list[str]) -> int:
    report = check(words)
    if "--json" in words:
        print(json.dumps(report.to_dict(), indent=2))
    elif report.failure:
        if report.times:
            _print(report.times_text)
        print(report.error, file=sys.stderr)
    else:
        _print(str(report))
    return report.exit_code


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"  # a source may have comments in any script
    print(text.encode(encoding, "replace").decode(encoding), flush=True)


def check(words: list[str]) -> Report:
    report = Report()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", CompileWarning)  # they are in the report
            _fill_in(report, words)
    except KernelFault as fault:
        report.fault, report.problems = fault.problem, fault.problems
    except Exception as error:  # even a bug of labkit's must not look like one of the kernel's
        report.failure = next(status for kind, status in _FAILURES if isinstance(error, kind))
        is_bug = report.failure == "internal error"
        report.message = traceback.format_exc() if is_bug else str(error).rstrip()
        if isinstance(error, MemoryError):
            report.message = "This computer has too little memory. Give smaller sizes."
        if isinstance(error, IncompleteError | TooLargeError):
            report.command = error.command
    return report


def _fill_in(report: Report, words: list[str]) -> None:
    args = parse(words)
    report.file = args.file
    card = find_card("H100" if args.card is None else args.card)
    report.origin = open_kernel(args)
    report.request = request = read_request(args, report.origin)
    refuse_to_replace(request)
    try:
        ran = simulate(request)
    except TooLargeError as error:
        if error.command and not args.no_estimate:  # a long loop, which an estimate can sample
            report.times = estimate_times(request, card, None, ())
        raise
    report.run, report.problems = ran.simulation, ran.simulation.problems
    if report.conflicted_lines and not args.no_cures:
        report.cures = cures_of(request, ran)
    report.saved = save(request, ran.data, report.cures)
    del ran  # and with it the arrays, which the estimate makes afresh
    if not args.no_estimate:
        report.times = estimate_times(request, card, report.cures, report.problems)
