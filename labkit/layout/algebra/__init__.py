"""CuTe's algebra, with a file for each operation under the name that CuTe gives it."""
