"""Makes Jupyter's stop button reach a widget's callback, and do no harm when it arrives."""

import _thread
import inspect
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from IPython import get_ipython

_RETRY_SECONDS = 0.05


def on_main_thread(callback: Callable[[], None]) -> None:
    """Call now, or queue the call for the kernel's main thread.

    The stop button sends a signal, which only the main thread gets. With "comms over subshells"
    turned on, ipykernel 7.1 runs widget callbacks on another.
    """
    kernel = getattr(get_ipython(), "kernel", None)
    if kernel is None or _is_main_thread():
        callback()
    else:
        kernel.io_loop.add_callback(callback)


@contextmanager
def interruptible() -> Iterator[None]:
    """In the block, the stop button raises KeyboardInterrupt, but never inside an import.

    An idle kernel ignores the signal, and a half-imported torch or matplotlib stays broken until
    the kernel is restarted.
    """
    if not _is_main_thread():
        yield
        return
    imports_at_first = _imports_under_way(inspect.currentframe())
    retries: list[threading.Timer] = []

    def interrupt(_signal: int, frame: FrameType | None) -> None:
        if _imports_under_way(frame) <= imports_at_first:
            raise KeyboardInterrupt
        retries.append(threading.Timer(_RETRY_SECONDS, _thread.interrupt_main))
        retries[-1].start()

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        for retry in retries:
            retry.cancel()
        signal.signal(signal.SIGINT, previous)
    if retries:  # the work ended before the next try
        raise KeyboardInterrupt


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _imports_under_way(innermost: FrameType | None) -> int:
    frames = traceback.walk_stack(innermost)
    return sum(frame.f_code.co_filename == "<frozen importlib._bootstrap>" for frame, _ in frames)
