"""Compile, disassemble, launch and time kernels."""
