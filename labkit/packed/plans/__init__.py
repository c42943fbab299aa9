"""The kernels of kernels/packing/, and the plans that launch them."""
