"""The routines that read and write packed bits, and the choice between NumPy's and the kernels'."""

from typing import Any

from labkit.cuda import gpu_backend, on_gpu
from labkit.packed.placement import Placement
from labkit.packed.routines import cpu
from labkit.packed.routines.kernels import KernelRoutines
from labkit.packed.strided import is_sparse, scatter, strided_view, write_run

Routines = Any  # the module `cpu`, or a `KernelRoutines`


class routines_for:
    """A context that gives the routines for the device of `data`. A GPU call ends with it.

    `others` are the call's other arrays, whose streams it must follow.
    """

    __slots__ = ("_border",)

    def __init__(self, data: Any, *others: Any) -> None:
        self._border = gpu_backend(data, *others) if on_gpu(data) else None

    def __enter__(self) -> Routines:
        return cpu if self._border is None else KernelRoutines(self._border.__enter__())

    def __exit__(self, *error: object) -> None:
        if self._border is not None:
            self._border.__exit__(*error)


def write_codes(routines: Routines, storage: Any, placement: Placement, codes: Any) -> None:
    """Store an array of codes, shaped like the placement. All other bits keep their values."""
    if placement.size == 0:
        return
    if is_sparse(placement):
        scatter(storage, placement, placement.offsets(), codes)
        return
    span = placement.span
    if placement.is_run:
        span_codes = codes.reshape(-1)
    else:
        span_codes = routines.unpack_codes(storage, span)
        targets = strided_view(span_codes, placement)
        targets[...] = codes.reshape(targets.shape)
    stream = routines.pack_codes(span_codes, span.element_bits)
    write_run(storage, span.bit_offset, span.size * span.element_bits, stream)
