"""The per-user disk cache of compiler output."""

import hashlib
import json
import os
import re
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from labkit.errors import LabkitError
from labkit.paths import cache_dir

Files = dict[str, bytes]

MAX_CACHE_BYTES = 256 * 2**20
_DISK_BLOCK_BYTES = 4096
_PRUNINGS_A_FILLING = 256
_ABANDONED_SECONDS = 3600
# The folder may be one that holds other things too, and those are never deleted.
_OUR_FILE = re.compile(r"[0-9a-f]{64}\.zip(?P<draft>\.\w+\.draft)?")


def digest(*parts: object) -> str:
    """A hash of JSON-able values that changes when any of them does."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def file_digest(path: Path) -> str | None:
    """A hash of the file's bytes, or None if there is no such file to read."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return None


def cached(
    key: str, build: Callable[[], Files], is_current: Callable[[Files], bool] = lambda _: True
) -> Files:
    """The files under `key`, built and stored first if they are missing, damaged or not current.

    An entry is one zip file, written under a private name and then renamed. So a reader sees all of
    it or none, whether two processes build it at once or one is killed half-way.
    """
    entry = cache_dir() / f"{key}.zip"
    files = _load(entry)
    if files is not None and is_current(files):
        with suppress(OSError):  # a cache that is read-only still serves
            os.utime(entry)
        return files
    files = build()
    if not is_current(files):
        return files
    try:
        _store(entry, files)
    except OSError as error:
        raise LabkitError(
            f"Cannot write compiled kernels to {entry.parent} ({error.strerror}). "
            "Set LABKIT_CACHE_DIR to a folder that you can write to."
        ) from error
    with suppress(OSError):
        if _is_time_to_prune(key, entry.stat().st_size):
            _prune(entry.parent)
    return files


def note(key: str) -> None:
    """Remember a fact that needs no more than its key."""
    cached(key, dict)


def is_noted(key: str) -> bool:
    return _load(cache_dir() / f"{key}.zip") is not None


def _load(entry: Path) -> Files | None:
    try:
        with zipfile.ZipFile(entry) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return None


def _store(entry: Path, files: Files) -> None:
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(".draft", f"{entry.name}.", entry.parent)
    draft = Path(name)
    try:
        with os.fdopen(handle, "wb") as file, zipfile.ZipFile(file, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content, zipfile.ZIP_DEFLATED, compresslevel=1)
        # Another process deleted the folder, or on Windows is reading its own copy of the entry.
        with suppress(FileNotFoundError, PermissionError):
            draft.replace(entry)
    finally:
        draft.unlink(missing_ok=True)


def _is_time_to_prune(key: str, size_bytes: int) -> bool:
    """Pruning looks at every entry, so it comes about once a MiB. The key draws the lot."""
    lot = zlib.crc32(key.encode()) / 2**32
    return lot * MAX_CACHE_BYTES < max(size_bytes, _DISK_BLOCK_BYTES) * _PRUNINGS_A_FILLING


def _prune(folder: Path) -> None:
    """Delete drafts that killed processes left, and the entries longest unused beyond the limit.

    It needs no lock: a reader keeps the file that it has open, and a missing entry is built again.
    """
    entries = []
    for file in os.scandir(folder):
        if ours := _OUR_FILE.fullmatch(file.name):
            with suppress(OSError):
                status = file.stat()
                if not ours["draft"]:
                    entries.append((status.st_mtime, status.st_size, file.name))
                elif time.time() - status.st_mtime > _ABANDONED_SECONDS:
                    Path(file).unlink()
    total_bytes = 0
    for _, size_bytes, name in sorted(entries, reverse=True):
        total_bytes += max(size_bytes, _DISK_BLOCK_BYTES)
        if total_bytes > MAX_CACHE_BYTES:
            with suppress(OSError):
                (folder / name).unlink()
