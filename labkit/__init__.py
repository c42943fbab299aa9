"""Learn and test how bits are laid out and moved on a GPU: predict, run, compare."""

# ruff: noqa: F405

import sys
from typing import TYPE_CHECKING

from labkit.lazy import on_first_use

if TYPE_CHECKING:
    from labkit.analysis import Access, bank_conflicts, find_swizzle, format_layout, plan_copy
    from labkit.analysis.hopper.wgmma import descriptor
    from labkit.cuda import Kernel, TensorMap
    from labkit.cuda.cures import find_cures
    from labkit.cuda.kernel import kernels_in
    from labkit.errors import CompileWarning, LabkitError
    from labkit.layout import *  # noqa: F403
    from labkit.ops.atoms import check_atom
    from labkit.ops.gemm.b1 import gemm_b1
    from labkit.ops.gemm.fp8 import gemm_fp8
    from labkit.ops.gemm.weights import gemm
    from labkit.ops.gemm.weights.reordered import ReorderedWeights
    from labkit.ops.nearest import nearest
    from labkit.ops.transpose import transpose
    from labkit.ops.weights.checkpoint.loading import load_weights
    from labkit.ops.weights.checkpoint.saving import save_weights
    from labkit.packed import PackedTensor, Quantized, decode, encode, pack, quantize
    from labkit.sim import KernelFault
    from labkit.viz import show

__all__ = [
    "Access",
    "Basis",
    "CompileWarning",
    "CoordinateLayout",
    "Kernel",
    "KernelFault",
    "LabkitError",
    "Layout",
    "NoLayoutError",
    "PackedTensor",
    "ParseError",
    "Quantized",
    "ReorderedWeights",
    "Swizzle",
    "SwizzledLayout",
    "TensorMap",
    "Tiling",
    "XorMap",
    "atom",
    "bank_conflicts",
    "blocked_product",
    "check_atom",
    "coalesce",
    "complement",
    "composition",
    "cosize",
    "decode",
    "descriptor",
    "downcast",
    "encode",
    "filter",
    "find_cures",
    "find_swizzle",
    "flat_divide",
    "flat_product",
    "format_layout",
    "gemm",
    "gemm_b1",
    "gemm_fp8",
    "kernels_in",
    "left_inverse",
    "load_weights",
    "local_partition",
    "local_tile",
    "logical_divide",
    "logical_product",
    "make_identity_tensor",
    "make_layout",
    "make_layout_tv",
    "max_common_vector",
    "nearest",
    "pack",
    "parse_layout",
    "parse_tiling",
    "partition",
    "plan_copy",
    "print_layout",
    "quantize",
    "raked_product",
    "right_inverse",
    "save_weights",
    "scale_tiles",
    "show",
    "size",
    "steps",
    "tile_to_shape",
    "tiled_divide",
    "tiled_product",
    "transpose",
    "upcast",
    "zipped_divide",
    "zipped_product",
]

# Each name is loaded on first use: from labkit.layout, unless it is listed here.
_HOMES = {
    **dict.fromkeys(__all__, "labkit.layout"),
    **dict.fromkeys(("Access", "bank_conflicts", "find_swizzle", "plan_copy"), "labkit.analysis"),
    **dict.fromkeys(("PackedTensor", "decode", "encode", "pack", "quantize"), "labkit.packed"),
    "CompileWarning": "labkit.errors",
    "Kernel": "labkit.cuda",
    "KernelFault": "labkit.sim",
    "LabkitError": "labkit.errors",
    "Quantized": "labkit.packed",
    "ReorderedWeights": "labkit.ops.gemm.weights.reordered",
    "TensorMap": "labkit.cuda",
    "check_atom": "labkit.ops.atoms",
    "descriptor": "labkit.analysis.hopper.wgmma",
    "find_cures": "labkit.cuda.cures",
    "format_layout": "labkit.analysis",
    "gemm": "labkit.ops.gemm.weights",
    "gemm_b1": "labkit.ops.gemm.b1",
    "gemm_fp8": "labkit.ops.gemm.fp8",
    "kernels_in": "labkit.cuda.kernel",
    "load_weights": "labkit.ops.weights.checkpoint.loading",
    "nearest": "labkit.ops.nearest",
    "save_weights": "labkit.ops.weights.checkpoint.saving",
    "show": "labkit.viz",
    "transpose": "labkit.ops.transpose",
}
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__


# In a notebook, `%%cuda` must work at once, and reports must draw themselves.
if "IPython" in sys.modules and sys.modules["IPython"].get_ipython() is not None:
    import labkit.magic
    import labkit.viz

    labkit.magic.register_magic()
