"""Weights in the order in which the fast kernels read them."""

import copy
from dataclasses import fields
from typing import Any, NamedTuple, NoReturn

import numpy as np

from labkit.cuda import Backend, Plan, gpu_backend, on_gpu
from labkit.cuda.border.owners import as_result
from labkit.errors import LabkitError
from labkit.formats import bytes_needed, element_type
from labkit.formats.spellings import type_name
from labkit.layout import Layout
from labkit.ops.gemm.operands import LARGEST_DIMENSION
from labkit.ops.gemm.weights import reordering
from labkit.ops.gemm.weights.order import padded_shape, reordered_placement, widened_codes
from labkit.ops.gemm.weights.problem import FIRST_SM_WITH_BFLOAT, SLICE_COLUMNS, format_of
from labkit.packed import PackedTensor, Quantized, pack
from labkit.packed.arrays import to_device
from labkit.packed.routines.kernels import contiguous
from labkit.packed.tensor import dense_tensor


class RowScales(NamedTuple):
    """The scales as the tensor-core rungs read them, for one type of activations."""

    arrays: dict[str, Any]
    fit: bool


class ReorderedWeights:
    """A `Quantized` matrix in the order in which the fast kernels of `gemm` read it.

    `gemm` makes such a copy by itself, and keeps it beside the original. Make it yourself to keep
    only the copy: it is on the same device, and shares no memory with the original.

    >>> from labkit import quantize
    >>> weights = quantize(np.eye(2, 32), "e2m1", "mx")
    >>> reordered = ReorderedWeights(weights)
    >>> print(reordered.layout)
    ((2,32),(2,4,2,4,2)):((1,128),(4,32,2,8,4096))
    >>> reordered.restore().values.tobytes() == weights.values.tobytes()
    True
    """

    def __init__(self, weights: Quantized) -> None:
        if not isinstance(weights, Quantized):
            raise LabkitError(
                f"ReorderedWeights takes a result of lk.quantize, but got {type(weights).__name__}."
            )
        if weights.device == "cpu":
            self._read(None, weights)
            return
        with gpu_backend(*weights._own_parts.values()) as backend:
            self._read(backend, weights)

    @classmethod
    def _made_on(cls, backend: Backend, weights: Quantized) -> "ReorderedWeights":
        made = cls.__new__(cls)
        made._read(backend, weights)
        return made

    def _read(self, backend: Backend | None, weights: Quantized) -> None:
        parts = weights._own_parts
        values = parts.pop("values")
        self.shape: tuple[int, int] = matrix_shape(weights)
        self._format = format_of(values.dtype, weights.blocks, parts)
        self._labels = {
            field.name: getattr(weights, field.name)
            for field in fields(weights)
            if field.name not in weights._own_parts
        }
        self._parts = {name: _copy_of(part) for name, part in parts.items()}
        self._row_scales: dict[str, RowScales] = {}
        nbytes = reordering.code_bytes(self._format, *self.shape)
        self._hold((backend or np).empty((nbytes,), np.uint8))
        self._reorder_codes(backend, values)

    def _hold(self, storage: Any) -> None:
        """Take the codes' storage, and list the arrays under their names in the plans."""
        bits = self._format.code_bits
        placement = reordered_placement(*self.shape, bits)
        self._codes = PackedTensor._over(storage, element_type(f"uint{bits}"), placement)
        self._arrays = {**arrays_of(self._parts), "codes": storage}

    @property
    def codes(self) -> PackedTensor:
        """The reordered codes: a matrix of unsigned integers, filled up to whole tiles."""
        return self._codes

    @property
    def layout(self) -> Layout:
        """From (row, column) to the place of a code, counted in codes."""
        return self._codes.layout

    @property
    def device(self) -> str:
        """Where the weights are: "cpu" or "gpu"."""
        return self._codes.device

    @property
    def nbytes(self) -> int:
        """The bytes of the codes and the scales, with the 16-bit scales that have been made."""
        made = (array for each in self._row_scales.values() for array in each.arrays.values())
        return sum(part.nbytes for part in (self._codes, *self._parts.values(), *made))

    def restore(self) -> Quantized:
        """A new `Quantized` with the very codes and scales that these were made from."""
        if self.device == "cpu":
            return self._restore(None)
        with gpu_backend(self._codes) as backend:
            return self._restore(backend)

    def to(self, device: str) -> "ReorderedWeights":
        """These weights if they are on `device`, "cpu" or "gpu"; else a copy there."""
        codes = self._codes.to(device)
        if codes is self._codes:
            return self
        moved = copy.copy(self)
        moved._parts = {
            name: part.to(device)
            if isinstance(part, PackedTensor)
            else to_device(part, codes.device)
            for name, part in self._parts.items()
        }
        moved._hold(codes._storage)
        return moved

    def prepare(self, dtype: Any) -> None:
        """Make the 16-bit scales for activations of `dtype` now, rather than in the first call."""
        name = type_name(dtype).removeprefix("torch.")
        if name not in ("float16", "bfloat16"):
            raise LabkitError(f'Activations are "float16" or "bfloat16", but got {dtype!r:.60}.')
        if self.device == "cpu" or 0 in self.shape or self._format.block_width % SLICE_COLUMNS:
            return
        with gpu_backend(self._codes) as backend:
            if name == "float16" or backend.gpu.sm >= FIRST_SM_WITH_BFLOAT:
                self._scales_for(backend, name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise LabkitError("ReorderedWeights are only for lk.gemm. Use .restore() for a Quantized.")

    def __getstate__(self) -> dict[str, Any]:
        """Without what can be made again."""
        return {**vars(self), "_codes": self._codes._storage, "_arrays": {}, "_row_scales": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._format = format_of(self._format.codes, self._labels["blocks"], self._parts)
        self._hold(state["_codes"])

    def __repr__(self) -> str:
        place = ", on the GPU" if self.device == "gpu" else ""
        name = self._format.codes.name
        return f"ReorderedWeights({name}, shape={self.shape}, nbytes={self.nbytes}{place})"

    def _reorder_codes(self, backend: Backend | None, values: PackedTensor) -> None:
        if values.size == 0:
            return
        if backend is not None:
            plan = reordering.codes_plan(self._format, *self.shape)
            _run_to_the_end(backend, plan, self._arrays | arrays_of({"values": values}))
            return
        stored = np.zeros(self._codes.shape, np.uint8)
        stored[: self.shape[0], : self.shape[1]] = values.recast(
            f"uint{values.dtype.bits}"
        ).unpack()
        self._codes[...] = widened_codes(self._format)[stored]

    def _restore(self, backend: Backend | None) -> Quantized:
        kind, (n, k) = self._format.codes, self.shape
        if backend is None:
            narrowed = np.zeros(256, np.uint8)
            narrowed[widened_codes(self._format)] = np.arange(1 << kind.bits)
            codes = narrowed[self._codes.unpack()[:n, :k]]
            values = pack(codes, f"uint{kind.bits}").recast(kind)
        else:
            storage = backend.empty((bytes_needed(n * k, kind.bits),), np.uint8)
            plan = reordering.restore_plan(self._format, n, k)
            backend.run(plan, codes=self._codes._storage, values=storage)
            values = dense_tensor(storage, kind, self.shape)
        parts = {name: _copy_of(part) for name, part in self._parts.items()}
        return Quantized(values=values, **self._labels, **parts)

    def _scales_for(self, backend: Backend, activations: str) -> RowScales:
        found = self._row_scales.get(activations)
        if found is None:
            nbytes = reordering.scale_bytes(self._format, *self.shape)
            arrays = {
                "row_scales": backend.empty((nbytes,), np.uint8),
                "factors": backend.empty(padded_shape(*self.shape)[:1], np.float32),
            }
            found = self._reorder_scales(backend, activations, RowScales(arrays, True))
            if not is_capturing(backend):  # a graph's memory is filled only when it is replayed
                found = self._row_scales.setdefault(activations, found)
        return found

    def _reorder_scales(self, backend: Backend, activations: str, into: RowScales) -> RowScales:
        plan = reordering.scales_plan(self._format, *self.shape, activations)
        misfit = _run_to_the_end(backend, plan, self._arrays | into.arrays)
        return into if misfit is None else RowScales(into.arrays, not misfit)

    def _refresh(self, backend: Backend, weights: Quantized, codes_too: bool) -> None:
        """Read the weights again, into the same memory, so that captured graphs see them too."""
        parts = weights._own_parts
        values = parts.pop("values")
        for name, array in arrays_of(parts).items():
            self._arrays[name][...] = array
        if codes_too:
            self._reorder_codes(backend, values)
        for activations, scales in list(self._row_scales.items()):
            self._row_scales[activations] = self._reorder_scales(backend, activations, scales)
        if not self._row_scales:
            _run_to_the_end(backend, _NOTHING, {})


def matrix_shape(weights: Quantized) -> tuple[int, int]:
    """(N, K), if the weights are a matrix that the kernels can read."""
    shape = weights.shape
    if len(shape) != 2 or max(shape) > LARGEST_DIMENSION:
        raise LabkitError(
            f"The weights have shape {shape}, but must be a matrix, (N, K), whose sides are at "
            f"most {LARGEST_DIMENSION:,}."
        )
    if len({on_gpu(part) for part in weights._own_parts.values()}) > 1:
        raise LabkitError(
            'The weights have parts on both the CPU and the GPU. Move them all with .to("gpu").'
        )
    return shape[0], shape[1]


def arrays_of(parts: dict[str, Any]) -> dict[str, Any]:
    """The dense bytes of each part: its own memory, where it lies so."""
    return {
        name: part.contiguous()._storage[: part.nbytes]
        if isinstance(part, PackedTensor)
        else contiguous(part).reshape(-1).view(np.uint8)
        for name, part in parts.items()
    }


def is_capturing(backend: Backend) -> bool:
    return getattr(backend, "capturing", False)


_NOTHING = Plan.of()


def _run_to_the_end(backend: Backend, plan: Plan, named: dict[str, Any]) -> bool | None:
    """Run and wait, so that any stream may read the result. Says whether the flag was raised.

    A capture can do neither, and gives None.
    """
    if not is_capturing(backend):
        return backend.raises_flag(plan, **named)
    backend.run(plan, flag=backend.empty((1,), np.uint32), **named)
    return None


def _copy_of(part: Any) -> Any:
    return part.copy() if isinstance(part, PackedTensor) else as_result(part.copy())
