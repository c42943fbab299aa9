"""The per-user disk cache of compiler output."""

import hashlib
import json
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from labkit.errors import LabkitError
from labkit.paths import cache_dir


def digest(*parts: object) -> str:
    """A hash of JSON-able values that changes when any of them does."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def cached(key: str, build: Callable[[], dict[str, bytes]]) -> dict[str, bytes]:
    """The files stored under `key`, built and stored first if they are missing or damaged.

    An entry is one zip file, written under a private name and then renamed. So a reader sees all of
    it or none, whether two processes build it at once or one is killed half-way.
    """
    entry = cache_dir() / f"{key}.zip"
    try:
        with zipfile.ZipFile(entry) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    except (OSError, zipfile.BadZipFile):
        files = build()
    try:
        _store(entry, files)
    except OSError as error:
        raise LabkitError(
            f"Cannot write compiled kernels to {entry.parent} ({error.strerror}). "
            "Set LABKIT_CACHE_DIR to a folder that you can write to."
        ) from error
    return files


def _store(entry: Path, files: dict[str, bytes]) -> None:
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=entry.parent) as private:
        draft = Path(private) / entry.name
        with zipfile.ZipFile(draft, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        draft.replace(entry)
