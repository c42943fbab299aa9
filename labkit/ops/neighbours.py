"""Nearest neighbours by 1-bit codes, judged against an exact search in float32.

Each bit of a code says on which side of a random plane the vector lies. Vectors at a small angle
agree on most planes, so the Hamming distance of their codes stands in for that angle.
"""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from labkit.analysis.timing.table import TimeRow, TimeTable
from labkit.arithmetic import whole_number
from labkit.cuda import Backend, current_gpu, gpu_available, time_on_gpu, to_cpu
from labkit.cuda.estimator import backend as estimator
from labkit.errors import LabkitError
from labkit.formats import bytes_needed
from labkit.ops.embeddings import check_embeddings, unit_rows
from labkit.ops.nearest import Nearest, nearest, nearest_on, rung_for
from labkit.ops.nearest.rung import MAX_NEIGHBOURS
from labkit.packed import PackedTensor, pack
from labkit.progress import track
from labkit.provenance import fresh_provenance

NEIGHBOURS = 10
QUERIES = 200
MAX_BITS, MAX_SHORTLIST = 4096, 4096

_SAMPLED_ROWS = 1024  # they give the queries, and the centre that the planes pass through
_VALUES_AT_ONCE = 2**21
_ROW_BITS = 40  # a candidate is one int64: its distance, and under that its row
_TIE = 1e-6  # cosines this close are equal, as far as float32 can tell


@dataclass(frozen=True)
class Footprint:
    """What the items take as float32 and as codes."""

    items: int
    dimensions: int
    bits: int

    @property
    def float_bytes(self) -> int:
        return 4 * self.items * self.dimensions

    @property
    def code_bytes(self) -> int:
        return bytes_needed(self.items * self.bits, 1)

    def __str__(self) -> str:
        return (
            f"{self.items:,} items take {self.float_bytes:,} bytes as {self.dimensions:,} float32 "
            f"each, and {self.code_bytes:,} as {self.bits:,} bits each: "
            f"{self.code_bytes / self.float_bytes:.1%} of that."
        )


@dataclass(frozen=True)
class SearchReport:
    """A recall is the share of the true neighbours that were found. A tie counts as found."""

    footprint: Footprint
    queries: int
    neighbours: int
    shortlist: int
    recall: float  # by the codes alone
    reranked_recall: float  # by the codes' shortlist, put in order by float32
    pairs_per_second: dict[str, float]  # for scoring and choosing, by what ran where
    estimates: TimeTable | None = None  # of the first block's search on an H100


def footprint(vectors: np.ndarray, bits: int) -> Footprint:
    items, dimensions = check_embeddings(vectors).shape
    return Footprint(items, dimensions, whole_number("bits", bits, 1, MAX_BITS))


def compare_searches(
    vectors: np.ndarray, bits: int = 256, shortlist: int = 100, *, estimate: bool = False
) -> SearchReport:
    """For some of the rows, find the 10 other rows of the largest cosine: exactly, and by codes.

    `vectors` is read in blocks, so it may be a mapped file that is larger than memory. With
    `estimate`, the search of the first block is also priced for an H100.

    >>> twins = np.random.default_rng(0).normal(size=(30, 64)).repeat(11, axis=0)
    >>> compare_searches(twins).recall
    1.0
    """
    vectors = to_cpu(vectors)
    size = footprint(vectors, bits)
    wanted = min(NEIGHBOURS, size.items - 1)
    shortlist = min(whole_number("shortlist", shortlist, NEIGHBOURS, MAX_SHORTLIST), size.items - 1)

    random = np.random.default_rng(0)
    query_rows, queries, centre = _sample(vectors, random)
    planes = random.standard_normal((size.dimensions, size.bits), np.float32)

    def encode(unit_vectors: np.ndarray) -> PackedTensor:
        return pack((unit_vectors - centre) @ planes > 0, "uint1")

    query_codes, best = encode(queries), _Best(query_rows, wanted, shortlist)
    float_seconds = bit_seconds = 0.0
    gpu_speed: dict[str, float] = {}
    estimates = None
    rows_at_once = max(1, _VALUES_AT_ONCE // max(size.dimensions, size.bits, QUERIES))
    if shortlist >= MAX_NEIGHBOURS:  # more than one search gives, so a block is listed whole
        rows_at_once = min(rows_at_once, MAX_NEIGHBOURS)
    for top in track(range(0, size.items, rows_at_once), "searching blocks of rows"):
        rows = np.arange(top, min(top + rows_at_once, size.items))
        block = unit_rows(vectors, rows)
        codes = encode(block)

        started = time.perf_counter()
        cosines = queries @ block.T
        best.add_cosines(rows, cosines)
        between = time.perf_counter()
        found = nearest(query_codes, codes, min(shortlist + 1, len(rows)))  # one may be the query
        float_seconds += between - started
        bit_seconds += time.perf_counter() - between

        if top == 0 and gpu_available():
            gpu_speed = _speed_on_gpu(query_codes, codes, found)
        if top == 0 and estimate:
            estimates = _estimate(query_codes, codes, found.indices.shape[1], gpu_speed)
        best.add_candidates(rows, cosines, found)

    pairs = len(queries) * size.items
    speeds = {
        "float32, NumPy on the CPU": pairs / float_seconds,
        "1-bit, NumPy on the CPU": pairs / bit_seconds,
        **gpu_speed,
    }
    recalls = best.recall(wanted), best.recall(shortlist)
    return SearchReport(size, len(queries), wanted, shortlist, *recalls, speeds, estimates)


class _Best:
    """For each query, the best of the rows so far: by cosine, and by Hamming distance."""

    def __init__(self, query_rows: np.ndarray, wanted: int, shortlist: int) -> None:
        self._query_rows, self._wanted, self._shortlist = query_rows, wanted, shortlist
        self._true_cosines = np.empty((len(query_rows), 0), np.float32)
        self._candidates = np.empty((len(query_rows), 0), np.int64)
        self._candidate_cosines = np.empty((len(query_rows), 0), np.float32)

    def add_cosines(self, rows: np.ndarray, cosines: np.ndarray) -> None:
        """It sets each query's cosine with itself to minus infinity."""
        cosines[self._query_rows[:, None] == rows] = -np.inf
        merged = np.hstack([self._true_cosines, cosines])
        self._true_cosines = np.take_along_axis(merged, _smallest(-merged, self._wanted), axis=1)

    def add_candidates(self, rows: np.ndarray, cosines: np.ndarray, found: Nearest) -> None:
        found_rows = rows[found.indices]
        candidates = found.distances.astype(np.int64) << _ROW_BITS | found_rows
        candidates[self._query_rows[:, None] == found_rows] = np.iinfo(np.int64).max
        cosines = np.take_along_axis(cosines, found.indices, axis=1)

        candidates = np.hstack([self._candidates, candidates])
        cosines = np.hstack([self._candidate_cosines, cosines])
        kept = _smallest(candidates, self._shortlist)
        self._candidates = np.take_along_axis(candidates, kept, axis=1)
        self._candidate_cosines = np.take_along_axis(cosines, kept, axis=1)

    def recall(self, candidates: int) -> float:
        """The share of the true neighbours that lie among this many of the nearest codes."""
        kept = _smallest(self._candidates, candidates)
        cosines = np.take_along_axis(self._candidate_cosines, kept, axis=1)
        is_true = cosines >= self._true_cosines.min(axis=1, keepdims=True) - _TIE
        return float(is_true.sum(axis=1).clip(max=self._wanted).mean() / self._wanted)


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's smallest values, in no order."""
    return np.argpartition(values, min(count, values.shape[1]) - 1, axis=1)[:, :count]


def _sample(vectors: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The queries' row numbers, their unit vectors, and the mean of a sample of unit vectors."""
    rows = random.choice(len(vectors), min(_SAMPLED_ROWS, len(vectors)), replace=False)
    sample = unit_rows(vectors, rows)
    usable = np.flatnonzero(sample.any(axis=1))
    if not usable.size:
        raise LabkitError(
            f"All {len(rows):,} sampled rows are zeros, which have no direction to compare. "
            "Drop such rows."
        )
    return rows[usable[:QUERIES]], sample[usable[:QUERIES]], sample[usable].mean(axis=0)


def _estimate(a: PackedTensor, b: PackedTensor, k: int, gpu_speed: dict[str, float]) -> TimeTable:
    def search(backend: Backend) -> None:
        nearest_on(backend, rung_for(len(a), None, backend.gpu), a, b, k)

    row = TimeRow.attempt("lk.nearest", partial(estimator.estimate, search))
    table = TimeTable(f"{len(a)} queries in the first {len(b):,} items", (row,))
    if not gpu_speed:
        return table
    (speed,), machine = gpu_speed.values(), current_gpu().name
    return table.beside({row.label: len(a) * len(b) / speed}, machine, fresh_provenance(machine))


def _speed_on_gpu(a: PackedTensor, b: PackedTensor, found: Nearest) -> dict[str, float]:
    search = partial(nearest, a.to("gpu"), b.to("gpu"), found.indices.shape[1])
    if not np.array_equal(to_cpu(search().indices), found.indices):
        raise LabkitError("The GPU's neighbours differ from the CPU's. Please report this.")
    name = f"1-bit, on the {current_gpu().name}, for the first {len(b):,} items"
    return {name: len(a) * len(b) / (time_on_gpu(search).median_ms / 1e3)}
