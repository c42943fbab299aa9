"""Writes labkit's files into a folder of the user's, and never over one that they have changed."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from jupyter_core.paths import jupyter_data_dir

from labkit.errors import LabkitError
from labkit.paths import NOTEBOOK_DIR

# For each file, the hash of the version that labkit last offered, and a hash of what it has signed.
_MANIFEST = ".labkit.json"
_DRAFT_SUFFIX = ".labkit-draft"


def update_folder(folder: Path, files: Mapping[str, bytes], way_out: str) -> list[str]:
    """Write `files` by name, but put one beside a file that is not as labkit last left it."""
    if Path(os.path.realpath(folder / "notebooks")) == NOTEBOOK_DIR:
        raise LabkitError(f"{folder} holds labkit's own files. {way_out}")
    try:
        _remove_drafts({(folder / name).parent for name in (*files, _MANIFEST)})
        return _offer_all(folder, files)
    except OSError as error:
        raise LabkitError(f"Cannot write the course to {folder} ({error}). {way_out}") from error


def _offer_all(folder: Path, files: Mapping[str, bytes]) -> list[str]:
    before = _read_manifest(folder)
    offered, signed, notes = dict(before["files"]), before.get("signed"), []
    try:
        for name, content in files.items():
            if beside := _offer(folder / name, content, offered.get(name)):
                notes.append(
                    f"Kept your {name}. The course's newer one is beside it: {beside.name}"
                )
            offered[name] = _hash(content)
        notebooks = [content for name, content in files.items() if name.endswith(".ipynb")]
        to_sign = _hash(b"".join([os.fsencode(jupyter_data_dir()), *notebooks]))
        if notebooks and signed != to_sign:
            problem = _sign(notebooks)
            notes += [problem] if problem else []
            signed = None if problem else to_sign
    finally:  # also when stopped, or the files written so far would pass for the user's own
        after = {"format": 1, "files": offered, "signed": signed}
        if after != before:
            _write(folder / _MANIFEST, json.dumps(after, indent=1).encode())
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


def _read_manifest(folder: Path) -> dict[str, Any]:
    """Without one, every file that differs counts as the user's, which is the safe side."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        return {**manifest, "files": dict(manifest["files"])}
    return {"files": {}}


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _write(path: Path, content: bytes) -> None:
    """Through a draft, so that the file is whole however this process ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}{_DRAFT_SUFFIX}")
    try:
        while True:
            draft.write_bytes(content)
            with suppress(FileNotFoundError):  # another labkit, just starting, removed the draft
                draft.replace(path)
                return
    finally:
        draft.unlink(missing_ok=True)


def _remove_drafts(folders: set[Path]) -> None:
    """A process that was killed outright could not remove its own."""
    for folder in folders:
        for draft in folder.glob(f".*{_DRAFT_SUFFIX}"):
            draft.unlink(missing_ok=True)


def _sign(notebooks: list[bytes]) -> str | None:
    """JupyterLab hides a notebook's saved SVG pictures until it is signed. Returns any problem."""
    import nbformat
    from nbformat.sign import NotebookNotary

    try:
        notary = NotebookNotary()
        with closing(notary.store):
            for notebook in notebooks:
                notary.sign(nbformat.reads(notebook.decode(), as_version=4))
    except (OSError, sqlite3.Error) as error:
        return (
            f"Cannot sign the lessons in Jupyter's folder, {jupyter_data_dir()} ({error}), so "
            "JupyterLab will hide their saved pictures. Set JUPYTER_DATA_DIR to a folder that you "
            "can write to, and run this again."
        )
    return None
