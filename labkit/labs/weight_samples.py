"""Weights to try formats on: a layer of a model that the learner has, or a made-up one."""

import shutil
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from urllib.request import urlopen

import numpy as np

from labkit.errors import LabkitError
from labkit.ops.weights.checkpoint.loading import load_weights
from labkit.paths import cache_dir, typed_path
from labkit.progress import stage

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS, COLUMNS = 64, 1536  # the corner of a layer that is kept, so that a lab redraws at once

_MODEL_URL = f"https://huggingface.co/{MODEL}/resolve/main/model.safetensors"
_PATIENCE_SECONDS = 60


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    weights: np.ndarray  # float32, and read-only


def download_model() -> str:
    """The path of SmolLM2's weights, 270 MB, which the first call fetches into labkit's cache."""
    path = cache_dir() / "models" / f"{Path(MODEL).name}.safetensors"
    if path.exists():
        return str(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_stem("unfinished")
    try:
        with (
            stage("downloading"),
            urlopen(_MODEL_URL, timeout=_PATIENCE_SECONDS) as reply,
            draft.open("wb") as file,
        ):
            shutil.copyfileobj(reply, file)
        load_weights(draft)  # it refuses a file that was cut off
        return str(draft.replace(path))
    except (OSError, LabkitError) as error:
        raise LabkitError(
            f"{_MODEL_URL} could not be downloaded. Try again, or go on without it. {error}"
        ) from error
    finally:
        draft.unlink(missing_ok=True)


def sample(file: str = "", layer: str = "") -> Sample:
    """A corner of the first matrix whose name has `layer`; by default, of one in mid-model.

    With no `file`, the weights are made up.
    """
    if not str(file).strip():
        return _made_up()
    path = typed_path(file)
    try:
        changed = path.stat().st_mtime_ns
    except (OSError, ValueError):
        changed = 0  # load_weights says what is wrong
    return _read(path, layer.strip().strip("\"'"), changed)


@cache
def _made_up() -> Sample:
    """As in trained layers, most weights follow a bell curve, and a few lie far outside it."""
    weights = np.random.default_rng(0).standard_t(8, (ROWS, COLUMNS)) / 6
    weights[0, 40] = 2.5
    return _frozen("made-up weights", weights)


@lru_cache(maxsize=16)
def _read(path: Path, layer: str, changed: int) -> Sample:
    tensors = load_weights(path)
    names = [name for name in tensors if layer in name]
    middle = 0 if layer else len(names) // 2
    for name in names[middle:] + names[:middle]:
        matrix = tensors.dequantize(name)
        if matrix.ndim == 2 and matrix.size:
            if not np.isfinite(corner := matrix[:ROWS, :COLUMNS]).all():
                raise LabkitError(f"{name} holds NaN or infinity. Choose another layer.")
            return _frozen(name, corner)
    with_it = f" with {layer!r:.80} in its name" if layer else ""
    raise LabkitError(f"{path.name} has no matrix{with_it}. Its names start {[*tensors][:4]}.")


def _frozen(name: str, weights: np.ndarray) -> Sample:
    weights = np.array(weights, np.float32)
    weights.flags.writeable = False
    return Sample(name, weights)
