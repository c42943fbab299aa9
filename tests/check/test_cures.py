"""Each cure is proved here afresh: the edited file is compiled and run, apart from the command."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import labkit as lk
from labkit.cli.check import check
from labkit.cuda.cures import find_cures
from labkit.cuda.cures.remaps import Region, Swizzling, search
from labkit.sim import Site
from labkit.sim.ptx.program import Place

pytestmark = pytest.mark.nvrtc

FILE = Path(__file__).with_name("conflicts.cu")
LAUNCH = ["--grid", "1", "--block", "32x8", "--shared-bytes", "8192"]
CURED = {
    "square": ["`tile[TILE][TILE + 1]`"],
    "pair": ["`left[1 << BITS][(1 << BITS) + 1]`", "`right[2][TILE][TILE + 1]`"],
    "full": ["`tile[i][j ^ (i & 31)]`"],
    "through_a_macro": ["`cells[i ^ ((i >> 5) & 31)]`"],
    "vectors": ["`tile[TILE][TILE + 4]`"],
    "named_like_its_macro": ["`same[i ^ ((i >> 5) & 31)]`"],
    "merged": ["`row[i ^ ((i >> 3) & 4)]`"],
    "merged_rows": ["`tile[i][j ^ ((i << 2) & 28)]`"],
    "dealt_out": ["`keys[i ^ ((i >> 5) & 31)]`", "`values[i ^ ((i >> 5) & 31)]`"],
    "passed_on": ["`flat[i ^ ((i >> 5) & 31)]`", "`rows[TILE][TILE + 1]`"],
    "matrix_loads": ["`tile[i][j ^ ((i << 3) & 56)]`"],
    "fragments": ["`tile[32][64 + 8]`"],
    "at_file_scope": ["`outside[TILE][48 + 1]`"],
}


def simulate(source, name, shared_bytes=8192):
    x, y = np.random.default_rng(5).random(4096, np.float32), np.zeros(4096, np.float32)
    return lk.Kernel(source, name).simulate(1, (32, 8), (x, y), shared_bytes), y


def checked(name, *more, fill="random"):
    return check(
        [str(FILE), "--no-estimate", "-k", name, *LAUNCH, f"f32:4096:{fill}", "f32:4096", *more]
    )


def widths(run):
    return sorted((site.op, site.width, site.requests) for site in run.sites(space="shared"))


@pytest.mark.parametrize(("name", "edits"), CURED.items())
def test_an_edit_removes_the_conflicts_and_changes_nothing_else(name, edits):
    file = FILE if name in FILE.read_text() else FILE.with_name("tensor_cores.cu")
    run, expected = simulate(file, name)
    cures = find_cures(run)
    assert all(edit in cure.advice for edit, cure in zip(edits, cures.arrays, strict=True))
    again, result = simulate(cures.source, name)
    assert run.shared_wavefronts > again.shared_wavefronts == again.ideal_wavefronts
    assert again.shared_wavefronts == sum(cure.after for cure in cures.arrays)
    assert result.tobytes() == expected.tobytes()
    assert (again.problems, widths(again)) == ((), widths(run))


def test_a_partial_cure_says_so_and_asks_for_its_dynamic_memory():
    run, expected = simulate(FILE, "reduction", 1024)
    cures = find_cures(run)
    (cure,) = cures.arrays
    again, result = simulate(cures.source, "reduction", cures.shared_bytes)
    assert cure.ideal < cure.after == again.shared_wavefronts < cure.before
    assert cures.shared_bytes == 1024 + cure.extra_bytes
    assert "none better that keeps its 8-byte accesses" in str(cure)
    assert np.array_equal(result, expected)


def test_where_vectors_leave_no_cure_it_says_so():
    cures = checked("column_of_vectors").cures
    assert (cures.arrays[0].kind, cures.patch) == ("none", "")
    assert "No padding or swizzle cures it while its 16-byte accesses stay whole" in str(cures)


def test_an_edit_that_would_change_the_results_is_not_offered():
    cures = checked("by_pointer").cures
    assert (cures.patch, cures.arrays[0].has_edit) == ("", False)
    assert "changes the results" in cures.arrays[0].advice


def test_constant_results_prove_nothing():
    report = checked("by_pointer", fill="zeros")
    assert not report.cures.arrays[0].is_proved
    assert "mind any offsets" in str(report)
    assert "were not tried" in str(report)


def test_an_array_that_the_text_hides_is_cured_in_bytes():
    assert "Swizzle<5,2,5> on bytes" in str(checked("in_a_struct").cures)


def test_a_kernel_with_no_conflict_needs_no_cure():
    run, _ = simulate("__global__ void k(float* x, float* y) { y[0] = x[0]; }", "k")
    assert str(find_cures(run)) == "There are no bank conflicts."
    with pytest.raises(lk.LabkitError, match=r"Kernel\.simulate"):
        find_cures("k.cu")


def test_the_saved_source_and_the_patch_pass_a_strict_check(tmp_path):
    cured, patched = tmp_path / "cured.cu", tmp_path / FILE.name
    report = checked("passed_on", "--fail-on-conflicts", "--save-cured", str(cured))
    assert (report.status, report.exit_code) == ("conflicts", 1)
    assert all(cure.is_proved for cure in report.cures.arrays)
    patched.write_text(FILE.read_text())
    apply = ["git", "apply", "-p0", "--unidiff-zero"]
    subprocess.run(apply, input=report.cures.patch + "\n", text=True, cwd=tmp_path, check=True)
    assert patched.read_text() == cured.read_text()
    strict = [str(cured), "-k", "passed_on", *LAUNCH, "[4096]", "[4096]", "--fail-on-conflicts"]
    assert check(strict).status == "passed"


def test_a_kernel_in_a_header_is_shown_and_cured_there(tmp_path):
    (tmp_path / "include").mkdir()
    header = tmp_path / "include/tiles.cuh"
    header.write_text(FILE.read_text().split("// Two arrays")[0].replace("#define TILE 32", ""))
    (tmp_path / "main.cu").write_text('#include "tiles.cuh"\n')
    before = header.read_text()
    words = [str(tmp_path / "main.cu"), "-I", str(header.parent), "-DTILE=32", *LAUNCH]
    report = check([*words, "[4096]", "[4096]"])
    assert report.to_dict()["source_file"] == "tiles.cuh"
    assert report.cures.arrays[0].is_proved
    assert "+  __shared__ float tile[TILE][TILE + 1];" in report.cures.patch
    assert header.read_text() == before


def random_site(random, line, size_bytes):
    width = int(random.choice([4, 4, 8, 16]))
    lanes, (a, b) = np.arange(32), width * random.choice([1, 2, 3, 4, 8, 16, 32, 33], 2)
    rows = (lanes % 8 * a + lanes // 8 * b + width * random.integers(64, size=(6, 1))) % size_bytes
    return Site(Place("k.cu", line), "ld.shared", "shared", "load", width, rows, np.arange(6))


@pytest.mark.parametrize("seed", range(12))
def test_no_remap_hurts_a_line_loses_an_element_or_breaks_a_vector(seed):
    random = np.random.default_rng(seed)
    region = Region(0, 4, [(2048,), (32, 64), (40, 48), (3, 16, 32)][seed % 4])
    sites = [random_site(random, line, 4 * region.size) for line in (1, 2, 3)]
    indices = np.arange(region.size)
    for remap, total in search(region, sites, room_bytes=4096).remaps:
        moved = remap(region, indices)
        assert len(set(moved)) == region.size
        assert 0 <= moved.min() <= moved.max() < region.size + remap.extra_bytes(region) // 4
        assert not isinstance(remap, Swizzling) or sorted(moved) == indices.tolist()
        costs = []
        for site in sites:
            starts, last = moved[site.addresses // 4], site.width // 4 - 1
            assert np.array_equal(moved[site.addresses // 4 + last], starts + last)
            costs.append(sum(lk.bank_conflicts(4 * row, site.width).wavefronts for row in starts))
            assert costs[-1] <= site.cost
        assert sum(costs) == total


def test_offsets_into_an_array_are_edited_only_with_a_proof():
    run, expected = simulate(FILE, "two_stages")
    assert not find_cures(run).patch
    again, result = simulate(checked("two_stages").cures.source, "two_stages")
    assert again.shared_wavefronts == again.ideal_wavefronts
    assert np.array_equal(result, expected)
