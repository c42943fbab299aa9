"""What every suite shares: the check that comes before a timing, and optional peers."""

import importlib
import importlib.util
import warnings
from typing import Any

from labkit.errors import LabkitError


def require_right(is_right: object, what: str) -> None:
    """A wrong result gets no time."""
    if not is_right:
        raise LabkitError(f"{what} gave a wrong result, so it was not timed. Please report this.")


def optional_peer(module: str, install: str) -> Any | None:
    """A library to compare with, or None and a warning that says how to get it."""
    if importlib.util.find_spec(module) is None:
        warnings.warn(f"{module} is not timed: add it with `{install}`.", stacklevel=2)
        return None
    return importlib.import_module(module)


def cuda_torch() -> Any | None:
    """torch, if it is installed and can use the GPU."""
    torch = optional_peer("torch", ".uv/bin/uv run --extra peers labkit bench")
    return torch if torch is not None and torch.cuda.is_available() else None
