from labkit.analysis import find_swizzle
from labkit.bench import recorded
from labkit.bench.suites import banks, swizzle_solver


def test_the_recorded_predictions_are_the_models():
    results = recorded("banks")
    for name, request in banks.classic_requests().items():
        assert results.value(banks.PREDICTED, name) == request.cycles


def test_the_solvers_problems_get_the_answers_that_their_names_promise():
    for name, (element_bits, accesses, solvable) in swizzle_solver.PROBLEMS.items():
        solution = find_swizzle(swizzle_solver.TILE, accesses(), element_bits)
        assert solution.conflict_free == solvable == ("conflicts remain" not in name)
        assert not solvable or (solution.kind == "xor") == ("XOR map" in name)
