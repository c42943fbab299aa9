"""clang's errors and warnings, in the form that NVIDIA's compilers give theirs."""

import re
from pathlib import Path

HEADERS = Path(__file__).parent / "headers"

# What NVRTC warns of and clang by default does not, and the other way round.
WARNING_OPTIONS = (
    "-Wunused-variable",
    "-Wunused-but-set-variable",
    "-Wuninitialized",
    "-Wtautological-unsigned-zero-compare",
    "-Wno-error=c++11-narrowing",
    "-Wno-c++11-narrowing-const-reference",
    "-Wno-unused-const-variable",
    "-Wno-register",
    "-Wno-pass-failed",
    "-Wno-shift-op-parentheses",
    "-Wno-undefined-internal",
    "-Wno-asm-operand-widths",
    "-Wno-cuda-compat",
    "-Wno-c++20-extensions",
    "-Wno-deprecated-declarations",
    "-Wno-unknown-cuda-version",
)
FORMAT_OPTIONS = (
    "-fno-color-diagnostics",
    "-fno-diagnostics-show-line-numbers",
    "-fno-diagnostics-show-option",
    "-fno-diagnostics-fixit-info",
    "-fmacro-backtrace-limit=1",
    "-fshow-overloads=best",
)

_MESSAGE = re.compile(
    r"^(?P<file>\S.*?):(?P<line>\d+):\d+: (?:fatal )?(?P<kind>error|warning|note): (?P<reason>.*)"
    r"(?:\n(?P<code>.*)\n(?P<caret>[ ~]*\^)[~ ]*$)?",
    re.MULTILINE,
)
_MOST_NOTES = 3


def reworded(log: str) -> str:
    """
    >>> print(reworded("k.cu:3:5: error: no 'y'\\nx = y + 1;\\n    ^~~\\n1 error generated."))
    k.cu(3): error: no 'y'
      x = y + 1;
          ^
    """
    messages: list[list[str]] = []
    for found in _MESSAGE.finditer(log):
        text = f"{found['file']}({found['line']}): {found['kind']}: {found['reason']}"
        if found["caret"]:
            code = found["code"].replace("__DEVICE__", "__device__")  # see dialect.py
            text += f"\n  {code}\n  {found['caret'].replace('~', ' ')}"
        if found["kind"] != "note":
            messages.append([text])
        elif messages and "error" in messages[-1][0] and not _is_ours(found["file"]):
            messages[-1].append(text)
    return "\n\n".join("\n".join(each[: 1 + _MOST_NOTES]) for each in messages)


def _is_ours(file: str) -> bool:
    """A list of the prelude's overloads would not help with a learner's mistake."""
    return Path(file).is_relative_to(HEADERS)
