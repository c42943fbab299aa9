"""An error in a notebook, shown as its message and the user's own lines, with no traceback."""

import sys
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any

from labkit.errors import LabkitError

_MOST_PLACES = 3
_MOST_CHARACTERS = 2_000


def current_shell() -> Any:
    """The IPython shell that is running, or None."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def described(error: BaseException) -> str:
    """
    >>> described(KeyError("n"))
    "KeyError: 'n'"
    """
    message = str(error)
    if len(message) > _MOST_CHARACTERS and not type(error).__module__.startswith("labkit"):
        message = f"{message[:_MOST_CHARACTERS]}..."
    return f"{type(error).__name__}: {message}".removesuffix(": ")


def places(error: BaseException, is_own: Callable[[str], bool]) -> list[str]:
    """The last few lines that led to the error, of those in the files that `is_own` accepts."""
    frames = traceback.extract_tb(error.__traceback__)
    own = (frame for frame in frames if is_own(frame.filename))
    return list(dict.fromkeys(map(_place, own)))[-_MOST_PLACES:]


def is_cell(filename: str) -> bool:
    is_jupyters = "ipykernel_" in filename and not filename.endswith("ipykernel_launcher.py")
    return is_jupyters or "ipython-input-" in filename


def shorten(*kinds: type[BaseException]) -> None:
    """In a notebook, show labkit's errors and these briefly from now on. `%tb` shows it all."""
    shell = current_shell()
    if shell is None:
        return
    before = shell.custom_exceptions
    if not before or LabkitError in before:  # or else the user has a handler of their own
        shell.set_custom_exc((LabkitError, *before, *kinds), _show_briefly)


def _show_briefly(
    shell: Any, kind: type, error: Any, trace: TracebackType, tb_offset: int | None = None
) -> None:
    is_plain = not hasattr(error, "_render_traceback_") and not isinstance(error, SyntaxError)
    if not is_plain or shell.call_pdb or kind.__name__ == "UsageError":
        shell.showtraceback((kind, error, trace))
        return
    headline = "You stopped it." if kind is KeyboardInterrupt else described(error)
    lines = [headline, *places(error, is_cell), "(Run %tb for the whole traceback.)"]
    vars(error)["_render_traceback_"] = lambda: lines
    shell.showtraceback((kind, error, trace))
    del vars(error)["_render_traceback_"]
    sys.last_type, sys.last_value, sys.last_traceback = kind, error, trace  # for %tb and %debug


def _place(frame: traceback.FrameSummary) -> str:
    inside = "" if frame.name.startswith("<") else f", in {frame.name}"
    return f"at line {frame.lineno}{inside}: {frame.line}".removesuffix(": ")
