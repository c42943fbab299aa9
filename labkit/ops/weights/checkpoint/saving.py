"""`save_weights`: tensors to a .safetensors or .gguf file, replaced whole or not at all."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save_file

from labkit.cuda import to_cpu
from labkit.cuda.border.torch_tensors import is_torch_minifloat
from labkit.errors import LabkitError
from labkit.ops.weights.checkpoint import own_format
from labkit.ops.weights.checkpoint.loading import Unread, Weights, named
from labkit.ops.weights.checkpoint.tensors import PLAIN_DTYPES
from labkit.packed import PackedTensor, Quantized, pack
from labkit.packed.arrays import as_array
from labkit.packed.foreign.blocks import narrowest_block_type, write_blocks
from labkit.paths import typed_path

_DTYPE_NAMES = {np.dtype(dtype).name: name for name, dtype in PLAIN_DTYPES.items()}
_GGUF_DTYPES = ("F64", "F32", "F16", "BF16", "I8", "I16", "I32", "I64")


def save_weights(
    path: str | Path, tensors: Mapping[str, Any], metadata: Mapping[str, Any] | None = None
) -> None:
    """Write Quantized tensors, packed tensors and arrays, from any device, by their names.

    The ending of `path` chooses the format. A .safetensors file holds any of them whole. In a .gguf
    file a Quantized becomes the block type that holds its numbers unchanged, or is refused. Weights
    that came from the same kind of file keep their `metadata`, unless you pass your own.
    """
    if not isinstance(path, str | os.PathLike):
        raise LabkitError('The path comes first, as in save_weights("w.safetensors", tensors).')
    file = typed_path(path)
    is_gguf = file.suffix.lower() == ".gguf"
    if not is_gguf and file.suffix.lower() != ".safetensors":
        raise LabkitError(f"The name must end in .safetensors or .gguf, but is {file.name!r:.200}.")
    if metadata is None:
        is_alike = isinstance(tensors, Weights) and tensors._is_gguf == is_gguf
        metadata = getattr(tensors, "metadata", {}) if is_alike else {}
    for what, mapping in (("tensors", tensors), ("metadata", metadata)):
        if not isinstance(mapping, Mapping) or not all(isinstance(key, str) for key in mapping):
            raise LabkitError(
                f'{what} is a dictionary whose keys are text, as in {{"name": ...}}, but got '
                f"{mapping!r:.60}."
            )
    try:
        with TemporaryDirectory(".draft", ".labkit-", file.parent) as folder:
            draft = Path(folder, file.name)
            draft.touch()
            # safetensors would leave the file for its owner alone to read.
            mode = (file if file.is_file() else draft).stat().st_mode
            (_write_gguf if is_gguf else _write_safetensors)(draft, tensors, metadata)
            with draft.open("r+b") as stream:
                os.fsync(stream.fileno())
            draft.chmod(mode)
            draft.replace(file)
    except (OSError, SafetensorError) as error:
        reason = getattr(error, "strerror", None) or error
        raise LabkitError(
            f"Cannot write {str(file.absolute())!r:.300}: {reason}. Nothing was changed."
        ) from None


def _on_cpu(name: str, tensor: Any) -> Any:
    if is_torch_minifloat(tensor):
        tensor = pack(tensor)
    if isinstance(tensor, Quantized | PackedTensor):
        return tensor.to("cpu")
    array = to_cpu(as_array(tensor, f"{name!r:.200}"))
    if array.dtype.name not in _DTYPE_NAMES:
        raise LabkitError(
            f"{name!r:.200} holds {array.dtype.name}, which a checkpoint cannot. "
            "For types under a byte, save lk.pack of it."
        )
    return array


def _dense(array: np.ndarray) -> np.ndarray:
    """Both writers take an array's memory as it lies."""
    native = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    return np.asarray(native, order="C")


def _write_safetensors(file: Path, tensors: Mapping[str, Any], metadata: Mapping[str, Any]) -> None:
    arrays: dict[str, np.ndarray] = {}
    descriptions = {}
    for name in tensors:
        tensor = _on_cpu(name, tensors[name])
        parts = {name: tensor}
        if isinstance(tensor, Quantized | PackedTensor):
            parts, descriptions[name] = own_format.take_apart(name, tensor)
        if taken := [part for part in parts if part in arrays or part == "__metadata__"]:
            raise LabkitError(
                f"The name {taken.pop()!r:.200} is taken, as the parts of a Quantized are stored "
                "as NAME.values, NAME.scales and so on. Rename a tensor."
            )
        arrays |= {part: _dense(array) for part, array in parts.items()}
    for key, value in metadata.items():
        if key == own_format.METADATA_KEY or not isinstance(value, str):
            raise LabkitError(
                f'The metadata of a .safetensors file is text, under any key but "labkit", but '
                f"{key!r:.100} is {value!r:.60}."
            )
    save_file(
        arrays, file, {**metadata, own_format.METADATA_KEY: own_format.header_text(descriptions)}
    )


def _write_gguf(file: Path, tensors: Mapping[str, Any], metadata: Mapping[str, Any]) -> None:
    from labkit.ops.weights.checkpoint import gguf_files

    outgoing = {name: gguf_files.Outgoing(*_for_gguf(tensors, name)) for name in tensors}
    gguf_files.write(file, outgoing, metadata)


def _for_gguf(tensors: Mapping[str, Any], name: str) -> tuple[str, tuple[int, ...], int, Any]:
    """A tensor's type, shape and length, and a call for its bytes, so as to hold one at a time."""
    entry = tensors._entries[name] if isinstance(tensors, Weights) and tensors._is_gguf else None
    if (
        isinstance(entry, Unread)
        and entry.stored
        and (entry.stored.nbytes or not entry.stored.size)
    ):
        # Untouched, it is copied as it is, even if labkit does not read its type.
        return entry.type, entry.stored.shape, entry.stored.nbytes, lambda: entry.data

    def fetch() -> Any:
        return _on_cpu(name, tensors[name])

    tensor = fetch()
    if isinstance(tensor, Quantized):
        kind = named(name, partial(narrowest_block_type, tensor))
        return (
            kind.name,
            tensor.shape,
            kind.nbytes(tensor.shape),
            lambda: write_blocks(fetch(), kind),
        )
    dtype = _DTYPE_NAMES.get(tensor.dtype.name) if isinstance(tensor, np.ndarray) else None
    if dtype not in _GGUF_DTYPES:
        raise LabkitError(
            f"{name!r:.200} holds {tensor.dtype.name}, but GGUF's plain types are "
            f"{', '.join(_GGUF_DTYPES)}. Convert it, or save it as .safetensors."
        )
    return str(dtype), tensor.shape, tensor.nbytes, lambda: _dense(fetch())
