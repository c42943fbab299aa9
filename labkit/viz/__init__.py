"""Pictures of layouts, tensors and reports."""

# Importing a module registers its drawings.
from labkit.viz import (  # noqa: F401
    accumulation,
    banks,
    charts,
    copies,
    estimates,
    explanation,
    fragments,
    hopper,
    layouts,
    levels,
    minifloats,
    neighbours,
    packed,
    quantized,
    simulation,
    stand_in,
    swizzles,
    timeline,
    weights,
)
from labkit.viz.picture import Picture, register_formatters, show

register_formatters()

__all__ = ["Picture", "show"]
