"""What each format would do to the weights of a user's model."""

from labkit.ops.weights.compare import compare_formats
from labkit.ops.weights.recipes import USUAL_RECIPES, Recipe

__all__ = ["USUAL_RECIPES", "Recipe", "compare_formats"]
