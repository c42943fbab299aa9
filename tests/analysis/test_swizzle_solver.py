import itertools
import random
from collections import Counter
from functools import cache

import numpy as np
import pytest

from labkit import LabkitError
from labkit.analysis import Access, bank_conflicts, find_swizzle
from labkit.analysis.swizzle import search as swizzle_search
from labkit.analysis.swizzle.problem import SwizzleProblem
from labkit.analysis.swizzle.search import paddings
from labkit.layout import Layout, Swizzle, SwizzledLayout, XorMap


def row_major(rows, columns):
    return Layout((rows, columns), (columns, 1))


def clears(layout, accesses, element_bits, banks):
    """The definition, one request at a time, with none of the solver's algebra."""
    for access in accesses:
        width = max(1, access.vector * element_bits // 8)
        for request in access.requests:
            addresses = []
            for row, column in request:
                vector = [layout(row, column + element) for element in range(access.vector)]
                whole = vector == list(range(vector[0], vector[0] + access.vector))
                if not whole or vector[0] % access.vector:
                    return False
                addresses.append(vector[0] * element_bits // 8)
            if not bank_conflicts(addresses, width, access.op, banks).conflict_free:
                return False
    return True


def random_access(rng, tile, vector, lanes):
    """One or two requests: at random, or along a few XOR directions as real kernels go."""
    rows, columns = tile.shape
    slots = rows * columns // vector
    requests = []
    for _ in range(rng.choice([1, 2])):
        chosen = [rng.randrange(slots)]
        while len(chosen) < lanes:
            if slots.bit_count() == 1 and rng.random() < 0.8:
                direction = rng.choice([1 << rng.randrange(slots.bit_length() - 1), 1 + slots // 2])
                chosen += [slot ^ direction for slot in chosen]
            else:
                chosen.append(rng.randrange(slots))
        requests.append([divmod(slot * vector, columns) for slot in chosen[:lanes]])
    return Access(requests, vector, rng.choice(["load", "store"]))


def random_problem(seed):
    rng = random.Random(seed)
    element_bits, banks = rng.choice([4, 8, 16, 32, 32, 64]), rng.choice([4, 4, 8])
    tile = row_major(rng.choice([4, 8, 16]), rng.choice([4, 8, 12, 16]))
    vectors = rng.choices([1, 1, 2], k=rng.choice([1, 2, 3]))
    return tile, [random_access(rng, tile, v, banks) for v in vectors], element_bits, banks


def every_swizzle(offset_bits, vector):
    """All that leave the bits inside a vector alone, by rising B."""
    yield Swizzle(0, 0, 0)
    for bits, base in itertools.product(range(1, offset_bits), range(offset_bits)):
        for shift in range(bits, offset_bits - base - bits + 1) if 1 << base >= vector else ():
            yield from (Swizzle(bits, base, shift), Swizzle(bits, base, -shift))


def test_agrees_with_exhaustive_search_over_swizzles():
    kinds = Counter()
    for seed in range(300):
        tile, accesses, *memory = random_problem(seed)
        solution = find_swizzle(tile, accesses, *memory)
        vector = max(access.vector for access in accesses)
        candidates = every_swizzle((tile.cosize - 1).bit_length(), vector)
        working = (s for s in candidates if clears(SwizzledLayout(s, tile), accesses, *memory))
        simplest = next(working, None)

        found = solution.conflict_free and solution.kind in ("unchanged", "swizzle")
        assert found == (simplest is not None), seed
        if found:
            assert (solution.swizzle.bits if solution.swizzle else 0) == simplest.bits, seed
        assert solution.conflict_free == clears(solution.layout, accesses, *memory), seed
        assert len(set(solution.layout.offsets())) == tile.size, seed
        cost = [sum(r.wavefronts for r in side) for side in (solution.after, solution.before)]
        assert cost[0] <= cost[1], seed
        assert solution.summary in str(solution)
        kinds[solution.kind, solution.conflict_free] += 1
    for kind in ("unchanged", "swizzle", "xor"):
        assert kinds[kind, True] >= 3, kinds
    assert sum(count for (_, cleared), count in kinds.items() if not cleared) >= 3


@cache
def every_linear_bank_map():
    """(4**6, 64): the bank of each offset under each 2 x 6 matrix over GF(2)."""
    columns = np.array(list(itertools.product(range(4), repeat=6)))
    bits = np.arange(64)[:, None] >> np.arange(6) & 1
    return np.bitwise_xor.reduce(columns[:, None, :] * bits, axis=2)


def test_agrees_with_exhaustive_search_over_xor_maps():
    tile, verdicts = row_major(8, 8), Counter()
    for seed in range(200):
        rng = random.Random(seed)
        accesses = [random_access(rng, tile, 1, 4) for _ in range(rng.randint(2, 6))]
        works = np.ones(4**6, bool)
        for request in (request for access in accesses for request in access.requests):
            for first, second in itertools.combinations({tile(c) for c in request}, 2):
                works &= every_linear_bank_map()[:, first] != every_linear_bank_map()[:, second]
        solution = find_swizzle(tile, accesses, 32, banks=4)
        assert (solution.conflict_free and solution.kind != "padding") == works.any(), seed
        verdicts[bool(works.any())] += 1
    assert min(verdicts[True], verdicts[False]) >= 20


def test_padding_is_the_least_that_works():
    verdicts = Counter()
    for columns, vector, slope in itertools.product(range(8, 21, 2), (1, 2), (0, 1)):
        # Windows that start anywhere, as in a stencil, follow no XOR pattern.
        tile, lanes = row_major(24, columns), 8 // vector
        down = [
            [(top + lane, slope * vector * (lane % 3)) for lane in range(lanes)]
            for top in range(24 - lanes)
        ]
        along = [
            [(row, left + vector * lane) for lane in range(lanes)]
            for row in range(8)
            for left in range(0, columns - 7, vector)
        ]
        accesses = [Access(down, vector), Access(along, vector)]
        solution = find_swizzle(tile, accesses, 32, banks=8)
        if solution.kind == "padding" or not solution.conflict_free:
            padded = (Layout(tile.shape, (pitch, 1)) for pitch in range(columns, columns + 32))
            least = next((each for each in padded if clears(each, accesses, 32, 8)), None)
            assert least == (solution.layout if solution.conflict_free else None)
            assert solution.extra_bytes == 4 * (solution.layout.cosize - tile.cosize)
            verdicts[solution.conflict_free] += 1
    assert min(verdicts[True], verdicts[False]) >= 3, verdicts


@pytest.mark.parametrize(
    ("element_bits", "base"), [(1, 7), (2, 6), (4, 5), (8, 4), (16, 3), (32, 2), (64, 1)]
)
def test_rows_of_128_bytes_get_the_same_byte_swizzle_at_every_element_width(element_bits, base):
    tile = row_major(64, 1024 // element_bits)
    write = Access.rows(tile, 128 // element_bits, "store")
    solution = find_swizzle(tile, [write, Access.ldmatrix(tile, element_bits)], element_bits)
    assert (solution.swizzle, solution.byte_swizzle) == (Swizzle(3, base, 3), Swizzle(3, 4, 3))
    assert [report.ways for report in solution.before] == [1, 8]
    assert [report.ways for report in solution.after] == [1, 1]


def test_the_derivation_shows_which_bits_vary_and_which_are_lost():
    tile = row_major(64, 32)
    derivation = find_swizzle(tile, Access.ldmatrix(tile), 16).derivation
    (bits,) = derivation.accesses
    assert (bits.varying, bits.lost, bits.rank, bits.ways) == ((32, 64, 128), (64, 128), 1, 4)
    for phrase in ("bits 5-7 vary", "not see bits 6, 7", "B = 2", "M = 3", "S = 3", "rank 3 of 3"):
        assert phrase in str(derivation)


def test_a_general_xor_map_when_no_swizzle_serves_all():
    tile = row_major(32, 16)
    blocks = Access([[(row, column) for row in range(8) for column in range(4)]])
    accesses = [Access.rows(tile), Access.columns(tile), blocks]
    solution = find_swizzle(tile, accesses, 32)
    assert isinstance(solution.swizzle, XorMap)
    assert clears(solution.layout, accesses, 32, 32)
    assert solution.extra_bytes == 0


def test_says_plainly_when_conflicts_remain():
    tile = row_major(32, 32)
    solution = find_swizzle(tile, [Access.rows(tile, 4, "store"), Access.columns(tile)], 32)
    assert not solution.conflict_free
    assert [report.ways for report in solution.after] == [1, 4]
    assert solution.summary.startswith("Conflicts remain")
    assert "only 3 bank bits" in str(solution.derivation)


def test_admits_it_when_the_xor_search_gives_up(monkeypatch):
    monkeypatch.setattr(swizzle_search, "XOR_SEARCH_STEPS", 1)
    tile = row_major(32, 32)
    solution = find_swizzle(tile, [Access.rows(tile, 4), Access.columns(tile)], 32)
    assert "may still exist" in str(solution.derivation)


@pytest.mark.parametrize(("given", "ways"), [(Swizzle(2, 3, 3), 2), (Swizzle(3, 0, 6), 8)])
def test_a_swizzle_that_the_layout_has_is_replaced(given, ways):
    tile = row_major(64, 64)
    solution = find_swizzle(SwizzledLayout(given, tile), Access.ldmatrix(tile), 16)
    assert solution.layout == SwizzledLayout(Swizzle(3, 3, 3), tile)
    assert solution.before[0].ways == ways
    assert f"{given} is set aside" in str(solution.derivation)


def test_counts_the_memory_of_a_swizzle_that_leaves_the_tile():
    solution = find_swizzle(Layout(5), Access([[0, 4]]), 32, banks=4)
    assert (solution.layout(4), solution.extra_bytes) == (5, 4)
    assert "4 more bytes" in solution.summary


def test_a_huge_tile_is_never_listed():
    column = Access([[(lane, 0) for lane in range(32)]])
    assert find_swizzle(row_major(2**20, 2**20), column, 32).swizzle == Swizzle(5, 0, 20)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("(4,4):(4,1)", Access([[0]]), 32), "parse_layout"),
        ((Layout(4), [], 32), "must list 1 to 64 Access"),
        ((Layout(4), [[[0]]], 32), "must list 1 to 64 Access"),
        ((Layout(4), Access([[0]])), "element_bits"),
        ((Layout(4), Access([[0]]), 32, 6), "power of two"),
        ((Layout(4), Access([[0]], 4), 32, 2), "wider than all 2 banks"),
    ],
)
def test_refuses_with_the_reason(arguments, message):
    with pytest.raises(LabkitError, match=message):
        find_swizzle(*arguments)


@pytest.mark.parametrize("element_bits", [1, 4, 8, 32, 64])
@pytest.mark.parametrize("shape", [(37, 45), ((3, 13), 34)])
def test_a_padding_costs_what_its_requests_cost_one_by_one(shape, element_bits):
    tile = Layout(shape)
    accesses = [Access.rows(tile), Access.columns(tile)]
    problem = SwizzleProblem(tile, accesses, element_bits, banks=32)
    for padding in paddings(problem)[:40:3]:
        reports = [access.conflicts(padding.layout, element_bits) for access in accesses]
        expected = sum(report.wavefronts for report in reports)
        assert problem.wavefronts_with_strides(padding.layout) == expected
