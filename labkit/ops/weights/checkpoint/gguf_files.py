"""GGUF files, through the `gguf` package. That is slow to load, so import this only on use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from labkit.errors import LabkitError
from labkit.ops.weights.checkpoint.tensors import Header, StoredTensor
from labkit.packed.foreign.block_types import BLOCK_TYPES

MAX_AXES, MAX_NAME_BYTES = 4, 63  # what llama.cpp opens

# The package lacks BitNet's types, and those that llama.cpp has withdrawn.
_TYPE_NUMBERS = {each.name: each.value for each in gguf.GGMLQuantizationType} | {
    "Q4_0_4_4": 31,
    "Q4_0_4_8": 32,
    "Q4_0_8_8": 33,
    "I2_S": 36,
    "TL1": 38,
}
_TYPE_NAMES = {number: name for name, number in _TYPE_NUMBERS.items()}
_VALUE_DTYPES = {kind: np.dtype(each) for kind, each in gguf.GGUFReader.gguf_scalar_to_np.items()}
_VALUE_TYPES = {dtype: kind for kind, dtype in _VALUE_DTYPES.items()}
_ARRAY, _STRING = gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.STRING
_AGAIN = "Download or copy it again."


class _Reader(gguf.GGUFReader):
    """The package's reader, which would refuse a whole file for one tensor of a type new to it."""

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        self.tensor_fields = fields

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        # Past the end, the original gives empty arrays for as long as a damaged count asks.
        return np.frombuffer(self.data, dtype, int(count), int(offset))


def gguf_header(file: Path) -> Header:
    """Where each tensor lies, once it is clear that the file holds all of them."""
    try:
        reader = _Reader(file)
        if reader.byte_order != "I":
            raise ValueError("it is big-endian, which gguf-convert-endian can change")
        metadata = {
            key: _value(field)
            for key, field in reader.fields.items()
            if not key.startswith("GGUF.")
        }
    except (ValueError, KeyError, OverflowError, RecursionError) as error:
        is_short = "buffer" in str(error)
        cause = (
            "is cut off within its header"
            if is_short
            else f"is no GGUF file that can be read ({error!s:.200})"
        )
        raise LabkitError(f"{file.name} {cause}. {_AGAIN}") from None
    tensors = [_tensor(file, reader, field) for field in reader.tensor_fields]
    _check_places(file, tensors)
    return Header(file, tensors, metadata, is_gguf=True)


def _value(field: gguf.ReaderField) -> Any:
    """Numbers keep their types, since llama.cpp refuses a key of the wrong one."""
    kind = field.types[0]
    if kind == _ARRAY:
        kind = gguf.GGUFValueType(field.parts[3][0])  # after the key and the word for an array
    parts = [field.parts[place] for place in field.data]
    if kind in _VALUE_DTYPES:
        items: Any = np.concatenate([np.empty(0, _VALUE_DTYPES[kind]), *parts])
    else:  # a tokeniser's strings need not be UTF-8
        items = [part.tobytes().decode(errors="surrogateescape") for part in parts]
    if kind == _ARRAY:
        raise ValueError(f"{field.name} is an array of arrays, which llama.cpp does not read")
    return items if field.types[0] == _ARRAY else items[0]


def _tensor(file: Path, reader: _Reader, field: Any) -> StoredTensor:
    *_, axes, (number,), (offset,) = field.parts
    shape, dtype = tuple(axes.tolist()[::-1]), _TYPE_NAMES.get(number, f"GGUF type {number}")
    try:
        if dtype in BLOCK_TYPES:
            nbytes = BLOCK_TYPES[dtype].nbytes(shape)
        elif number in gguf.GGML_QUANT_SIZES:
            in_bytes = gguf.quant_shape_to_byte_shape(
                shape or (1,), gguf.GGMLQuantizationType(number)
            )
            nbytes = int(np.prod(in_bytes, dtype=object))
        else:
            nbytes = 0
    except ValueError as error:
        raise LabkitError(f"{file.name} is damaged at {field.name!r:.200}: {error}") from None
    start_byte = int(reader.data_offset) + int(offset)
    return StoredTensor(field.name, dtype, shape, file, start_byte, nbytes)


def _check_places(file: Path, tensors: list[StoredTensor]) -> None:
    tensors = sorted(tensors, key=lambda tensor: (tensor.start_byte, tensor.nbytes))
    length = file.stat().st_size
    for tensor, following in zip(tensors, [*tensors[1:], None], strict=False):
        end = tensor.start_byte + tensor.nbytes
        what = f"{tensor.name!r:.200}, {tensor.dtype} of shape {tensor.shape},"
        if following and end > following.start_byte:
            raise LabkitError(
                f"In {file.name}, {what} would run into the next tensor. The file is damaged, or "
                "comes from a program that numbers the types in its own way, as BitNet does TL2."
            )
        if end > length:
            raise LabkitError(
                f"{file.name} is cut off: {what} ends at byte {end:,}, but the file has "
                f"{length:,}. {_AGAIN}"
            )


def dequantize(tensor: StoredTensor, data: np.ndarray) -> np.ndarray:
    """The float32 values of a block type that the package knows and labkit does not."""
    if tensor.size == 0:
        return np.empty(tensor.shape, np.float32)
    try:
        kind = gguf.GGMLQuantizationType[tensor.dtype]
        rows = data.reshape(gguf.quant_shape_to_byte_shape(tensor.shape, kind))
        return gguf.dequantize(rows, kind)
    except (KeyError, NotImplementedError):
        raise LabkitError(
            f"It is {tensor.dtype}, which neither labkit nor the gguf package can read."
        ) from None


@dataclass(frozen=True)
class Outgoing:
    """A tensor to write. Its bytes are asked for only when their turn comes."""

    dtype: str
    shape: tuple[int, ...]
    nbytes: int
    data: Callable[[], np.ndarray]


def write(file: Path, tensors: Mapping[str, Outgoing], metadata: Mapping[str, Any]) -> None:
    writer = gguf.GGUFWriter(file, arch="labkit")
    writer.kv_data[0].clear()
    for key, value in {"general.architecture": "labkit", **metadata}.items():
        try:
            if key == gguf.Keys.General.ALIGNMENT:
                writer.add_custom_alignment(int(value))
            elif not key.startswith("split.") and (typed := _typed(value)):
                writer.add_key_value(key, *typed)
        except (ValueError, TypeError) as error:
            raise LabkitError(f"The metadata {key!r:.100} is {value!r:.60}. {error}") from None
    for name, tensor in tensors.items():
        if len(tensor.shape) > MAX_AXES or len(name.encode()) > MAX_NAME_BYTES:
            raise LabkitError(
                f"A GGUF tensor has at most {MAX_AXES} axes and a name of {MAX_NAME_BYTES} bytes, "
                f"but {name!r:.200} has shape {tensor.shape}. Save it as .safetensors."
            )
        number: Any = _TYPE_NUMBERS[tensor.dtype]
        # Any dtype but uint8 tells the writer that the shape counts values.
        writer.add_tensor_info(name, tensor.shape, np.dtype("f4"), tensor.nbytes, number)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        # The writer's own call for this uses ndarray.tofile, which can miss that the disk is full.
        (stream,) = writer.fout or []
        writer.write_padding(stream, stream.tell())
        for tensor in tensors.values():
            stream.write(tensor.data().reshape(-1).view(np.uint8).data)
            writer.write_padding(stream, tensor.nbytes)
    finally:
        writer.close()


def _typed(value: Any) -> tuple[Any, Any, Any] | None:
    """The value, its type and its items' type. None for an empty list, which is left out."""
    if isinstance(value, str):
        return value.encode(errors="surrogateescape"), _STRING, None
    if isinstance(value, Sequence) and all(isinstance(item, str) for item in value):
        texts = [item.encode(errors="surrogateescape") for item in value]
        return (texts, _ARRAY, _STRING) if texts else None
    numbers = np.asarray(value)
    if not hasattr(value, "dtype"):  # Python's numbers take the types that llama.cpp expects
        usual = {"f": np.float32, "i": np.int32 if numbers.ndim else np.uint32}
        narrow = numbers.astype(usual.get(numbers.dtype.kind, numbers.dtype))
        numbers = narrow if numbers.dtype.kind == "f" or (narrow == numbers).all() else numbers
    if numbers.dtype not in _VALUE_TYPES or numbers.ndim > 1:
        raise TypeError("GGUF holds text, numbers, and lists of either.")
    kind = _VALUE_TYPES[numbers.dtype]
    if numbers.ndim == 0:
        return numbers.item(), kind, None
    return (numbers.tolist(), _ARRAY, kind) if numbers.size else None
