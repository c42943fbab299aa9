"""The kernels that estimates are judged on: for each kind, a .cu file and a module beside it.

They show how the model does on kernels that it has not seen, so never fit it to them.
"""

from labkit.bench.suites.estimates.case import Case
from labkit.bench.suites.estimates.cases import (
    atomics,
    bank_conflicts,
    divergence,
    division,
    doubles,
    one_block,
    products,
    random_access,
    reductions,
    shuffles,
    special_functions,
    stencils,
    streams,
    strided_access,
)

_KINDS = (
    streams,
    strided_access,
    random_access,
    stencils,
    reductions,
    bank_conflicts,
    divergence,
    doubles,
    special_functions,
    division,
    shuffles,
    atomics,
    one_block,
    products,
)

CASES = tuple(Case.of(make) for kind in _KINDS for make in kind.MAKERS)
