"""The simulator as a back end: the same plans and kernels, run on the CPU."""
