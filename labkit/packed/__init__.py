"""Tensors whose elements are packed below the byte."""
