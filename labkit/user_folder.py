"""Writes labkit's files into a folder of the user's, and never over one that they have changed."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from labkit.errors import LabkitError
from labkit.paths import NOTEBOOK_DIR

# For each file, the hash of the version that labkit last offered.
_MANIFEST = ".labkit.json"


def update_folder(folder: Path, files: Mapping[str, bytes], way_out: str) -> list[str]:
    """Write `files` by name, but put one beside a file that is not as labkit last left it."""
    if (folder / "notebooks").resolve() == NOTEBOOK_DIR:
        raise LabkitError(f"{folder} holds labkit's own files. {way_out}")
    try:
        offered = _read_manifest(folder)
        notes = []
        for name, content in files.items():
            if beside := _offer(folder / name, content, offered.get(name)):
                notes.append(
                    f"Kept your {name}. The course's newer one is beside it: {beside.name}"
                )
            offered[name] = _hash(content)
        _write(folder / _MANIFEST, json.dumps({"format": 1, "files": offered}, indent=1).encode())
    except OSError as error:
        raise LabkitError(f"Cannot write the course to {folder} ({error}). {way_out}") from error
    return notes


def _offer(target: Path, content: bytes, last_offered: str | None) -> Path | None:
    """Returns where `content` went instead, if it is new and `target` is the user's."""
    shipped = _hash(content)
    current = _hash(target.read_bytes()) if target.exists() else None
    if current is None or (current != shipped and current == last_offered):
        _write(target, content)
    elif shipped not in (current, last_offered):
        beside = target.with_stem(f"{target.stem} (new {shipped[:6]})")
        if not beside.exists():
            _write(beside, content)
        return beside
    return None


def _read_manifest(folder: Path) -> dict[str, str]:
    """Without one, every file that differs counts as the user's, which is the safe side."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        return dict(json.loads((folder / _MANIFEST).read_bytes())["files"])
    return {}


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_bytes(content)
    draft.replace(path)
    if path.suffix == ".ipynb":
        _trust(content)


def _trust(notebook: bytes) -> None:
    """JupyterLab hides the saved SVG pictures of a notebook until it has been signed."""
    import nbformat
    from nbformat.sign import NotebookNotary

    NotebookNotary().sign(nbformat.reads(notebook.decode(), as_version=4))
