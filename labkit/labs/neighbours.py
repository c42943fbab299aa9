"""Lab: search the image patches, or your own embeddings, by 1-bit codes."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from labkit.labs import patches
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, text
from labkit.ops.embeddings import load_embeddings
from labkit.ops.neighbours import Footprint, SearchReport, compare_searches, footprint

PATCHES = 10_000


@dataclass(frozen=True)
class Params:
    file: str = text("", "your .npy file", hint="a path; if empty, patches of a photograph")
    bits: int = choice(256, (32, 64, 128, 256, 512, 1024, 2048), "bits an item")
    shortlist: int = choice(100, (10, 30, 100, 300, 1000), "shortlist")


@cache
def patch_vectors() -> np.ndarray:
    """Each patch's pixels less their mean, so that a cosine ignores brightness and contrast."""
    pixels = patches.patches(patches.photograph(), PATCHES)
    return pixels - pixels.mean(axis=1, keepdims=True)


def predict(params: Params) -> Footprint:
    return footprint(_vectors(params), params.bits)


def run(params: Params) -> SearchReport:
    return compare_searches(_vectors(params), params.bits, params.shortlist, estimate=True)


def lab(**params: Any) -> Lab:
    if "file" in params:
        params["file"] = str(params["file"])  # a text box takes no Path
    return Lab(Params(**params), predict, run, button="Search")


def _vectors(params: Params) -> np.ndarray:
    return load_embeddings(params.file) if str(params.file).strip() else patch_vectors()
