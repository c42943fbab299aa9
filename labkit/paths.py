"""Where the kernels, the course, the cache and users' files live."""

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
    chosen = os.environ.get("LABKIT_CACHE_DIR")
    return typed_path(chosen) if chosen else platformdirs.user_cache_path("labkit")


def typed_path(path: str | os.PathLike[str]) -> Path:
    """A path as people type or paste it: `~` is expanded, and quotes round it are dropped.

    >>> typed_path(' "my weights/model.safetensors" ').name
    'model.safetensors'
    """
    text = str(path).strip().strip("\"'\u2018\u2019\u201c\u201d")
    return Path(os.path.expanduser(text))  # noqa: PTH111, Path.expanduser raises for ~nobody
