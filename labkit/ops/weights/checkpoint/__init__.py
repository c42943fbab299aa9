"""A user's model in .safetensors or .gguf files: its shards, its tensors and its weights."""

from labkit.ops.weights.checkpoint.layers import Weight, sort_out
from labkit.ops.weights.checkpoint.shards import Checkpoint, open_checkpoint
from labkit.ops.weights.checkpoint.tensors import FLOAT_DTYPES, StoredTensor

BAND_VALUES = 2**20  # how many values of a weight to hold at a time

__all__ = [
    "BAND_VALUES",
    "FLOAT_DTYPES",
    "Checkpoint",
    "StoredTensor",
    "Weight",
    "open_checkpoint",
    "sort_out",
]
