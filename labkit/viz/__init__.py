"""Pictures of layouts, tensors and reports."""

# Importing a module registers its drawings.
from labkit.viz import (
    accumulation,
    banks,
    charts,
    copies,
    explanation,
    fragments,
    layouts,
    minifloats,
    neighbours,
    simulation,
    stand_in,
    weights,
)
from labkit.viz import packed as packed_bits
from labkit.viz import swizzles as swizzle_solution
from labkit.viz.picture import Picture, register_formatters, show

register_formatters()

__all__ = ["Picture", "show"]
