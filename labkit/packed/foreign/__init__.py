"""Quantised tensors as other programs store them. docs/checkpoints.md specifies each way."""
