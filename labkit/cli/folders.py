"""The folders that the commands write to."""

import argparse
import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labkit.errors import LabkitError
from labkit.paths import typed_path


def folder_argument(text: str) -> Path:
    if not text.strip():  # as from an unset shell variable
        raise argparse.ArgumentTypeError("the name is empty; for the current folder, give a dot")
    return Path(os.path.realpath(typed_path(text)))  # `resolve` raises on a loop of links


def require_writable(folder: Path, what: str, way_out: str, mode: int = 0o777) -> Path:
    """Make the folder and try writing to it, before any work depends on that."""
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise LabkitError(
            f"Cannot write {what} to {folder} ({error.strerror}). {way_out}"
        ) from error
    return folder


def require_jupyter_folders() -> Path:
    """JupyterLab can open no notebook unless it can write to these. Returns the first."""
    from jupyter_core.paths import jupyter_data_dir, jupyter_runtime_dir

    folders = {"JUPYTER_DATA_DIR": jupyter_data_dir(), "JUPYTER_RUNTIME_DIR": jupyter_runtime_dir()}
    for variable, folder in folders.items():
        way_out = f"Set {variable} to a folder that you can write to."
        require_writable(Path(folder), "Jupyter's own files", way_out, mode=0o700)
    return Path(jupyter_data_dir())


@contextmanager
def tidy_if_terminated() -> Iterator[None]:
    """Treat `kill` like Ctrl-C, so that a file that is half written is cleared away."""
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
