"""Layouts, their algebra, swizzles and the text that spells them."""
