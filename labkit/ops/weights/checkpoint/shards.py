"""Which files make up a model, so that each tensor is read once and none is missed."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from labkit.errors import LabkitError
from labkit.ops.weights.checkpoint.tensors import Header, StoredTensor, safetensors_header
from labkit.paths import typed_path

# These skip hidden files, as macOS leaves a "._NAME" beside each file on a foreign disk.
_FILES, _INDEXES = "[!.]*.safetensors", "[!.]*.safetensors.index*.json"
_GGUF_FILES = "[!.]*.gguf"
_USUAL_FILE, _USUAL_INDEX = "model.safetensors", "model.safetensors.index.json"
_SHARD = re.compile(r"(?P<stem>.*?)(?P<number>[0-9]+)(?P<tail>-of-(?P<count>[0-9]+).*)")
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Checkpoint:
    headers: list[Header]
    tensors: dict[str, StoredTensor]
    quantization: dict[str, Any]  # for an FP8 model, the `quantization_config` of its config.json
    unlisted: frozenset[str] = frozenset()  # tensors in its shards that its index does not name
    other_files: tuple[str, ...] = ()  # in its folder, but no part of it
    is_one_shard: bool = False  # of several, whose others were not asked for
    elsewhere: frozenset[str] = frozenset()  # the tensors in those others, if an index tells

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know about the files that were not read."""
        if self.is_one_shard:
            return ("This is one shard of several. Give its folder to see the whole model.",)
        if self.other_files:
            return (f"Not among the model's shards, and not read: {_listed(self.other_files)}.",)
        return ()


def open_checkpoint(path: str | Path) -> Checkpoint:
    """The model in a .safetensors or .gguf file, in the shards of an index, or in a folder."""
    place = typed_path(path)
    try:
        if place.is_dir():
            return _open_folder(place)
        return _open_index(place) if place.match(_INDEXES) else _open_file(place)
    except LabkitError:
        raise
    except (OSError, ValueError) as error:
        name, reason = getattr(error, "filename", None), getattr(error, "strerror", None)
        raise LabkitError(
            f"Cannot open {str(name or place)!r:.200}: {reason or error}. Give the path of a "
            f".safetensors or .gguf file, or its folder; a relative one starts from {Path.cwd()}. "
            "Nothing is downloaded."
        ) from None


def _listed(names: Sequence[str]) -> str:
    """The first few of some files' names."""
    more = " and more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(f"{name:.200}" for name in names[:_NAMES_SHOWN]) + more


def _header(file: Path) -> Header:
    with file.open("rb") as stream:
        is_gguf = stream.read(4) == b"GGUF"
    if not is_gguf:
        return safetensors_header(file)
    from labkit.ops.weights.checkpoint.gguf_files import gguf_header

    return gguf_header(file)


def _open_gguf(header: Header) -> Checkpoint:
    """A shard stands for its whole model, since a folder often holds several models."""
    file, headers = header.file, [header]
    if header.metadata.get("split.count", 0) not in (0, 1):
        name = _model_name(file)
        alike = [
            each for each in sorted(file.parent.glob(_GGUF_FILES)) if _model_name(each) == name
        ]
        shards = _numbered_shards(alike, or_one_shard=False)
        if not shards:
            raise LabkitError(
                f"{file.name} is one shard of several, but its name does not lead to the others. "
                "Name them as in model-00001-of-00003.gguf."
            )
        headers = [header if each == file else _header(each) for each in shards]
    return Checkpoint(headers, _tensors_of(headers), {})


def _model_name(file: Path) -> tuple[str, ...]:
    """What the shards of one model have in common."""
    parts = _SHARD.fullmatch(file.name)
    return parts.group("stem", "tail") if parts else (file.name,)


def _open_file(file: Path) -> Checkpoint:
    header = _header(file)
    if header.is_gguf:
        return _open_gguf(header)
    tensors = _tensors_of([header])
    elsewhere: set[str] = set()
    for index in file.parent.glob(_INDEXES):
        try:
            homes = _read_index(index)
        except LabkitError:  # the file was asked for, and not the index
            continue
        if file.name in homes.values():
            elsewhere = homes.keys() - tensors.keys()
    numbered = _SHARD.fullmatch(file.name)
    return Checkpoint(
        [header],
        tensors,
        _quantization(file.parent, tensors),
        is_one_shard=bool(elsewhere or (numbered and int(numbered["count"]) > 1)),
        elsewhere=frozenset(elsewhere),
    )


def _open_folder(folder: Path) -> Checkpoint:
    indexes = sorted(folder.glob(_INDEXES))
    if folder / _USUAL_INDEX in indexes:
        return _open_index(folder / _USUAL_INDEX)
    if len(indexes) > 1:
        names = _listed([index.name for index in indexes])
        raise LabkitError(f"{folder.absolute()} has several indexes: {names}. Give one's path.")
    if indexes:
        return _open_index(indexes[0])
    files = sorted(folder.glob(_FILES))
    if not files and (ggufs := sorted(folder.glob(_GGUF_FILES))):
        if len(set(map(_model_name, ggufs))) == 1:
            return _open_file(ggufs[0])
        names = _listed([file.name for file in ggufs])
        raise LabkitError(f"{folder.absolute()} has several models: {names}. Give one's path.")
    if not files:
        below = [*folder.glob("*/*.safetensors"), *folder.glob("snapshots/*/*.safetensors")]
        way_out = f"Try {below[0].parent}." if below else "Give the path of one."
        raise LabkitError(
            f"The folder {folder.absolute()} holds no .safetensors file or .gguf file. {way_out}"
        )
    # Mistral's and Meta's "consolidated" files hold the same weights again, under other names.
    files = [file for file in files if not file.name.startswith("consolidated")] or files
    # Beside a whole model lie other things: an adapter, an optimiser's state, a second copy.
    files = _numbered_shards(files) or [file for file in files if file.name == _USUAL_FILE] or files
    headers = list(map(_header, files))
    tensors, others = _tensors_of(headers), _others(folder, files)
    return Checkpoint(headers, tensors, _quantization(folder, tensors), other_files=others)


def _open_index(index: Path) -> Checkpoint:
    homes, folder = _read_index(index), index.parent
    files = {name: folder / name for name in sorted(set(homes.values()))}
    others = _others(folder, list(files.values()))
    if missing := [name for name, file in files.items() if not file.is_file()]:
        instead = f", or give the path of a whole model, such as {others[0]}" if others else ""
        raise LabkitError(
            f"{folder.absolute()} lacks {len(missing)} of the {len(files)} files that {index.name} "
            f"lists: {_listed(missing)}. Download what is missing{instead}."
        )
    tensors: dict[str, StoredTensor] = {}
    headers = list(map(_header, files.values()))
    for name, header in zip(files, headers, strict=True):
        held = header.tensors
        tensors |= {each.name: each for each in held if homes.get(each.name, name) == name}
    if absent := min(homes.keys() - tensors.keys(), default=None):
        raise LabkitError(
            f"{index.name} puts {absent!r:.200} in {homes[absent]}, which does not hold it. "
            "They may come from different versions of the model, so download both again."
        )
    unlisted = frozenset(tensors.keys() - homes.keys())
    return Checkpoint(headers, tensors, _quantization(folder, tensors), unlisted, others)


def _read_index(index: Path) -> dict[str, str]:
    """The name of each tensor's file."""
    homes = read_json(index).get("weight_map")
    if not isinstance(homes, dict) or not all(isinstance(name, str) for name in homes.values()):
        raise LabkitError(f"{index.name} has no weight_map of tensors to files. Download it again.")
    for name in set(homes.values()):
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise LabkitError(f"{index.name} lists {name!r:.200}, which is outside its folder.")
    return homes


def _quantization(folder: Path, tensors: dict[str, StoredTensor]) -> dict[str, Any]:
    config = folder / "config.json"
    if not config.is_file() or not any(each.dtype.startswith("F8_") for each in tensors.values()):
        return {}
    settings = read_json(config).get("quantization_config")
    return settings if isinstance(settings, dict) else {}


def read_json(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise LabkitError(f"{file} is not JSON ({error!s:.100}). Download it again.") from None
    return content if isinstance(content, dict) else {}


def _numbered_shards(files: list[Path], or_one_shard: bool = True) -> list[Path]:
    """The files named like model-00001-of-00003, once it is clear that none is missing."""
    shards = {file: parts for file in files if (parts := _SHARD.fullmatch(file.name))}
    if not shards:
        return []
    first, parts = next(iter(shards.items()))
    for file, other in shards.items():
        if other.group("stem", "tail") != parts.group("stem", "tail"):
            raise LabkitError(
                f"{first.name} and {file.name} are not shards of one model. "
                "Put each model in a folder of its own."
            )
    numbers = {int(each["number"]) for each in shards.values()}
    start = 0 if 0 in numbers else 1
    absent = (n for n in range(start, start + int(parts["count"])) if n not in numbers)
    digits = len(parts["number"]) if parts["number"].startswith("0") else 1
    names = (f"{parts['stem']}{number:0{digits}}{parts['tail']}" for number in absent)
    if missing := list(islice(names, _NAMES_SHOWN + 1)):
        instead = ", or give the path of one shard to see that part alone" if or_one_shard else ""
        folder = first.parent.absolute()
        raise LabkitError(f"{folder} lacks {_listed(missing)}. Download what is missing{instead}.")
    return list(shards)


def _tensors_of(headers: list[Header]) -> dict[str, StoredTensor]:
    tensors: dict[str, StoredTensor] = {}
    for header in headers:
        for tensor in header.tensors:
            if tensor.name in tensors:
                raise LabkitError(
                    f"{tensors[tensor.name].file.name} and {header.file.name} both hold "
                    f"{tensor.name!r:.200}, so they are not shards of one model. Give one file."
                )
            tensors[tensor.name] = tensor
    return tensors


def _others(folder: Path, files: list[Path]) -> tuple[str, ...]:
    return tuple(sorted(file.name for file in set(folder.glob(_FILES)) - set(files)))
