"""Where the kernels, the course and the user's cache live."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent

# A wheel holds these folders inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent

KERNEL_DIR = _ROOT / "kernels"
NOTEBOOK_DIR = _ROOT / "notebooks"
DOCS_DIR = _ROOT / "docs"


def cache_dir() -> Path:
    """This user's cache of compiled kernels: `LABKIT_CACHE_DIR`, or the platform's usual place."""
    return Path(os.environ.get("LABKIT_CACHE_DIR") or platformdirs.user_cache_dir("labkit"))
