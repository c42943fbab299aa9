"""`load_weights`: a checkpoint as a dictionary, with each quantised layer as one Quantized."""

from collections import Counter
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.ops.weights.checkpoint import own_format
from labkit.ops.weights.checkpoint.layers import sort_out
from labkit.ops.weights.checkpoint.settings import kind_of_layers, read_layer, read_settings
from labkit.ops.weights.checkpoint.shards import Checkpoint, open_checkpoint
from labkit.ops.weights.checkpoint.tensors import PLAIN_DTYPES, Header, StoredTensor
from labkit.packed import PackedTensor, Quantized
from labkit.packed.foreign.block_types import BLOCK_TYPES
from labkit.packed.foreign.layers import find_convention
from labkit.packed.tensor import numbers_in
from labkit.phrases import counted

_LAYER_PARTS = ("qweight", "qzeros", "scales", "g_idx")
_PACKED_DTYPES = {"F4": "e2m1", "F6_E2M3": "e2m3", "F6_E3M2": "e3m2"}


class MissingTensorError(LabkitError, KeyError):
    def __str__(self) -> str:
        return self.args[0]  # a KeyError would put it in quotes


@dataclass(frozen=True)
class Unread:
    """A tensor that is still in its file. `stored` and `data` are set if it is one piece there."""

    type: str
    read: Callable[[], Any]
    stored: StoredTensor | None = None
    data: Any = None


class Weights(MutableMapping[str, Any]):
    """A checkpoint's tensors by name. Each is read when you ask for it, and is not kept.

    Assigning to a name changes this dictionary, and never the file.
    """

    def __init__(self, entries: dict[str, Any], metadata: dict[str, Any], is_gguf: bool) -> None:
        self._entries, self._is_gguf = entries, is_gguf
        self.metadata = metadata

    @property
    def types(self) -> dict[str, str]:
        """How each tensor is stored, such as "Q4_0", "gptq" or "BF16". This reads no values."""
        return {
            name: entry.type if isinstance(entry, Unread) else "assigned"
            for name, entry in self._entries.items()
        }

    def dequantize(self, name: str) -> Any:
        """A tensor as a new float32 array, even one of a GGUF type that is no Quantized."""
        entry = self._entry(name)
        if self._is_gguf and isinstance(entry, Unread) and _is_foreign(entry.type):
            from labkit.ops.weights.checkpoint import gguf_files

            assert entry.stored is not None
            return named(name, partial(gguf_files.dequantize, entry.stored, entry.data))
        tensor = self[name]
        if isinstance(tensor, Quantized):
            return tensor.dequantize()
        return numbers_in(tensor, name).astype(np.float32)

    def _entry(self, name: str) -> Any:
        if name in self._entries:
            return self._entries[name]
        layer = str(name).removesuffix("weight")
        if f"{layer}qweight" in self._entries:
            hint = (
                "Its layer is packed, but no config.json says how. Pass load_weights "
                'kind="awq", "gptq" or "gptq_v2".'
            )
        else:
            close = get_close_matches(str(name)[:200], self._entries, cutoff=0)
            hint = f"The nearest names are {close!s:.400}."
        raise MissingTensorError(f"There is no tensor {name!r:.200}. {hint}")

    def __getitem__(self, name: str) -> Any:
        entry = self._entry(name)
        return named(name, entry.read) if isinstance(entry, Unread) else entry

    def __setitem__(self, name: str, tensor: Any) -> None:
        self._entries[name] = tensor

    def __delitem__(self, name: str) -> None:
        self._entry(name)
        del self._entries[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        counts = Counter(self.types.values()).most_common()
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts)
        return f"<Weights: {counted(len(self), 'tensor')}{kinds and f' ({kinds})'}>"


def load_weights(path: str | Path, kind: str | None = None) -> Weights:
    """The tensors of a .gguf or .safetensors file, or of a model's folder, on the CPU.

    A quantised layer is one `Quantized`, under the name of its weight. Any other tensor is a NumPy
    array over the file's own bytes, and read-only. `kind` says how AWQ or GPTQ layers are packed,
    in place of the config beside the file: "awq", "gptq" or "gptq_v2".
    """
    model = open_checkpoint(path)
    kind = kind and find_convention(kind).name
    # Mapped now, the bytes stay as they are even if something is saved under the same name.
    maps = {each.file: np.asarray(np.memmap(each.file, np.uint8, "r")) for each in model.headers}
    entries = {}
    for name, tensor in model.tensors.items():
        data = maps[tensor.file][tensor.start_byte :][: tensor.nbytes]
        entries[name] = Unread(tensor.dtype, partial(_read, tensor, data), tensor, data)

    metadata: dict[str, Any] = {}
    for header in model.headers:
        metadata |= header.metadata
        if own_format.METADATA_KEY in header.metadata and not header.is_gguf:
            _join_own_tensors(entries, header)
    if metadata.pop(own_format.METADATA_KEY, None) is None:
        _join_fp8_layers(entries, model)
    _join_packed_layers(entries, model, kind)
    return Weights(entries, metadata, any(header.is_gguf for header in model.headers))


def named(name: str, work: Callable[[], Any]) -> Any:
    """Do the work, and put the tensor's name before any refusal."""
    try:
        return work()
    except LabkitError as error:
        raise LabkitError(f"{name!r:.200}: {error}") from None


def _is_foreign(dtype: str) -> bool:
    return dtype not in PLAIN_DTYPES and dtype not in BLOCK_TYPES


def _read(tensor: StoredTensor, data: np.ndarray) -> Any:
    if tensor.dtype in _PACKED_DTYPES:
        return PackedTensor.frombuffer(data, _PACKED_DTYPES[tensor.dtype], tensor.shape)
    if tensor.dtype in BLOCK_TYPES:
        return Quantized.frombuffer(data, tensor.dtype, tensor.shape)
    if tensor.dtype in PLAIN_DTYPES:
        return data.view(PLAIN_DTYPES[tensor.dtype]).reshape(tensor.shape)
    raise LabkitError(
        f"It is {tensor.dtype}, but the block types that labkit reads are "
        f"{', '.join(BLOCK_TYPES)}. For its values as float32, try .dequantize(name)."
    )


def _refuse(cause: str) -> None:
    raise LabkitError(cause)


def _join_own_tensors(entries: dict[str, Unread], header: Header) -> None:
    joined = {}
    for name, description in own_format.descriptions_in(header).items():
        stored = {part: entries.pop(f"{name}.{part}", None) for part in description["parts"]}
        if lost := [part for part, entry in stored.items() if entry is None]:
            raise LabkitError(f"{header.file.name} lacks the {lost[0]} of {name!r:.200}.")
        read = partial(own_format.put_together, description, partial(_read_part, stored))
        joined[name] = Unread(str(description["packed"]["values"]["dtype"]), read)
    entries |= joined


def _read_part(stored: dict[str, Any], part: str) -> np.ndarray:
    """A copy, so that the tensor can be assigned to and handed to torch, like any other."""
    return stored[part].read().copy()


def _join_fp8_layers(entries: dict[str, Unread], model: Checkpoint) -> None:
    """Stacks of experts stay as they are stored, since a Quantized has one grid of scales."""
    names = [
        name
        for name, tensor in model.tensors.items()
        if tensor.dtype in ("F8_E4M3", "F8_E5M2") and len(tensor.shape) == 2
    ]
    contents = sort_out(model, names)
    for weight in contents.weights:
        if weight.scales is not None:
            codes, scales = entries[weight.tensor.name], entries.pop(weight.scales.name)
            read = partial(_read_fp8, codes, scales, weight.blocks)
            entries[weight.tensor.name] = Unread(codes.type, read)
    for name, reason in contents.skipped.items():
        if reason.startswith(("with ", "whose ")):
            refuse = partial(_refuse, f"It is an FP8 weight {reason}, so its values are unknown.")
            entries[name] = Unread(entries[name].type, refuse)


def _read_fp8(codes: Unread, scales: Unread, blocks: Any) -> Quantized:
    values = PackedTensor.frombuffer(codes.data, codes.type.removeprefix("F8_"), blocks.shape)
    factors = scales.read().reshape(blocks.grid).copy()
    if factors.dtype == np.uint8:
        factors = PackedTensor.frombuffer(factors, "e8m0", blocks.grid)
    sides = (blocks.height or blocks.rows, blocks.width or blocks.columns)
    is_by_blocks = blocks.width or blocks.height > 1
    return Quantized.from_parts(values, factors, sides if is_by_blocks else None)


def _join_packed_layers(entries: dict[str, Unread], model: Checkpoint, kind: str | None) -> None:
    """With no word on how they are packed, their parts stay as plain arrays."""
    layers = [name.removesuffix("qweight") for name in entries if name.split(".")[-1] == "qweight"]
    if not layers:
        return
    settings = {} if kind else read_settings(model.headers[0].file.parent)
    if not (kind or settings):
        return
    kind = kind or kind_of_layers(settings)
    for layer in layers:
        parts = {
            part: entries.pop(layer + part) for part in _LAYER_PARTS if layer + part in entries
        }
        read: Callable[[], Any] = partial(_read_layer, parts, kind, settings)
        # An index tells what the other shards hold. Without one, only a whole layer is safe.
        absent = {layer + part for part in _LAYER_PARTS if part not in parts}
        absent -= {f"{layer}g_idx"} if kind == "awq" else set()
        if model.is_one_shard and absent & (model.elsewhere or absent):
            read = partial(_refuse, "Part of it may be in another shard. Give the model's folder.")
        entries[f"{layer}weight"] = Unread(kind, read)


def _read_layer(parts: dict[str, Unread], kind: str, settings: dict[str, Any]) -> Quantized:
    return read_layer({part: entry.read() for part, entry in parts.items()}, kind, settings)
