"""What each narrow format would do to each layer of a checkpoint."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from labkit.errors import LabkitError
from labkit.formats.scale_rules import Summary
from labkit.ops.weights import checkpoint
from labkit.ops.weights.checkpoint import Weight, open_checkpoint, sort_out
from labkit.ops.weights.recipes import USUAL_RECIPES, Recipe
from labkit.paths import typed_path
from labkit.phrases import counted
from labkit.progress import stage, track

# In root mean squares from zero. One normally distributed value in 500 million lies beyond.
OUTLIER_RMS = 6


@dataclass(frozen=True)
class Outcome:
    """One recipe on one layer, or on all. `error` is |rounded - exact| / |exact|, as vectors."""

    nbytes: int  # scales and zero points included
    error: float
    became_zero: int


@dataclass(frozen=True)
class Layer:
    """One weight tensor. `rms` is the root mean square of its finite values."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    scales: str | None  # the tensor that its stored FP8 values were multiplied by
    stored_bytes: int
    rms: float
    largest: float
    outliers: int  # values beyond OUTLIER_RMS times `rms`
    nonfinite: int  # NaN and infinity, which are left out of every error
    outcomes: dict[str, Outcome]  # by the recipe's name

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def peak(self) -> float:
        """The largest magnitude, in root mean squares: about 5 for a normal distribution."""
        return self.largest / self.rms if self.rms else 0.0


@dataclass(frozen=True)
class WeightReport:
    """Each recipe on each layer, and the reason for each tensor that was left out."""

    source: str
    layers: tuple[Layer, ...] = field(repr=False)
    skipped: dict[str, str] = field(repr=False)
    not_read: tuple[str, ...] = field(default=(), repr=False)  # notes on whole layers and files

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def stored_bytes(self) -> int:
        return sum(layer.stored_bytes for layer in self.layers)

    @property
    def totals(self) -> dict[str, Outcome]:
        """Each recipe on all the layers, taken as one vector."""
        squares = [layer.rms**2 * (layer.size - layer.nonfinite) for layer in self.layers]
        totals = {}
        for name in self.layers[0].outcomes:
            outcomes = [layer.outcomes[name] for layer in self.layers]
            lost = np.dot([outcome.error**2 for outcome in outcomes], squares)
            totals[name] = Outcome(
                nbytes=sum(outcome.nbytes for outcome in outcomes),
                error=_norm_ratio(lost, sum(squares)),
                became_zero=sum(outcome.became_zero for outcome in outcomes),
            )
        return totals

    @property
    def title(self) -> str:
        return (
            f"{self.source}: {self.size:,} weights in {counted(len(self.layers), 'layer')}, "
            f"stored in {self.stored_bytes:,} bytes"
        )

    @property
    def notes(self) -> list[str]:
        """What was left out, and what else a reader of the figures must know."""
        notes = [f"Tensors left out: {_tally(self.skipped)}."] if self.skipped else []
        notes += self.not_read
        if fp8 := [layer for layer in self.layers if layer.dtype.startswith("F8_")]:
            notes.append(f"Already FP8: {counted(len(fp8), 'layer')}, whose error comes on top.")
        if unscaled := sum(layer.scales is None for layer in fp8):
            notes.append(f"No scales were found for {unscaled:,} of those: taken as stored.")
        if faulty := [layer for layer in self.layers if layer.nonfinite]:
            values = counted(sum(layer.nonfinite for layer in faulty), "value")
            notes.append(f"NaN or infinite, and left out: {values}, first in {faulty[0].name!r}.")
        return notes

    def __str__(self) -> str:
        width = max(16, *map(len, self.totals))
        lines = [self.title, f"{'':{width}}{'error':>8}{'bits':>7}{'bytes':>17}{'became 0':>10}"]
        lines += [
            f"{name:{width}}{total.error:8.2%}{8 * total.nbytes / self.size:7.2f}"
            f"{total.nbytes:17,}{total.became_zero / self.size:10.1%}"
            for name, total in self.totals.items()
        ]
        return "\n".join(lines + self.notes)


def compare_formats(
    path: str | Path,
    recipes: Sequence[Recipe] = USUAL_RECIPES,
    *,
    only: str = "",
    progress: Callable[[str], object] | None = None,
) -> WeightReport:
    """Round each floating-point matrix of a model each way.

    `path` is a .safetensors or .gguf file, a folder of shards, or their index.
    `only` keeps the tensors whose names contain it. `progress`, such as `print`, is called with a
    line of text before each layer; a lab's progress bar follows the layers without it. The file is
    read in bands of rows, and is never changed.
    """
    recipes = _checked(recipes)
    model = open_checkpoint(path)
    tensors = model.tensors
    source = typed_path(path).absolute().name
    names = sorted((name for name in tensors if only in name), key=_numbers_in_order)
    if not names:
        example = f" Its names are like {next(iter(tensors))!r:.200}." if tensors else ""
        wanted = f" whose name contains {only!r:.200}" if only else ""
        raise LabkitError(f"{source} holds no tensor{wanted}.{example}")
    contents = sort_out(model, names)
    notes = (*_packed_note(contents.packed), *model.notes)
    if not contents.weights:
        only_these = _tally(contents.skipped)
        found = f"{source} has no floating-point matrix to compare, only: {only_these}."
        way_out = "If it is quantised already, use the model that it was made from."
        raise LabkitError(" ".join([found, *notes, way_out]))
    layers = []
    for number, weight in enumerate(track(contents.weights, "comparing layers"), start=1):
        if progress:
            progress(f"{number} of {len(contents.weights)}: {weight.tensor.name!r}")
        with stage(weight.tensor.name):
            layers.append(_compare_layer(weight, recipes))
    return WeightReport(source, tuple(layers), contents.skipped, notes)


def _packed_note(packed: dict[str, str]) -> list[str]:
    counts = Counter(packed.values()).items()
    kinds = ", ".join(f"{counted(count, 'layer')} ({packer})" for packer, count in counts)
    return [f"Already packed, and in none of the figures: {kinds}."] if packed else []


def _checked(recipes: Sequence[Recipe] | Recipe) -> list[Recipe]:
    listed = list(recipes) if isinstance(recipes, Sequence) else [recipes]
    if not listed or not all(isinstance(recipe, Recipe) for recipe in listed):
        raise LabkitError(
            f'recipes is a list such as [Recipe("int4", "block", 64)], but got {recipes!r:.80}.'
        )
    return list(dict.fromkeys(listed))


def _compare_layer(weight: Weight, recipes: list[Recipe]) -> Layer:
    tensor, scales = weight.tensor, weight.scales
    # A first pass, since a tensor's scale and its outliers depend on all of it.
    squares, magnitudes, above, below, nonfinite = 0.0, 0.0, 0.0, 0.0, 0
    for band, left_out in _finite_bands(weight):
        squares += _sum_of_squares(band)
        magnitudes += float(np.abs(band).sum(dtype=np.float64))
        above, below = max(above, float(band.max())), max(below, -float(band.min()))
        nonfinite += left_out
    rms = _norm_ratio(squares, tensor.size - nonfinite)
    whole = Summary(np.float32(above), np.float32(below), np.float32(magnitudes / tensor.size))

    outliers, lost, zeroed = 0, dict.fromkeys(recipes, 0.0), dict.fromkeys(recipes, 0)
    for band, _ in _finite_bands(weight):
        outliers += int(np.count_nonzero(np.abs(band) > np.float64(OUTLIER_RMS * rms)))
        nonzero = np.count_nonzero(band)
        for recipe in recipes:
            rounded = recipe.round_trip(band, whole)
            lost[recipe] += _sum_of_squares(rounded - band)
            zeroed[recipe] += int(nonzero - np.count_nonzero(rounded))

    rows = math.prod(tensor.shape[: tensor.row_axes])
    outcomes = {
        str(recipe): Outcome(
            nbytes=recipe.nbytes(rows, tensor.size // rows),
            error=_norm_ratio(lost[recipe], squares),
            became_zero=zeroed[recipe],
        )
        for recipe in recipes
    }
    return Layer(
        name=tensor.name,
        dtype=tensor.dtype,
        shape=tensor.shape,
        scales=scales.name if scales else None,
        stored_bytes=tensor.nbytes + (scales.nbytes if scales else 0),
        rms=rms,
        largest=max(above, below),
        outliers=outliers,
        nonfinite=nonfinite,
        outcomes=outcomes,
    )


def _finite_bands(weight: Weight) -> Iterator[tuple[np.ndarray, int]]:
    """Each band with zeros in place of NaN and infinity, and the number of those."""
    for band in weight.bands(checkpoint.BAND_VALUES):
        is_special = ~np.isfinite(band)
        band[is_special] = 0
        yield band, int(np.count_nonzero(is_special))


def _sum_of_squares(band: np.ndarray) -> float:
    return float(np.einsum("ij,ij->", band, band, dtype=np.float64))


def _norm_ratio(squares: float, other_squares: float) -> float:
    return math.sqrt(squares / other_squares) if other_squares else 0.0


def _tally(skipped: dict[str, str]) -> str:
    return ", ".join(f"{count:,} {why}" for why, count in Counter(skipped.values()).items())


def _numbers_in_order(name: str) -> str:
    """A key that sorts layer 2 before layer 10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)
