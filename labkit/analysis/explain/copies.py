"""The copy between the tile and another layout: the one given, or a dense one."""

from labkit.analysis.copy.plan import CopyPlan, plan_copy
from labkit.analysis.explain.tiles import Tile, modes_by_stride
from labkit.errors import LabkitError
from labkit.layout import AnyLayout, make_ordered_layout


def matching_side(layout: AnyLayout, tile: Tile, other: AnyLayout) -> AnyLayout:
    """What `other` is copied to or from: the layout as pasted, its tile, or one stage of that."""
    views = (layout, tile.unpadded, tile.layout, tile.one_stage)
    alike = (view for view in views if _sizes(view) == _sizes(other))
    as_large = (view for view in views[:2] if view.size == other.size)
    return next(alike, None) or next(as_large, layout)


def copy_with_dense(
    layout: AnyLayout, bits: int, align_bytes: int | None, notes: list[str]
) -> CopyPlan | None:
    """None, with a note, if there is no such copy and the user has not asked about it."""
    order = [modes_by_stride(layout).index(mode) for mode in range(layout.rank)]
    dense = make_ordered_layout(_sizes(layout), order)

    # A shared tile is filled; anything else is read, which also suits a layout that repeats.
    is_filled = layout.pasted.memory == "smem" and layout.size <= layout.plain.cosize
    src, dst = (dense, layout) if is_filled else (layout, dense)
    try:
        plan = plan_copy(src, dst, bits, align_bytes)
    except LabkitError as error:
        if align_bytes is not None:
            raise
        notes.append(f"The copy is left out. {error}")
        return None
    notes.append(f"The copy's other side is taken to be the dense {dense}.")
    return plan


def cost_of_the_fix(
    side: AnyLayout, fixed: AnyLayout, copy: CopyPlan, align_bytes: int | None
) -> list[str]:
    """The solver keeps the vectors of the write and the read whole; the copy's may be wider."""
    if _sizes(side) != _sizes(fixed):
        return []
    src, dst = (fixed, copy.dst) if copy.src is side else (copy.src, fixed)
    bits = plan_copy(src, dst, copy.element_bits, align_bytes).vector_bits
    if bits >= copy.vector_bits:
        return []
    return [
        f"The fix would narrow the copy from {copy.vector_bits} to {bits} bits. To keep its width, "
        f"give a write vector of {copy.vector_bits // copy.element_bits}."
    ]


def _sizes(layout: AnyLayout) -> list[int]:
    return [mode.size for mode in layout]
