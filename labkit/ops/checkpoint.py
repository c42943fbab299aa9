"""A user's .safetensors files: opened without reading them, and read a band of rows at a time."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from labkit.errors import LabkitError
from labkit.paths import typed_path

BAND_VALUES = 2**20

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
_SCALE_DTYPES = FLOAT_DTYPES | dict.fromkeys(["F8_E8M0", "U8"], ml_dtypes.float8_e8m0fnu)

# What the scales of an FP8 `layer.weight` are called, in place of "weight". All are multipliers.
_SCALE_NAMES = ("{}_scale", "{}_scale_inv", "scale_{}", "scale")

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
        dtype = np.dtype(_SCALE_DTYPES[self.dtype])
        offset_bytes = self.start_byte + first * dtype.itemsize
        with np.errstate(over="ignore", invalid="ignore"):
            return np.fromfile(self.file, dtype, count, offset=offset_bytes).astype(np.float32)


def open_checkpoint(path: str | Path) -> dict[str, StoredTensor]:
    """The tensors of a .safetensors file, or of all such files in a folder, by name."""
    tensors: dict[str, StoredTensor] = {}
    place = typed_path(path)
    try:
        for file in _files_in(place) if place.is_dir() else [place]:
            for tensor in _tensors_in(file):
                if tensor.name in tensors:
                    raise LabkitError(
                        f"{tensors[tensor.name].file.name} and {file.name} both hold "
                        f"{tensor.name!r:.200}, so they are not shards of one model. Give one file."
                    )
                tensors[tensor.name] = tensor
    except LabkitError:
        raise
    except (OSError, ValueError) as error:
        name, reason = getattr(error, "filename", None), getattr(error, "strerror", None)
        raise LabkitError(
            f"Cannot open {str(name or place)!r:.200}: {reason or error}. Give the path of a "
            f".safetensors file or its folder; a relative one starts from {Path.cwd()}. "
            "Nothing is downloaded."
        ) from None
    return tensors


def scales_of(weight: StoredTensor, tensors: dict[str, StoredTensor]) -> StoredTensor | None:
    """The tensor that holds an FP8 weight's scales, if there is one."""
    if not weight.dtype.startswith("F8_"):
        return None
    layer, dot, last_word = weight.name.rpartition(".")
    names = (layer + dot + pattern.format(last_word) for pattern in _SCALE_NAMES)
    return next((tensors[name] for name in names if name in tensors), None)


def block_shape(weight: StoredTensor, scales: StoredTensor) -> tuple[int, ...] | None:
    """The block of `weight` that each scale stands for, or None if the scales do not fit it."""
    grid = _scale_grid(weight, scales)
    if scales.dtype not in _SCALE_DTYPES or len(grid) != len(weight.shape) or 0 in grid:
        return None
    block = []
    for length, count in zip(weight.shape, grid, strict=True):
        # Files do not record the side. A power of two, with a short last block, is the custom.
        shortest = math.ceil(length / count)
        power_of_two = 1 << (shortest - 1).bit_length()
        if math.ceil(length / power_of_two) == count:
            block.append(power_of_two)
        elif length % count == 0:
            block.append(shortest)
        else:
            return None
    return tuple(block)


def bands(weight: StoredTensor, scales: StoredTensor | None) -> Iterator[np.ndarray]:
    """The true values of a weight, as a float32 matrix, some whole rows at a time."""
    split = weight.row_axes
    rows, columns = math.prod(weight.shape[:split]), math.prod(weight.shape[split:])
    if scales and (block := block_shape(weight, scales)):
        grid = _scale_grid(weight, scales)
        factors = scales.read(0, scales.size).reshape(math.prod(grid[:split]), -1)
        down = _block_numbers(weight.shape[:split], block[:split], grid[:split])
        across = _block_numbers(weight.shape[split:], block[split:], grid[split:])
    height = max(BAND_VALUES // columns, 1)
    for top in range(0, rows, height):
        band = weight.read(top * columns, min(height, rows - top) * columns).reshape(-1, columns)
        if scales:
            with np.errstate(over="ignore", invalid="ignore"):
                band *= factors[down[top : top + height]].take(across, axis=1)
        yield band


def _scale_grid(weight: StoredTensor, scales: StoredTensor) -> tuple[int, ...]:
    """The scales' shape with an axis for each of the weight's: (rows,) stands for (rows, 1)."""
    shape = () if scales.size == 1 else scales.shape
    return shape + (1,) * (len(weight.shape) - len(shape))


def _block_numbers(
    shape: tuple[int, ...], block: tuple[int, ...], grid: tuple[int, ...]
) -> np.ndarray:
    """For each flat index into `shape`, the flat index of its block in `grid`."""
    along_axes = [np.arange(length) // side for length, side in zip(shape, block, strict=True)]
    return np.ravel_multi_index(np.ix_(*along_axes), grid).reshape(-1)


def _files_in(folder: Path) -> list[Path]:
    # macOS leaves a hidden "._NAME" beside each file on a foreign disk.
    files = sorted(folder.glob("[!.]*.safetensors"))
    if not files:
        below = [*folder.glob("*/*.safetensors"), *folder.glob("snapshots/*/*.safetensors")]
        way_out = f"Try {below[0].parent}." if below else "Give the path of one."
        raise LabkitError(f"The folder {folder.absolute()} holds no .safetensors file. {way_out}")
    return files


def _tensors_in(file: Path) -> Iterator[StoredTensor]:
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
    header.pop("__metadata__", None)
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        start_byte = _LENGTH_BYTES + header_bytes + begin
        yield StoredTensor(
            name, entry["dtype"], tuple(entry["shape"]), file, start_byte, end - begin
        )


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
    if start.startswith(b"GGUF"):
        return "is a GGUF file. Use the .safetensors file that it was made from."
    if start.lstrip().startswith(b"{"):
        return "is JSON, not the weights. For a model in shards, give the folder."
    if start.lstrip().startswith(b"<"):
        return "is a web page, not the weights. Download the file itself."
    return f"is not a .safetensors file ({error!s:.200}). Give the path of one."
