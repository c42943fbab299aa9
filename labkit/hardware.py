"""Facts about NVIDIA GPUs that several parts of labkit share."""

WARP_LANES = 32
MAX_SHARED_BYTES = 227 * 1024  # for a block on an H100; sm_89 itself has 99 kB
