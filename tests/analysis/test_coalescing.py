import numpy as np
import pytest

from labkit import LabkitError
from labkit.analysis.coalescing import coalescing, count_sectors, ideal_sectors


@pytest.mark.parametrize(
    ("first", "step", "width", "sectors", "ideal"),
    [(0, 4, 4, 4, 4), (4, 4, 4, 5, 4), (0, 16, 16, 16, 16), (0, 128, 4, 32, 4), (64, 0, 8, 1, 1)],
)
def test_strided_requests(first, step, width, sectors, ideal):
    report = coalescing([first + step * lane for lane in range(32)], width)
    assert (report.sectors, report.ideal, report.coalesced) == (sectors, ideal, sectors == ideal)


@pytest.mark.parametrize("width", [1, 2, 4, 8, 16])
def test_both_forms_count_the_sectors_of_every_byte(width):
    random = np.random.default_rng(width)
    addresses = (random.integers(0, 60, (50, 32)) * width + 2**47).astype(np.uint64)
    active = random.random((50, 32)) < np.linspace(0, 1, 50)[:, None]
    sectors, ideal = count_sectors(addresses, active), ideal_sectors(addresses, width, active)
    for number, (row, mask) in enumerate(zip(addresses.tolist(), active, strict=True)):
        lanes = [address if on else None for address, on in zip(row, mask, strict=True)]
        wanted = {start + byte for start in lanes if start for byte in range(width)}
        report = coalescing(lanes, width)
        assert report.sectors == sectors[number] == len({byte // 32 for byte in wanted})
        assert report.ideal == ideal[number] == -(-len(wanted) // 32)


def test_bad_addresses_are_refused():
    with pytest.raises(LabkitError, match="misaligned"):
        coalescing([0, 20], width=16)
    with pytest.raises(LabkitError, match="whole numbers"):
        count_sectors([[0.5, 4]])
