"""Atomics take turns: within a request, on one sector, and in one slice of L2."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from labkit.analysis.coalescing import SECTOR_BYTES
from labkit.analysis.timing.card import Card
from labkit.analysis.timing.touches import changes
from labkit.analysis.timing.work import INACTIVE, Requests, Sample

_REGION_SECTORS = 16  # of each kibibyte, that one slice of L2 serves


def atomic_seconds(
    sites: Sequence[Requests], are_merged: Sequence[bool], sample: Sample, waves: float, card: Card
) -> ndarray:
    """Each site's share of the time. The assembler *merges* a warp's updates of one integer."""
    tables = [_passes(site, is_merged) for site, is_merged in zip(sites, are_merged, strict=True)]
    numbers = np.repeat(np.arange(len(sites)), [len(sectors) for sectors, _, _ in tables])
    sectors, passes, blocks = map(np.concatenate, zip(*tables, strict=True))
    totals = passes * sample.weights[blocks]
    is_float = np.array(["f" in site.opcode.split(".")[-1] for site in sites])[numbers]
    on_sector = np.where(is_float, card.atomic_float, card.atomic_integer)
    demands = (
        totals * card.atomic_sector,
        on_sector * _on_the_hottest(sectors, passes, blocks, sample),
        card.atomic_region * _on_the_hottest_slice(sectors, passes, blocks, sample),
        card.atomic_region * totals / _regions_in_use(sectors, blocks, waves),
    )
    return np.bincount(numbers, max(demands, key=np.sum), len(sites))


def _passes(site: Requests, is_merged: bool) -> tuple[ndarray, ndarray, ndarray]:
    """The sectors of each request, their passes, and their blocks.

    A pass updates each word of a sector once, so lanes with one address need a pass each.
    """
    ordered = np.sort(site.addresses, axis=1)
    rows, addresses = np.nonzero(ordered != INACTIVE)[0], ordered[ordered != INACTIVE]
    firsts = np.flatnonzero(changes(rows) | changes(addresses))
    repeats = np.ones(len(firsts)) if is_merged else np.diff(firsts, append=len(rows))
    rows, sectors = rows[firsts], addresses[firsts] // SECTOR_BYTES
    firsts = np.flatnonzero(changes(rows) | changes(sectors))
    passes = np.maximum.reduceat(repeats, firsts) * site.weights[rows[firsts]]
    return sectors[firsts], passes, site.blocks[rows[firsts]]


def _regions_in_use(sectors: ndarray, blocks: ndarray, waves: float) -> float:
    """At one time. Blocks with a counter each still lie side by side, and so meet in one slice."""
    own = np.ptp(sectors[blocks == blocks[len(blocks) // 2]])
    return (own + np.ptp(sectors) / waves) / _REGION_SECTORS + 1


def _on_the_hottest_slice(
    sectors: ndarray, passes: ndarray, blocks: ndarray, sample: Sample
) -> ndarray:
    """Two slices take turns within an aligned kibibyte. An array may start halfway through one."""
    start, loads = sectors.min() // _REGION_SECTORS * _REGION_SECTORS, []
    for shift in (0, _REGION_SECTORS):
        kibibytes, quarters = np.divmod((sectors - start + shift) // (_REGION_SECTORS // 2), 4)
        loads.append(_on_the_hottest(2 * kibibytes + quarters % 2, passes, blocks, sample))
    aligned, halfway = loads
    return aligned * np.sqrt(halfway.sum() / aligned.sum())


def _on_the_hottest(places: ndarray, passes: ndarray, blocks: ndarray, sample: Sample) -> ndarray:
    """For each entry, the passes that it stands for on the busiest place of all.

    The busiest place of a sample is partly lucky. So half of the patches choose it, and the others
    measure it. A place that they do not share is one patch's own.
    """
    _, which = np.unique(places, return_inverse=True)
    is_chooser = sample.patches % 2 == 0
    totals = passes * sample.weights[blocks]
    own = passes * (which == np.bincount(which, passes).argmax())
    if is_chooser.all():
        return own
    is_hottest = which == np.bincount(which, totals * is_chooser[blocks]).argmax()
    scale = sample.weights.sum() / sample.weights[~is_chooser].sum()
    return max(own, totals * is_hottest * ~is_chooser[blocks] * scale, key=np.sum)
