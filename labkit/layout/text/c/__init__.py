"""Pasted C and C++ source: its preprocessor, its constants and its arrays."""
