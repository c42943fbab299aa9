import io
import tracemalloc

import numpy as np
import pytest

from labkit import LabkitError, show
from labkit.cuda import current_gpu
from labkit.ops import neighbours
from labkit.ops.embeddings import load_embeddings
from labkit.ops.neighbours import compare_searches

VECTORS = np.random.default_rng(5).normal(size=(150, 12)).astype(np.float32) + 0.5


def recalls(vectors, **options):
    report = compare_searches(vectors, **options)
    return report.recall, report.reranked_recall


def saved(array, save=np.save):
    stream = io.BytesIO()
    save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize("values_at_once", [200, 7 * 200, 2**21])
def test_recall_is_that_of_a_plain_search(monkeypatch, values_at_once):
    monkeypatch.setattr(neighbours, "_VALUES_AT_ONCE", values_at_once)
    monkeypatch.setattr(neighbours, "gpu_available", lambda: False)
    random = np.random.default_rng(0)
    random.choice(150, 150, replace=False)  # with so few rows, every one is a query
    unit = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)
    codes = (unit - unit.mean(axis=0)) @ random.standard_normal((12, 21), np.float32) > 0
    itself = 99 * np.eye(150)
    true = np.argsort(itself - unit @ unit.T)[:, :10]
    found = np.argsort(itself + (codes[:, None] != codes).sum(axis=2), kind="stable")
    expected = [(true[:, :, None] == found[:, None, :n]).any(axis=2).mean() for n in (10, 25)]
    assert 0.2 < expected[0] < expected[1] < 1
    assert recalls(VECTORS, bits=21, shortlist=25) == pytest.approx(expected)


@pytest.mark.parametrize(
    "change",
    [np.asfortranarray, lambda x: x.astype(">f4"), lambda x: x.astype(float) * 2.0**900],
    ids=["fortran", "big-endian", "huge"],
)
def test_a_file_gives_the_same_however_it_was_saved(tmp_path, change):
    np.save(tmp_path / "my vectors.npy", change(VECTORS))
    loaded = load_embeddings(f' "{tmp_path}/my vectors.npy"\n')
    assert recalls(loaded) == pytest.approx(recalls(VECTORS), abs=1e-3)


def test_few_rows_zero_rows_and_integers():
    report = compare_searches(np.array([[0, 0], [-128, 1], [3, 4]], np.int8))
    assert (report.queries, report.neighbours, report.recall) == (2, 2, 1)


def test_a_shortlist_may_be_longer_than_one_search_gives(monkeypatch):
    monkeypatch.setattr(neighbours, "gpu_available", lambda: False)
    vectors = np.random.default_rng(1).normal(size=(1500, 12))
    assert recalls(vectors, bits=2, shortlist=1499)[1] == 1


def with_nan(row):
    vectors = VECTORS.copy()
    vectors[row, 3] = np.nan
    return vectors


WRONG_FILES = {
    "not a .npy file": b"1,2,3\n4,5,6\n",
    "is not a .npy": b"",
    "archive": saved(VECTORS, np.savez),
    "cut short": saved(VECTORS)[:-9],
    "damaged": saved(VECTORS)[:20],
    "Python objects": saved(np.array([[1], [2, 3]], object)),
    "real numbers": saved(np.array([["a", "b"], ["c", "d"]])),
    r"shape \(12,\)": saved(VECTORS[0]),
    r"shape \(0, 12\)": saved(VECTORS[:0]),
    "transpose": saved(np.ones((2, 20_000), np.int8)),
    "Row 77 holds NaN": saved(with_nan(77)),
    "zeros": saved(0 * VECTORS),
}


@pytest.mark.parametrize("message", WRONG_FILES)
def test_a_wrong_file_is_refused(tmp_path, message):
    (tmp_path / "x.npy").write_bytes(WRONG_FILES[message])
    with pytest.raises(LabkitError, match=message):
        compare_searches(load_embeddings(tmp_path / "x.npy"))


@pytest.mark.parametrize("name", ["missing.npy", "", "x" * 5000, "a\0b"], ids=range(4))
def test_a_wrong_path_is_refused(tmp_path, name):
    with pytest.raises(LabkitError, match="Cannot open"):
        load_embeddings(f"{tmp_path}/{name}")


def test_no_array_grows_with_the_rows(monkeypatch):
    monkeypatch.setattr(neighbours, "_VALUES_AT_ONCE", 2**16)
    monkeypatch.setattr(neighbours, "gpu_available", lambda: False)
    peaks = []
    for repeats in (20, 200):
        vectors = np.tile(VECTORS, (repeats, 1))
        tracemalloc.start()
        compare_searches(vectors, bits=64)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("has_gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_each_speed_names_where_it_ran(monkeypatch, has_gpu):
    monkeypatch.setattr(neighbours, "gpu_available", lambda: has_gpu)
    report = compare_searches(VECTORS)
    names = list(report.pairs_per_second)
    assert ["CPU" in name for name in names] == [True, True] + [False] * has_gpu
    assert all(name in show(report).html for name in names)
    assert not has_gpu or current_gpu().name in names[-1]
