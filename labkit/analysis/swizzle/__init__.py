"""Finding the swizzle that clears a tile of bank conflicts. Start at solver.py."""
