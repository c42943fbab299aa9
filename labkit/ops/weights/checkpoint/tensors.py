"""Where tensors lie in a file, and the reader of a .safetensors file's header."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from labkit.errors import LabkitError

FLOAT_DTYPES: dict[str, Any] = {
    "F64": np.float64,
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
}
# Writers that have no E8M0 type store MX scales as plain bytes.
SCALE_DTYPES = FLOAT_DTYPES | dict.fromkeys(["F8_E8M0", "U8"], ml_dtypes.float8_e8m0fnu)
PLAIN_DTYPES: dict[str, Any] = SCALE_DTYPES | {
    "BOOL": np.bool_,
    "C64": np.complex64,
    **{f"I{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}

_SHORTEST_ROW = 32
_LENGTH_BYTES = 8  # a file starts with the length of its JSON header


@dataclass(frozen=True)
class StoredTensor:
    """Where one tensor lies in a file. `dtype` is the file's name for its type, such as "BF16"."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    file: Path
    start_byte: int
    nbytes: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def row_axes(self) -> int:
        """How many leading axes count as rows when the tensor is seen as a matrix.

        A stack of experts' matrices keeps its rows. A convolution, whose last axis is short, has
        a row for each filter.
        """
        return len(self.shape) - 1 if self.shape[-1] >= _SHORTEST_ROW else 1

    def read(self, first: int, count: int) -> np.ndarray:
        """`count` values as float32, from the flat index `first` on."""
        dtype = np.dtype(SCALE_DTYPES[self.dtype])
        offset_bytes = self.start_byte + first * dtype.itemsize
        with np.errstate(over="ignore", invalid="ignore"):
            return np.fromfile(self.file, dtype, count, offset=offset_bytes).astype(np.float32)


@dataclass(frozen=True)
class Header:
    """What one file says of itself."""

    file: Path
    tensors: list[StoredTensor]
    metadata: dict[str, Any]
    is_gguf: bool = False


def safetensors_header(file: Path) -> Header:
    """safetensors checks the file, and we then read it at the offsets that its header gives.

    Without torch the library cannot return FP8, and it has no call for one tensor's raw bytes.
    """
    from safetensors import SafetensorError, safe_open

    with file.open("rb") as stream:
        start = stream.read(64)
        header_bytes = int.from_bytes(start[:_LENGTH_BYTES], "little")
        try:
            with safe_open(file, framework="numpy"):
                pass
        except SafetensorError as error:
            raise LabkitError(f"{file.name} {_fault(start, error)}") from None
        stream.seek(_LENGTH_BYTES)
        header = json.loads(stream.read(header_bytes))
    metadata = header.pop("__metadata__", None) or {}
    tensors = []
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        start_byte = _LENGTH_BYTES + header_bytes + begin
        shape = tuple(entry["shape"])
        tensors.append(StoredTensor(name, entry["dtype"], shape, file, start_byte, end - begin))
    return Header(file, tensors, metadata)


def _fault(start: bytes, error: Exception) -> str:
    """What a file that safetensors refused really is, by its first bytes, and the way out."""
    if start[_LENGTH_BYTES:].startswith(b'{"') or not start:
        return f"is cut short or damaged ({error!s:.200}). Download or copy it again."
    if start.startswith(b"version https://git-lfs"):
        return "is a git-lfs pointer, not the weights. Run `git lfs pull` in its repository."
    if start.startswith((b"PK", b"\x80")):
        return (
            "is a zip archive or a pickle, as PyTorch's .bin and .pt files are, and loading one "
            "can run code. Use the model's .safetensors file, or write one with "
            "safetensors.torch.save_file."
        )
    if start.lstrip().startswith(b"{"):
        return "is JSON, not the weights. For a model in shards, give the folder."
    if start.lstrip().startswith(b"<"):
        return "is a web page, not the weights. Download the file itself."
    return f"is not a .safetensors file or a GGUF file ({error!s:.200}). Give the path of one."
