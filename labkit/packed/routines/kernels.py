"""The routines of cpu.py, done by the kernels in kernels/packing/ on a back end."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from labkit.cuda import Backend, Plan, to_cpu
from labkit.cuda.border.arrays import module_of
from labkit.formats import (
    Conversion,
    ElementType,
    FloatType,
    IntegerType,
    Overflow,
    bytes_needed,
    element_type,
)
from labkit.formats.integers import SIGN_BIT
from labkit.formats.scale_rules import ChosenScales
from labkit.formats.scales import ScaleBlocks
from labkit.formats.schemes import Scheme
from labkit.packed.placement import Placement
from labkit.packed.plans.floats import pack_floats_plan, unpack_floats_plan
from labkit.packed.plans.integers import pack_plan, unpack_plan
from labkit.packed.plans.quantize import quantize_plan
from labkit.packed.plans.repack import repack_plan
from labkit.packed.plans.scales import dequantize_plan
from labkit.packed.routines.misfits import check_block, widen_bfloat16

_SEARCH_BLOCK_ELEMENTS = 1 << 22


@dataclass(slots=True)
class KernelRoutines:
    """Only the packing of values that could be refused waits for the GPU."""

    backend: Backend

    def pack_values(self, values: Any, dtype: IntegerType, overflow: Overflow) -> Any:
        checked = _could_misfit(values.dtype, dtype, overflow)
        plan = pack_plan(values.size, values.dtype, dtype, overflow, checked)
        return self._pack(plan, values, dtype.bits, (dtype, overflow) if checked else None)

    def pack_floats(
        self, values: Any, dtype: FloatType, conversion: Conversion, element_bits: int
    ) -> Any:
        plan = pack_floats_plan(
            values.size, values.dtype, dtype, element_bits, conversion.rounding, conversion.saturate
        )
        rule: Any = (dtype, "raise") if dtype.nan_code is None else None
        return self._pack(plan, values, element_bits, rule, seed=conversion.seed)

    def pack_codes(self, codes: Any, element_bits: int) -> Any:
        kind = cast(IntegerType, element_type(f"uint{element_bits}"))
        return self.pack_values(codes, kind, "wrap")

    def unpack_codes(self, storage: Any, placement: Placement) -> Any:
        return self.unpack_values(storage, placement, element_type(f"uint{placement.element_bits}"))

    def unpack_values(self, storage: Any, placement: Placement, dtype: ElementType) -> Any:
        count, first_bit = placement.size, placement.bit_offset
        values = self.backend.empty((count,), dtype.value_dtype)
        if not placement.is_run:
            storage, first_bit = self.repack(storage, placement), 0
        if isinstance(dtype, FloatType):
            plan = unpack_floats_plan(storage.size, first_bit, count, dtype, placement.element_bits)
        else:
            plan = unpack_plan(storage.size, first_bit, count, cast(IntegerType, dtype))
        self.backend.run(plan, storage=storage, values=values)
        return values

    def repack(self, storage: Any, placement: Placement) -> Any:
        dense = self._new_storage(placement.size, placement.element_bits)
        self.backend.run(repack_plan(storage.size, placement), storage=storage, dense=dense)
        return dense

    def quantize(
        self, values: Any, scheme: Scheme, blocks: ScaleBlocks, conversion: Conversion
    ) -> tuple[Any, ChosenScales]:
        backend, run = self.backend, contiguous(values)
        storage = self._new_storage(values.size, scheme.kind.bits)
        scales = backend.empty(blocks.scale_shape, np.uint8 if scheme.scale_type else np.float32)
        others = {}
        if scheme.rule == "range":
            others["zero_points"] = backend.empty(blocks.scale_shape, scheme.kind.value_dtype)
        elif scheme.rule == "nvfp4":
            others["tensor_scale"] = backend.empty((), np.float32)
        is_aligned, multiprocessors = backend.address(run) % 16 == 0, backend.gpu.multiprocessors
        plan = quantize_plan(
            blocks, values.dtype, scheme, conversion.rounding, is_aligned, multiprocessors
        )
        seed = conversion.seed
        backend.run(plan, values=run, storage=storage, scales=scales, seed=seed, **others)
        return storage, ChosenScales(scales, **others)

    def dequantize(
        self,
        storage: Any,
        placement: Placement,
        dtype: ElementType,
        blocks: ScaleBlocks,
        scales: ChosenScales,
    ) -> Any:
        values, first_bit = self.backend.empty(blocks.shape, np.float32), placement.bit_offset
        if not placement.is_run:
            storage, first_bit = self.repack(storage, placement), 0
        parts = {
            name: contiguous(part) for name, part in scales._asdict().items() if part is not None
        }
        zero_type = None if scales.zero_points is None else scales.zero_points.dtype
        types = scales.scales.dtype, zero_type, scales.tensor_scale is not None
        plan = dequantize_plan(storage.size, first_bit, dtype, blocks, *types)
        self.backend.run(plan, storage=storage, values=values, **parts)
        return values

    def _new_storage(self, count: int, element_bits: int) -> Any:
        return self.backend.empty((bytes_needed(count, element_bits),), np.uint8)

    def _pack(
        self,
        plan: Plan,
        values: Any,
        element_bits: int,
        rule: tuple[ElementType, Overflow] | None,
        **others: Any,
    ) -> Any:
        """`rule` is what the plan checks the values against, if it does."""
        run, storage = contiguous(values), self._new_storage(values.size, element_bits)
        if rule is None:
            self.backend.run(plan, values=run, storage=storage, **others)
        elif self.backend.raises_flag(plan, values=run, storage=storage, **others):
            # The first misfit is found on the CPU, so that both devices give the same message.
            flat = run.reshape(-1)
            for start in range(0, flat.size, _SEARCH_BLOCK_ELEMENTS):
                block = to_cpu(flat[start : start + _SEARCH_BLOCK_ELEMENTS])
                check_block(widen_bfloat16(block), *rule, start, values.shape)
        return storage


def _could_misfit(source: np.dtype, dtype: IntegerType, overflow: Overflow) -> bool:
    if source.kind not in "biu":
        return True  # no rule takes NaN
    if overflow != "raise" or dtype is SIGN_BIT:
        return False
    return source.kind != "b" or dtype.max < 1


def contiguous(array: Any) -> Any:
    if array.flags.c_contiguous:
        return array
    bits = array.view(f"u{array.itemsize}")  # so that CuPy need not compile for bfloat16
    return module_of(array).ascontiguousarray(bits).view(array.dtype)
